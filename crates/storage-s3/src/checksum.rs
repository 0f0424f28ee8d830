//! The checksum that an upload carries, for the store to verify.

use storage_cloud::{Request, checksum};
use storage_core::{Error, ErrorKind, Payload, Properties, Result};

use crate::address::Address;
use crate::bucket::Bucket;
use crate::environment::Environment;
use crate::errors::invalid_config;
use crate::extras::may_be_about_an_extra;
use crate::keys;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checksum {
    /// Processors compute it many times faster than MD5.
    Crc32c,
    /// For look-alikes that predate S3's newer checksums.
    Md5,
    None,
}

/// The checksum of one body, in base64.
pub(crate) enum Digest {
    Crc32c(String),
    Md5(String),
    None,
}

/// Calls `send` with the chosen checksum. By default that is CRC-32C, or MD5 where it is refused.
pub(crate) async fn sending<T, F>(bucket: &Bucket, send: impl Fn(Checksum) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let by_default = |has_crc| {
        send(if has_crc {
            Checksum::Crc32c
        } else {
            Checksum::Md5
        })
    };
    let (sent, hint) = match bucket.options.checksum {
        None => (bucket.extras.crc32c.try_with(by_default).await, true),
        Some(chosen) => (send(chosen).await, chosen != Checksum::None),
    };
    let is_suspect = |error: &Error| {
        may_be_about_an_extra(error)
            || error.status() == Some(400) && error.kind() == ErrorKind::Corrupt
    };
    sent.map_err(
        |error| match hint && !bucket.address.is_aws() && is_suspect(&error) {
            true => error
                .context("if the store refuses the checksum, set `s3.checksum` to `md5` or `none`"),
            false => error,
        },
    )
}

impl Checksum {
    /// `None` leaves the choice to [`sending`].
    pub(crate) fn chosen(
        properties: &Properties,
        address: &Address,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let Some(name) = properties.text(&keys::S3_CHECKSUM)? else {
            return Ok(match properties.flag(&keys::S3_CHECKSUM_ENABLED)? {
                Some(false) => Some(Self::None),
                // R2 documents CRC-32C for parts only, and MD5 for every write.
                _ if address.is_r2() => Some(Self::Md5),
                // A directory bucket takes no MD5.
                _ if address.is_express() => None,
                _ => environment.avoids_newer_checksums().then_some(Self::Md5),
            });
        };
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "crc32c" => Ok(Some(Self::Crc32c)),
            "md5" => Ok(Some(Self::Md5)),
            "none" | "off" | "false" => Ok(Some(Self::None)),
            _ => Err(invalid_config(
                "`s3.checksum` must be `crc32c`, `md5` or `none`",
            )),
        }
    }

    pub(crate) async fn of(self, data: &Payload) -> Digest {
        match self {
            Self::Crc32c => {
                let sum = checksum::crc32c(data).await;
                Digest::Crc32c(checksum::base64(&sum.to_be_bytes()))
            }
            Self::Md5 => Digest::Md5(checksum::md5(data).await),
            Self::None => Digest::None,
        }
    }
}

impl Digest {
    pub(crate) fn attach(&self, request: Request) -> Request {
        match self {
            Self::Crc32c(sum) => request
                .header("x-amz-sdk-checksum-algorithm", "CRC32C")
                .header("x-amz-checksum-crc32c", sum),
            Self::Md5(sum) => request.header("content-md5", sum),
            Self::None => request,
        }
    }
}

//! The checksum that an upload carries, for the store to verify.

use storage_cloud::{Request, checksum};
use storage_core::{Payload, Properties, Result, keys};

use crate::address::Address;
use crate::errors::invalid_config;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checksum {
    /// The default: processors compute it many times faster than MD5.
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

impl Checksum {
    pub(crate) fn new(properties: &Properties, address: &Address) -> Result<Self> {
        let Some(name) = properties.text(&keys::S3_CHECKSUM)? else {
            return Ok(match properties.flag(&keys::S3_CHECKSUM_ENABLED)? {
                Some(false) => Self::None,
                // R2 documents CRC-32C for parts only, and MD5 for every write.
                _ if address.is_r2() => Self::Md5,
                _ => Self::Crc32c,
            });
        };
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "crc32c" => Ok(Self::Crc32c),
            "md5" => Ok(Self::Md5),
            "none" | "off" | "false" => Ok(Self::None),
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

//! Server-side encryption: SSE-S3, SSE-KMS and SSE-C.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use md5::{Digest, Md5};
use storage_core::{Properties, Result};

use crate::errors::invalid_config;
use crate::keys;
use crate::options::header_value;

const SSE: &str = "x-amz-server-side-encryption";
const CUSTOMER_HEADERS: [&str; 3] = [
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-server-side-encryption-customer-key",
    "x-amz-server-side-encryption-customer-key-md5",
];
const COPY_SOURCE_HEADERS: [&str; 3] = [
    "x-amz-copy-source-server-side-encryption-customer-algorithm",
    "x-amz-copy-source-server-side-encryption-customer-key",
    "x-amz-copy-source-server-side-encryption-customer-key-md5",
];

/// The headers that each sort of request needs. Those with a key are marked sensitive.
#[derive(Debug, Default)]
pub(crate) struct Encryption {
    /// For a request that makes an object, or starts an upload.
    pub(crate) new_object: HeaderMap,
    /// For reads, parts and completions. S3 refuses the headers of its own keys on those.
    pub(crate) access: HeaderMap,
    /// For the source of a copy.
    pub(crate) copy_source: HeaderMap,
}

impl Encryption {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let key = properties.text(&keys::S3_SSE_KEY)?;
        let Some(name) = properties.text(&keys::S3_SSE_TYPE)? else {
            return match key {
                None => Ok(Self::default()),
                Some(_) => Err(invalid_config(
                    "`s3.sse.key` is set, so `s3.sse.type` must say `kms`, `dsse-kms` or `custom`",
                )),
            };
        };
        match name.to_ascii_lowercase().replace('_', "-").as_str() {
            "none" => Ok(Self::default()),
            "s3" | "sse-s3" | "aes256" => Self::managed("AES256", None),
            "kms" | "sse-kms" | "aws:kms" => Self::managed("aws:kms", key),
            "dsse-kms" | "aws:kms:dsse" => Self::managed("aws:kms:dsse", key),
            "custom" | "sse-c" => Self::customer(key, properties.text(&keys::S3_SSE_MD5)?),
            _ => Err(invalid_config(
                "`s3.sse.type` must be `none`, `s3`, `kms`, `dsse-kms` or `custom`",
            )),
        }
    }

    fn managed(algorithm: &'static str, key_id: Option<&str>) -> Result<Self> {
        let mut new_object = HeaderMap::new();
        new_object.insert(SSE, HeaderValue::from_static(algorithm));
        if let Some(id) = key_id {
            let id = header_value(&keys::S3_SSE_KEY, id)?;
            new_object.insert("x-amz-server-side-encryption-aws-kms-key-id", id);
        }
        Ok(Self {
            new_object,
            ..Self::default()
        })
    }

    fn customer(key: Option<&str>, given_md5: Option<&str>) -> Result<Self> {
        let bytes = key.and_then(|key| BASE64_STANDARD.decode(key).ok());
        let (Some(key), Some(bytes)) = (key, bytes.filter(|bytes| bytes.len() == 32)) else {
            return Err(invalid_config(
                "with `s3.sse.type=custom`, `s3.sse.key` must be a key of 32 bytes, in base64",
            ));
        };
        let md5 = BASE64_STANDARD.encode(Md5::digest(&bytes));
        if given_md5.is_some_and(|given| given != md5) {
            return Err(invalid_config(
                "`s3.sse.md5` is not the MD5 of `s3.sse.key` in base64; it can be left out",
            ));
        }
        let values = [
            HeaderValue::from_static("AES256"),
            header_value(&keys::S3_SSE_KEY, key)?,
            header_value(&keys::S3_SSE_MD5, &md5)?,
        ];
        let under = |names: [&'static str; 3]| -> HeaderMap {
            let names = names.map(HeaderName::from_static);
            names.into_iter().zip(values.clone()).collect()
        };
        Ok(Self {
            new_object: under(CUSTOMER_HEADERS),
            access: under(CUSTOMER_HEADERS),
            copy_source: under(COPY_SOURCE_HEADERS),
        })
    }
}

//! Reading and checking the headers that several calls share.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use http::HeaderMap;
use ring::digest::{SHA256, digest};

use super::failure::{Failure, Outcome, invalid};
use crate::serve::Request;

pub(super) const KEY: &str = "x-goog-encryption";
pub(super) const SOURCE_KEY: &str = "x-goog-copy-source-encryption";
pub(super) const USER_PREFIX: &str = "x-goog-meta-";

/// The headers that are stored with an object, and their names in its JSON resource.
pub(super) const CONTENT: [(&str, &str); 5] = [
    ("cache-control", "cacheControl"),
    ("content-disposition", "contentDisposition"),
    ("content-encoding", "contentEncoding"),
    ("content-language", "contentLanguage"),
    ("content-type", "contentType"),
];

/// The generation that a request requires, in either API.
pub(super) fn if_generation(request: &Request) -> Outcome<Option<u64>> {
    let header = request
        .header("x-goog-if-generation-match")
        .map(str::to_owned);
    let text = header.or(request.query("ifGenerationMatch"));
    let parse = |text: String| {
        text.parse()
            .map_err(|_| invalid("A generation is a number."))
    };
    text.map(parse).transpose()
}

pub(super) fn attributes(request: &Request) -> HeaderMap {
    let is_kept = |name: &str| name.starts_with(USER_PREFIX) || CONTENT.iter().any(|c| c.0 == name);
    let kept = request
        .headers
        .iter()
        .filter(|(name, _)| is_kept(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// The SHA-256 of the customer's key in the three headers that start with `family`.
pub(super) fn customer_key(request: &Request, family: &str) -> Outcome<Option<String>> {
    let [algorithm, key, hash] =
        ["algorithm", "key", "key-sha256"].map(|name| request.header(&format!("{family}-{name}")));
    if algorithm.or(key).or(hash).is_none() {
        return Ok(None);
    }
    let refuse = |code| Failure(400, code, "Bad encryption headers.");
    if algorithm != Some("AES256") {
        return Err(refuse("CustomerEncryptionAlgorithmIsInvalid"));
    }
    let key = key.and_then(|key| BASE64.decode(key).ok());
    let key = key.filter(|key| key.len() == 32);
    let key = key.ok_or(refuse("CustomerEncryptionKeyFormatIsInvalid"))?;
    let computed = BASE64.encode(digest(&SHA256, &key));
    if hash != Some(&computed) {
        return Err(refuse("CustomerEncryptionKeySha256IsInvalid"));
    }
    Ok(Some(computed))
}

/// Checks that the request carries exactly the key that an object or upload has.
pub(super) fn check_key(request: &Request, family: &str, stored: Option<&str>) -> Outcome<()> {
    let code = match (stored, customer_key(request, family)?) {
        (Some(_), None) => "ResourceIsEncryptedWithCustomerEncryptionKey",
        (None, Some(_)) => "ResourceNotEncryptedWithCustomerEncryptionKey",
        (Some(stored), Some(given)) if stored != given => "CustomerEncryptionKeyIsIncorrect",
        _ => return Ok(()),
    };
    Err(Failure(400, code, "The key does not fit the object."))
}

pub(super) fn crc32c(data: &[u8]) -> String {
    BASE64.encode(crc_fast::crc32_iscsi(data).to_be_bytes())
}

/// Checks the CRC32C that a client gave, if any.
pub(super) fn check_crc(given: Option<&str>, data: &[u8]) -> Outcome<()> {
    match given.map(|crc| crc.strip_prefix("crc32c=").unwrap_or(crc)) {
        Some(crc) if crc != crc32c(data) => Err(Failure(400, "CrcMismatch", "Wrong CRC32C.")),
        _ => Ok(()),
    }
}

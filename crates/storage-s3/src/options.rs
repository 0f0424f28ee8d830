//! The properties that shape requests, and the headers that follow from them.

use http::{HeaderMap, HeaderValue};
use storage_cloud::{AttributeHeaders, Request, wire};
use storage_core::{Key, Properties, Result, Version, WriteRequest};

use crate::address::Address;
use crate::checksum::Checksum;
use crate::encryption::Encryption;
use crate::environment::Environment;
use crate::errors::invalid_config;
use crate::keys;

pub(crate) const ATTRIBUTES: AttributeHeaders = AttributeHeaders::new("x-amz-meta-");

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) checksum: Option<Checksum>,
    pub(crate) has_conditional_delete: bool,
    pub(crate) encryption: Encryption,
    pub(crate) requester_pays: bool,
    /// The encryption, storage class and access list of each new object.
    pub(crate) new_object: HeaderMap,
    /// Writes a version as this store takes it in a condition.
    pub(crate) etag: fn(&Version) -> String,
}

impl Options {
    pub(crate) fn new(
        properties: &Properties,
        address: &Address,
        environment: &Environment,
    ) -> Result<Self> {
        let encryption = Encryption::new(properties)?;
        let mut new_object = encryption.new_object.clone();
        if let Some(class) = properties.text(&keys::S3_STORAGE_CLASS)? {
            let class = class.to_ascii_uppercase().replace('-', "_");
            let value = header_value(&keys::S3_STORAGE_CLASS, &class)?;
            new_object.insert("x-amz-storage-class", value);
        }
        if let Some(acl) = properties.text(&keys::S3_ACL)? {
            let acl = acl.to_ascii_lowercase().replace('_', "-");
            new_object.insert("x-amz-acl", header_value(&keys::S3_ACL, &acl)?);
        }
        Ok(Self {
            checksum: Checksum::chosen(properties, address, environment)?,
            // MinIO and R2 accept the condition, and delete whatever is there.
            has_conditional_delete: properties
                .flag(&keys::S3_CONDITIONAL_DELETE)?
                .unwrap_or(address.is_aws()),
            encryption,
            requester_pays: properties.flag(&keys::S3_REQUESTER_PAYS)? == Some(true),
            new_object,
            etag: match properties.flag(&keys::S3_UNQUOTED_ETAGS)? {
                Some(true) => wire::bare_etag,
                _ => wire::etag,
            },
        })
    }

    /// Adds all that is stored with a new object.
    pub(crate) fn describe(&self, request: Request, write: &WriteRequest) -> Request {
        let request = request
            .attributes(&write.attributes, &ATTRIBUTES)
            .headers(&self.new_object);
        match write.tags.is_empty() {
            true => request,
            false => request.header("x-amz-tagging", wire::form(&write.tags)),
        }
    }
}

/// A property's value as a header, which `Debug` hides if the property is a secret.
pub(crate) fn header_value(key: &Key, text: &str) -> Result<HeaderValue> {
    let value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii());
    let mut value =
        value.ok_or_else(|| invalid_config(format!("`{}` must be printable ASCII", key.name())))?;
    value.set_sensitive(key.is_secret());
    Ok(value)
}

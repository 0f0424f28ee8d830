//! Customer-supplied keys and Cloud KMS keys.

use storage_cloud::{CustomerKey, Request};
use storage_core::{Properties, Result};

use crate::errors::invalid_config;
use crate::keys;

#[derive(Debug)]
pub(crate) struct Encryption {
    write_key: Option<CustomerKey>,
    pub(crate) read_key: Option<CustomerKey>,
    kms_key: Option<String>,
}

impl Encryption {
    pub(crate) fn new(properties: &Properties) -> Result<Self> {
        let write_key = CustomerKey::read(properties, &keys::GCS_ENCRYPTION_KEY)?;
        let read_key = CustomerKey::read(properties, &keys::GCS_DECRYPTION_KEY)?;
        let kms_key = properties.text(&keys::GCS_KMS_KEY_NAME)?;
        if kms_key.is_some() && write_key.is_some() {
            return Err(invalid_config(
                "`gcs.encryption-key` and `gcs.kms-key-name` are both set, but an object has one key",
            ));
        }
        let is_resource_name = |name: &str| {
            name.starts_with("projects/") && name.bytes().all(|b| b.is_ascii_graphic())
        };
        if !kms_key.is_none_or(is_resource_name) {
            return Err(invalid_config(
                "`gcs.kms-key-name` must be `projects/P/locations/L/keyRings/R/cryptoKeys/K`",
            ));
        }
        Ok(Self {
            read_key: read_key.or_else(|| write_key.clone()),
            write_key,
            kms_key: kms_key.map(str::to_owned),
        })
    }

    /// For the request that describes a new object. `parameter` is its name for a KMS key.
    pub(crate) fn new_object(&self, request: Request, parameter: &str) -> Request {
        match &self.kms_key {
            Some(name) => request.query(parameter, name),
            None => self.upload(request),
        }
    }

    /// The same in the XML API.
    pub(crate) fn new_xml_object(&self, request: Request) -> Request {
        match &self.kms_key {
            Some(name) => request.header("x-goog-encryption-kms-key-name", name),
            None => self.upload(request),
        }
    }

    /// For the later requests of an upload.
    pub(crate) fn upload(&self, request: Request) -> Request {
        attach(request, self.write_key.as_ref(), "x-goog-encryption")
    }

    pub(crate) fn read(&self, request: Request) -> Request {
        attach(request, self.read_key.as_ref(), "x-goog-encryption")
    }

    pub(crate) fn copy_source(&self, request: Request) -> Request {
        attach(
            request,
            self.read_key.as_ref(),
            "x-goog-copy-source-encryption",
        )
    }
}

fn attach(request: Request, key: Option<&CustomerKey>, family: &str) -> Request {
    match key {
        Some(key) => key.attach(request, family),
        None => request,
    }
}

//! Other tools' names for the properties that must not be ignored.

use storage_cloud::ForeignKeys;

use crate::keys;

pub(crate) static FOREIGN: ForeignKeys = ForeignKeys {
    words: &["gcs", "gs", "google", "gcp"],
    bare: &[
        "endpoint",
        "serviceaccount",
        "skipsignature",
        "storageemulatorhost",
    ],
    is_default_host: |host| host.split('/').next() == Some("storage.googleapis.com"),
    endpoint: keys::GCS_ENDPOINT,
    login: keys::GCS_CREDENTIALS_JSON,
    anonymous: keys::GCS_NO_AUTH,
    role: Some(keys::GCS_IMPERSONATE),
    profile: None,
    encryption: |name| match name.contains("kms") {
        true => keys::GCS_KMS_KEY_NAME,
        false => keys::GCS_ENCRYPTION_KEY,
    },
};

//! Other tools' names for the properties that must not be ignored.

use storage_cloud::ForeignKeys;

use crate::keys;

pub(crate) static FOREIGN: ForeignKeys = ForeignKeys {
    words: &["s3", "s3a", "s3n", "aws", "minio"],
    bare: &[
        "accesskey",
        "clientcredentialsprovider",
        "clientendpoint",
        "clientkwargs",
        "endpoint",
        "hostbase",
        "kmskey",
        "rolearn",
        "secretaccesskey",
        "secretkey",
        "serversideencryption",
        "sessiontoken",
        "skipsignature",
        "sse",
    ],
    is_default_host: |host| {
        let rest = host
            .strip_prefix("s3")
            .and_then(|h| h.strip_suffix(".amazonaws.com"));
        // Nothing, or a region.
        rest.is_some_and(|rest| rest.matches('.').count() <= 1 && !rest.contains("fips"))
    },
    endpoint: keys::S3_ENDPOINT,
    login: keys::S3_ACCESS_KEY_ID,
    anonymous: keys::S3_ALLOW_ANONYMOUS,
    role: Some(keys::ASSUME_ROLE_ARN),
    profile: Some(keys::S3_PROFILE),
    encryption: |name| match name.contains("key") {
        true => keys::S3_SSE_KEY,
        false => keys::S3_SSE_TYPE,
    },
};

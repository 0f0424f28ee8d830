//! Other tools' names for the properties that must not be ignored.

use storage_cloud::ForeignKeys;

use crate::keys;

pub(crate) static FOREIGN: ForeignKeys = ForeignKeys {
    words: &["azure", "adls", "adlfs", "abfs", "abfss", "wasb", "wasbs"],
    bare: &[
        "accountkey",
        "connectionstring",
        "endpoint",
        "saskey",
        "sastoken",
        "skipsignature",
        "useemulator",
    ],
    is_default_host: |host| {
        host.ends_with(".blob.core.windows.net") || host.ends_with(".dfs.core.windows.net")
    },
    endpoint: keys::ADLS_ENDPOINT,
    login: keys::ADLS_ACCOUNT_KEY,
    anonymous: keys::ADLS_ALLOW_ANONYMOUS,
    role: None,
    profile: None,
    encryption: |name| match name.contains("scope") {
        true => keys::ADLS_ENCRYPTION_SCOPE,
        false => keys::ADLS_ENCRYPTION_KEY,
    },
};

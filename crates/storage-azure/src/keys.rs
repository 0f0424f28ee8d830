//! The properties of Azure Blob Storage and Data Lake Storage.

use storage_core::{Key, Role, declare_keys};

declare_keys! {
    /// The properties of Azure Blob Storage and Data Lake Storage.
    pub(crate) AZURE:
    /// The account of a location that names none, and the one that the account key and the bare
    /// SAS token belong to.
    ADLS_ACCOUNT_NAME = Key::text("adls.account-name").or(&["adls.auth.shared-key.account.name"]);
    /// The account's shared key, in Base64.
    ADLS_ACCOUNT_KEY = Key::text("adls.account-key")
        .or(&["adls.auth.shared-key.account.key"])
        .secret()
        .credential();
    /// The URL of the account's Blob service, for an emulator or a private endpoint.
    ADLS_ENDPOINT = Key::url("adls.endpoint");
    /// A shared access signature: bare, or followed by `.ACCOUNT` or `.HOST`.
    ADLS_SAS_TOKEN = Key::text("adls.sas-token").family().secret().credential();
    /// When that signature runs out, in milliseconds since 1970: bare, or followed by `.ACCOUNT`
    /// or `.HOST`.
    ADLS_SAS_TOKEN_EXPIRES_AT = Key::number("adls.sas-token-expires-at-ms").family().credential();
    /// A connection string, or the service's URL: bare, or followed by `.ACCOUNT` or `.HOST`.
    ADLS_CONNECTION_STRING = Key::text("adls.connection-string").family().secret().credential();
    /// An OAuth2 access token.
    ADLS_TOKEN = Key::text("adls.token").secret().credential();
    /// The Microsoft Entra tenant of a service principal.
    ADLS_TENANT_ID = Key::text("adls.tenant-id").credential();
    /// The client id of a service principal, or of a workload or managed identity.
    ADLS_CLIENT_ID = Key::text("adls.client-id").credential();
    /// The secret of a service principal.
    ADLS_CLIENT_SECRET = Key::text("adls.client-secret").secret().credential();
    /// Where Microsoft Entra tokens come from, for a cloud other than the public one.
    ADLS_AUTHORITY_HOST = Key::url("adls.authority-host");
    /// Whether requests go unsigned.
    ADLS_ALLOW_ANONYMOUS = Key::flag("adls.allow-anonymous").or(&["adls.anon"]).credential().role(Role::Anonymous);
    /// Whether the instance metadata service is never asked for a managed identity's token.
    ADLS_DISABLE_MANAGED_IDENTITY = Key::flag("adls.disable-managed-identity");
    /// Where a catalog vends fresh credentials: absolute, or relative to `uri`.
    ADLS_REFRESH_ENDPOINT = Key::text("adls.refresh-credentials-endpoint").credential().role(Role::Renewal);
    /// Whether that endpoint is used. It is unless this is false.
    ADLS_REFRESH_ENABLED = Key::flag("adls.refresh-credentials-enabled").role(Role::RenewalSwitch);
    /// A customer-provided AES-256 key, in Base64, that blobs are written and read with.
    ADLS_ENCRYPTION_KEY = Key::text("adls.encryption-key").secret();
    /// The encryption scope that blobs are written under.
    ADLS_ENCRYPTION_SCOPE = Key::text("adls.encryption-scope");
}

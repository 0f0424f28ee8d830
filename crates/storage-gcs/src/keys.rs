//! The properties of Google Cloud Storage.

use storage_core::{Key, Role, declare_keys};

declare_keys! {
    /// The properties of Google Cloud Storage.
    pub(crate) GCS:
    /// The service's URL, in place of `https://storage.googleapis.com`.
    GCS_ENDPOINT = Key::url("gcs.service.host").or(&["gcs.endpoint", "gcs.service.path"]);
    /// The project whose buckets are listed. No call on objects needs it.
    GCS_PROJECT_ID = Key::text("gcs.project-id");
    /// The project to bill, for a requester-pays bucket.
    GCS_USER_PROJECT = Key::text("gcs.user-project");
    /// Whether to send requests with no credentials.
    GCS_NO_AUTH = Key::flag("gcs.no-auth").credential().role(Role::Anonymous);
    /// Whether to send requests with no credentials, where none are given.
    GCS_ALLOW_ANONYMOUS = Key::flag("gcs.allow-anonymous");
    /// A credentials file's content, as JSON or as JSON in base64.
    GCS_CREDENTIALS_JSON = Key::text("gcs.credentials-json").or(&["gcs.jsonkey"]).secret().credential();
    /// The path of a credentials file.
    GCS_KEY_PATH = Key::text("gcs.keypath").or(&["gcs.credentials-path"]).credential();
    /// Whether to leave out the VM's metadata server when looking for credentials.
    GCS_DISABLE_VM_METADATA = Key::flag("gcs.disable-vm-metadata");
    /// Whether to leave out the environment's credential files when looking for credentials.
    GCS_DISABLE_CONFIG_LOAD = Key::flag("gcs.disable-config-load");
    /// An OAuth2 access token.
    GCS_TOKEN = Key::text("gcs.oauth2.token").secret().credential();
    /// When the token runs out, in milliseconds since the Unix epoch.
    GCS_TOKEN_EXPIRES_AT = Key::number("gcs.oauth2.token-expires-at").or(&["gcs.oauth2.token-expires-at-ms"]).credential();
    /// Where a catalog renews the token: absolute, or relative to `uri`.
    GCS_REFRESH_ENDPOINT = Key::text("gcs.oauth2.refresh-credentials-endpoint").credential().role(Role::Renewal);
    /// Whether to use the refresh endpoint. On by default.
    GCS_REFRESH_ENABLED = Key::flag("gcs.oauth2.refresh-credentials-enabled").role(Role::RenewalSwitch);
    /// The email of a service account to act as.
    GCS_IMPERSONATE = Key::text("gcs.impersonate.service-account").role(Role::Delegation);
    /// The service accounts through which it is reached, separated by commas.
    GCS_IMPERSONATE_DELEGATES = Key::text("gcs.impersonate.delegates").role(Role::Delegation);
    /// The OAuth2 scopes of its tokens, separated by commas.
    GCS_IMPERSONATE_SCOPES = Key::text("gcs.impersonate.scopes").role(Role::Delegation);
    /// How long its tokens last.
    GCS_IMPERSONATE_LIFETIME = Key::duration("gcs.impersonate.lifetime-seconds").role(Role::Delegation);
    /// The email of the service account that signs URLs, where there is a token but no key.
    GCS_SIGNER_EMAIL = Key::text("gcs.signer-email");
    /// The URL of the IAM credentials service, which impersonates and signs.
    GCS_IAM_ENDPOINT = Key::url("gcs.iam-credentials-endpoint");
    /// A customer's AES-256 key in base64. It encrypts what is written, and by default decrypts.
    GCS_ENCRYPTION_KEY = Key::text("gcs.encryption-key").secret();
    /// A customer's AES-256 key in base64, for what is read.
    GCS_DECRYPTION_KEY = Key::text("gcs.decryption-key").secret();
    /// The resource name of the Cloud KMS key that encrypts what is written.
    GCS_KMS_KEY_NAME = Key::text("gcs.kms-key-name");
}

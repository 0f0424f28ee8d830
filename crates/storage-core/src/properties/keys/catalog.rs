//! The properties by which a backend reaches an Iceberg REST catalog, to renew or to sign.

use crate::{Key, Role, declare_keys};

declare_keys! {
    /// The properties by which a backend reaches an Iceberg REST catalog, to renew or to sign.
    pub CATALOG:
    /// The catalog's base URL.
    CATALOG_URI = Key::text("uri");
    /// A bearer token for the catalog.
    CATALOG_TOKEN = Key::text("token").secret();
    /// A token that the catalog gave for one table. It is used until it is refused.
    CATALOG_TABLE_TOKEN = Key::text("table-token").secret();
    /// OAuth2 client credentials, as `id:secret` or a bare secret.
    CATALOG_CREDENTIAL = Key::text("credential").secret();
    /// The OAuth2 token endpoint.
    CATALOG_OAUTH2_URI = Key::text("oauth2-server-uri");
    /// The OAuth2 scope.
    CATALOG_OAUTH2_SCOPE = Key::text("scope");
    /// The OAuth2 audience.
    CATALOG_OAUTH2_AUDIENCE = Key::text("audience");
    /// The OAuth2 resource.
    CATALOG_OAUTH2_RESOURCE = Key::text("resource");
    /// Headers for each request to the catalog, as `header.NAME`.
    CATALOG_HEADER = Key::text("header").family().secret();
    /// Another way to log in to the catalog, as `rest.auth.type` and its settings.
    CATALOG_LOGIN = Key::text("rest").family().secret();
}

declare_keys! {
    /// The properties of a catalog's signer, for a backend that can use one.
    pub SIGNER:
    /// The signer's base URL, if not `uri`.
    SIGNER_URI = Key::text("signer.uri");
    /// The signer's endpoint: absolute, or relative to its base.
    SIGNER_ENDPOINT = Key::text("signer.endpoint");
    /// The table's remote signing configuration, as JSON. It may hold headers for the signer.
    REMOTE_SIGNING_CONFIG = Key::text("remote-signing-config").secret().role(Role::RemoteSigning);
}

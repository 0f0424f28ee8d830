//! The properties of every backend that speaks HTTP.

use storage_core::{Key, declare_keys};

declare_keys! {
    /// The properties of every backend that speaks HTTP.
    pub HTTP:
    /// The proxy for all requests. It may hold a user and password.
    HTTP_PROXY = Key::url("http.proxy-uri").or(&["http-client.proxy-endpoint"]).secret();
    /// Hosts that bypass the proxy, separated by commas.
    HTTP_NO_PROXY = Key::text("http.no-proxy");
    /// A PEM file of further root certificates.
    HTTP_CA_FILE = Key::text("http.ca-file");
    /// Further root certificates, as PEM text.
    HTTP_CA_PEM = Key::text("http.ca-pem");
    /// How long a connection may take to open.
    HTTP_CONNECT_TIMEOUT = Key::duration("http.connect-timeout");
}

//! TLS in front of any server, under an authority that only tests trust.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// The authority's certificate.
pub const CA_PEM: &str = include_str!("test-only-ca.pem");
/// The path of a file that holds [`CA_PEM`].
pub const CA_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tls/test-only-ca.pem");
/// The path of a certificate that the authority has signed.
pub const CERTIFICATE_FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/src/tls/test-only-server.pem");
/// The path of that certificate's key.
pub const KEY_FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/src/tls/test-only-server-key.pem"
);

/// Serves `upstream` over TLS on the current runtime, with a certificate for `store.test` and
/// `127.0.0.1`.
pub async fn with_tls(upstream: SocketAddr) -> SocketAddr {
    let certificate = CertificateDer::from_pem_slice(include_bytes!("test-only-server.pem"));
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("test-only-server-key.pem"));
    #[allow(deprecated, reason = "the post-quantum alternative is a large C build")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.unwrap()], key.unwrap());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                let mut client = handshake.await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await
            });
        }
    });
    address
}

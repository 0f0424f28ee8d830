//! `https`, in a process with no default TLS provider.

use storage_io::ErrorKind;
use storage_test_servers::tls::{CA_FILE, with_tls};
use storage_test_servers::{Reply, Scripted};

use super::once;

#[tokio::test]
async fn a_server_is_trusted_only_with_its_authority() {
    let server = Scripted::always(Reply::ok("v"));
    let address = with_tls(server.address()).await;
    let at = format!("https://{address}/k");
    let trusting = once(&[("http.ca-file", CA_FILE)]);
    assert_eq!(trusting.read(&at).await.unwrap(), "v");
    let not_webdav = trusting.stat(format!("webdavs://{address}/k")).await;
    assert_eq!(not_webdav.unwrap_err().status(), Some(200));
    for storage in [once(&[]), once(&[("http.ca-pem", "no certificate")])] {
        let error = storage.read(&at).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    }
    assert_eq!(server.requests().len(), 2);
}

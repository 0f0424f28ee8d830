//! Servers that go on without end, and names that are too long.

use storage_io::ErrorKind;
use storage_test_servers::{Reply, Scripted};

use super::{as_webdav, once};

#[tokio::test]
async fn redirects_in_a_circle_are_given_up_on() {
    let server = Scripted::always(Reply::new(307).header("location", "/k"));
    let read = once(&[]).read(format!("{}/k", server.url())).await;
    assert_eq!(read.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(server.requests().len(), 11);
}

#[tokio::test]
async fn an_endless_listing_is_cut_off() {
    let start = Reply::new(207).body("<D:multistatus xmlns:D=\"DAV:\">");
    let server = Scripted::always(start.endless(vec![b' '; 1 << 20]));
    let listed = once(&[]).list(as_webdav(&server.url())).await;
    assert_eq!(listed.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_long_name_is_refused_with_no_request() {
    let server = Scripted::replies([]);
    let at = format!("{}/{}", as_webdav(&server.url()), "n".repeat(256));
    let error = once(&[]).write(at, "x").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
    assert_eq!(server.connections(), 0);
}

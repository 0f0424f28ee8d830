//! Suffixes, directories, and blobs that are not whole yet.

use storage_io::{ErrorKind, Version};
use storage_test_servers::{Reply, Scripted};

use crate::support::{AT, blob, calls, handle, refusal};

fn part(data: &'static str, range: &str, etag: &str) -> Reply {
    let reply = Reply::new(206).body(data).header("etag", etag);
    reply.header("content-range", format!("bytes {range}"))
}

#[tokio::test]
async fn a_suffix_is_a_range_of_the_version_whose_size_was_read() {
    let server = Scripted::replies([blob("0123456789"), part("789", "7-9/10", "\"0x1\"")]);
    assert_eq!(handle(&server, &[]).read(AT).last(3).await.unwrap(), "789");
    let get = &server.requests()[1];
    assert_eq!(get.header("range"), Some("bytes=7-9"));
    assert_eq!(get.header("if-match"), Some("\"0x1\""));
}

#[tokio::test]
async fn a_suffix_of_a_known_size_takes_one_request() {
    let server = Scripted::replies([part("789", "7-9/10", "\"0x1\"")]);
    let read = handle(&server, &[]).read(AT).last(3).known_size(10);
    assert_eq!(read.await.unwrap(), "789");
    assert_eq!(calls(&server), ["GET /lake/c/k"]);
}

#[tokio::test]
async fn a_suffix_starts_again_if_the_blob_is_replaced_unless_it_is_pinned() {
    let replaced = || [blob("0123456789"), refusal(412, "ConditionNotMet")];
    let server = Scripted::replies(replaced());
    server.push(Reply::ok("abcd").header("etag", "\"0x2\""));
    server.push(part("bcd", "1-3/4", "\"0x2\""));
    let storage = handle(&server, &[("retry.max-attempts", "3")]);
    assert_eq!(storage.read(AT).last(3).await.unwrap(), "bcd");

    replaced().into_iter().for_each(|reply| server.push(reply));
    let pinned = storage.read(AT).last(3).if_version(Version::new("0x1"));
    assert_eq!(pinned.await.unwrap_err().kind(), ErrorKind::VersionMismatch);
}

#[tokio::test]
async fn a_directory_is_no_object() {
    for (name, value) in [
        ("x-ms-resource-type", "directory"),
        ("x-ms-meta-hdi_isfolder", "True"),
    ] {
        let server = Scripted::with(move |request| match request.header("range") {
            Some(_) => refusal(416, "InvalidRange"),
            None => blob("").header(name, value),
        });
        let storage = handle(&server, &[]);
        assert_eq!(
            storage.stat(AT).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
        assert_eq!(
            storage.read(AT).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
    }
}

#[tokio::test]
async fn a_blob_that_is_still_being_copied_is_not_read_as_empty() {
    let server = Scripted::always(blob("").header("x-ms-copy-status", "pending"));
    let error = handle(&server, &[]).read(AT).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Contended);
}

/// Azure itself sends what Azurite leaves out.
#[tokio::test]
async fn an_empty_header_is_no_attribute_and_a_code_may_be_in_the_body_alone() {
    let whole = blob("abc")
        .header("content-disposition", "")
        .header("content-encoding", "identity")
        .header("content-md5", "kAFQmDzST7DWlj99KOF/cg==");
    let private = "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><Error>\
        <Code>ResourceNotFound</Code><Message>None.\nRequestId:1</Message></Error>";
    let private = refusal(404, "").body(private);
    let server = Scripted::replies([whole, private]);
    let storage = handle(&server, &[]);
    let (data, metadata) = storage.read(AT).with_metadata().await.unwrap();
    assert_eq!(data, "abc");
    assert_eq!(metadata.attributes.content_disposition, None);
    let error = storage.read(AT).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BucketNotFound);
}

//! Deletes, single and in batches.

use storage_io::{Effect, ErrorKind, Version};
use storage_test_servers::{Reply, Request, Scripted};

use crate::support::*;

fn batch_keys(request: &Request) -> Vec<String> {
    let body = request.text();
    let keys = body.split("<Key>").skip(1);
    keys.map(|rest| rest.split_once("</Key>").unwrap().0.to_owned())
        .collect()
}

#[tokio::test]
async fn deleting_what_is_absent_succeeds_unless_a_version_was_expected() {
    let without_body = Reply::new(404).header("x-amz-request-id", "r");
    for reply in [without_body, Reply::xml_error(404, "NoSuchKey")] {
        let server = Scripted::always(reply);
        let storage = handle(&server, &[]);
        storage.delete("s3://b/k").await.unwrap();
        let conditional = storage.delete("s3://b/k").if_version(Version::new("v1"));
        assert_eq!(
            conditional.await.unwrap_err().kind(),
            ErrorKind::VersionMismatch
        );
        assert_eq!(server.requests()[1].header("if-match"), Some("\"v1\""));
    }
}

#[tokio::test]
async fn a_batch_holds_a_thousand_keys_and_a_checksum() {
    let server = Scripted::with(agreeable);
    let keys: Vec<_> = (0..2500).map(|i| format!("s3://b/{i}")).collect();
    let report = handle(&server, &[]).delete_many(keys).await;
    assert_eq!(report.unwrap().deleted, 2500);
    let requests = server.requests();
    let mut sizes: Vec<_> = requests.iter().map(|r| batch_keys(r).len()).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [500, 1000, 1000]);
    assert!(requests.iter().all(|r| r.header("content-md5").is_some()));
}

#[tokio::test]
async fn keys_stay_text_in_a_batch_or_go_alone() {
    let server = Scripted::with(|request| match request.path() {
        "/b/bell%07" => Reply::xml_error(403, "AccessDenied"),
        _ => agreeable(request),
    });
    let keys = ["</Key><Key>x&", "bell\u{7}", "a//b", "space ", "nul\0"];
    let locations = keys.map(|key| format!("s3://b/{key}"));
    let report = handle(&server, &[])
        .delete_many(locations)
        .await
        .unwrap_or_else(storage_io::DeleteReport::from);
    assert_eq!((report.deleted, report.failed.len()), (4, 1));
    assert_eq!(report.failed[0].location().unwrap().key(), "bell\u{7}");
    let together = batch_keys(&sent(&server, Call::Batch)[0]);
    assert_eq!(together, ["&lt;/Key&gt;&lt;Key&gt;x&amp;"]);
    let alone = sent(&server, Call::Delete);
    let mut alone: Vec<_> = alone.iter().map(Request::path).collect();
    alone.sort_unstable();
    assert_eq!(alone, ["/b/a//b", "/b/bell%07", "/b/nul%00", "/b/space%20"]);
}

#[tokio::test]
async fn a_key_with_dot_segments_is_deleted_only_where_it_is_listed() {
    for (listed, is_literal) in [("a/../k", true), ("k", false)] {
        let server = Scripted::with(answering(Call::List, page(&[listed], None)));
        let outcome = handle(&server, &[]).delete("s3://b/a/../k").await;
        let expected = if is_literal {
            Ok(())
        } else {
            Err(ErrorKind::InvalidLocation)
        };
        assert_eq!(outcome.map_err(|error| error.kind()), expected);
        assert_eq!(sent(&server, Call::Batch).len(), usize::from(is_literal));
    }
}

#[tokio::test]
async fn a_store_without_batches_has_its_keys_deleted_singly() {
    for refusal in [
        Reply::xml_error(501, "NotImplemented"),
        Reply::xml_error(400, "InvalidArgument"),
        Reply::xml_error(404, "NoSuchKey"),
        Reply::new(405),
    ] {
        let server = Scripted::with(answering(Call::Batch, refusal));
        Call::Batch.make(&handle(&server, &[])).await.unwrap();
        assert_eq!(sent(&server, Call::Delete).len(), 2);
    }
}

#[tokio::test]
async fn a_failure_for_a_key_that_was_not_sent_is_no_success() {
    for row in [
        "<Key>other</Key><Code>AccessDenied</Code>",
        "<Code>AccessDenied</Code>",
    ] {
        let server = Scripted::always(xml("DeleteResult", &format!("<Error>{row}</Error>")));
        let report = handle(&server, &[])
            .delete_many(["s3://b/1", "s3://b/2"])
            .await
            .unwrap_or_else(storage_io::DeleteReport::from);
        assert_eq!((report.deleted, report.failed.len()), (0, 2));
        let error = &report.failed[0];
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Corrupt, Effect::Unknown)
        );
    }
}

#[tokio::test]
async fn a_throttled_key_is_tried_again() {
    let server = Scripted::with(agreeable);
    server.push(xml(
        "DeleteResult",
        "<Error><Key>k2</Key><Code>SlowDown</Code></Error>",
    ));
    Call::Batch.make(&handle(&server, &[])).await.unwrap();
    let again = &server.requests()[1];
    assert!(again.path() == "/b/k2" || batch_keys(again).contains(&"k2".to_owned()));
}

#[tokio::test]
async fn a_prefix_goes_with_its_marker_and_without_its_neighbour() {
    let server = Scripted::with(answering(Call::List, page(&["t/"], None)));
    server.push(page(&["t/", "t/x"], None));
    let report = handle(&server, &[])
        .delete_prefix("s3://b/t")
        .await
        .unwrap();
    assert!(report.failed.is_empty());
    assert_eq!(server.requests()[0].query("prefix").unwrap(), "t/");
    let mut deleted: Vec<_> = sent(&server, Call::Batch)
        .iter()
        .flat_map(batch_keys)
        .collect();
    deleted.extend(
        sent(&server, Call::Delete)
            .iter()
            .map(|r| r.path().replace("/b/", "")),
    );
    deleted.sort_unstable();
    assert_eq!(deleted, ["t/", "t/x"]);

    server.take_requests();
    server.set_handler(answering(Call::List, page(&["t2/x"], None)));
    let error = handle(&server, &[])
        .delete_prefix("s3://b/t")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(calls(&server).iter().all(|&call| call == Call::List));
}

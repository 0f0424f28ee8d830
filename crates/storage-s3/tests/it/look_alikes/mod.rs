//! Where a store lacks what the fast path needs, the plain call still gives the right result.

mod store;

use futures::StreamExt;
use storage_io::{Bytes, ErrorKind};
use storage_test_servers::{Reply, Request, Scripted};
use store::{Quirk, serve};

use crate::support::*;

fn large() -> Bytes {
    (0..251).collect::<Vec<u8>>().repeat(100_000).into()
}

/// A folder of several pages, in which the order of directories is not the order of keys.
fn keys() -> Vec<String> {
    let logs = (0..170).flat_map(|n| [format!("t/logs/{n}"), format!("t/logs.{n}")]);
    let odd = ["t/a b", "t/a+b", "t/c+d/e", "t/f g"].map(str::to_owned);
    let mut keys: Vec<_> = logs.chain(odd).collect();
    keys.sort_unstable();
    keys
}

fn folder(quirk: Quirk) -> Scripted {
    let keys = keys().into_iter().chain(["u".to_owned()]);
    serve(quirk, keys.map(|key| (key, "x".into())))
}

#[tokio::test]
async fn reads_give_the_stored_bytes() {
    use Quirk::*;
    let objects = [
        ("large", large()),
        ("small", "hello".into()),
        ("empty", Bytes::new()),
    ];
    for quirk in [
        None,
        RangeAsWhole,
        RangeRefused,
        RangeIsBadRequest,
        RangeUnnamed,
        RangeWithoutSize,
        RangePastEndRefused,
        RangeEndRepeated,
        RangeOfEmptyFails,
        OwnEtagRefused,
        ConditionsUnimplemented,
        ConditionsAreBadRequests,
        HeadWithoutLength,
        ChecksumsRefused,
    ] {
        let server = serve(
            quirk,
            objects.clone().map(|(key, data)| (key.to_owned(), data)),
        );
        let storage = handle(&server, &[("retry.max-attempts", "5")]);
        for (key, data) in &objects {
            let (at, size) = (format!("s3://b/{key}"), data.len());
            let is = |read: storage_io::Result<Bytes>, expected: &[u8], what: &str| {
                let read = read.unwrap_or_else(|error| panic!("{quirk:?}, {what}: {error}"));
                assert!(read == expected, "{quirk:?}, {what} of {key}");
            };
            is(storage.read(&at).await, data, "all");
            is(
                storage.read(&at).last(3).await,
                &data[size.saturating_sub(3)..],
                "the end",
            );
            assert_eq!(
                storage.stat(&at).await.unwrap().size,
                size as u64,
                "{quirk:?}"
            );
            if size > 0 {
                is(storage.read(&at).range(0..2).await, &data[..2], "the start");
                is(
                    storage.read(&at).range(2..9).await,
                    &data[2..size.min(9)],
                    "a range",
                );
                let start = storage.read(&at).range(0..9).await;
                is(start, &data[..size.min(9)], "a longer start");
                is(storage.read(&at).range(2..).await, &data[2..], "the rest");
            }
        }
    }
}

#[tokio::test]
async fn writes_are_stored() {
    for quirk in [
        Quirk::ChecksumsRefused,
        Quirk::UploadsUnimplemented,
        Quirk::OtherRootElements,
    ] {
        for data in ["hello".into(), two_parts()] {
            let server = serve(quirk, []);
            let storage = handle(&server, &[]);
            storage.write("s3://b/k", data.clone()).await.unwrap();
            assert!(storage.read("s3://b/k").await.unwrap() == data, "{quirk:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_checksum_gives_way_to_md5_unless_it_was_chosen() {
    let server = serve(Quirk::ChecksumsRefused, []);
    let storage = handle(&server, &[]);
    for _ in 0..2 {
        Call::Put.make(&storage).await.unwrap();
    }
    let has_md5 = |put: &Request| put.header("content-md5").is_some();
    assert!(
        sent(&server, Call::Put)
            .iter()
            .map(has_md5)
            .eq([false, true, true])
    );

    let chosen = handle(&server, &[("s3.checksum", "crc32c")]);
    let error = Call::Put.make(&chosen).await.unwrap_err();
    assert!(error.to_string().contains("`s3.checksum`"), "{error}");
}

#[tokio::test]
async fn a_folder_is_listed_once_and_deleted_whole() {
    use Quirk::*;
    for quirk in [
        None,
        OffsetTokens,
        OverlappingPages,
        PlusUnescaped,
        DirectoryOrder,
        StartAfterIgnored,
        OnlyFirstListVersion,
        EmptyPrefixIsMissing,
        EmptyBatchReply,
        OtherRootElements,
    ] {
        let server = folder(quirk);
        let storage = handle(&server, &[]);
        let listed = async |at| {
            let rows = storage.list(at).recursive().await;
            let rows = rows.unwrap_or_else(|error| panic!("{quirk:?}: {error}"));
            let mut keys: Vec<_> = rows
                .iter()
                .map(|row| row.location.key().to_owned())
                .collect();
            keys.sort_unstable();
            keys
        };
        assert_eq!(listed("s3://b/t").await, keys(), "{quirk:?}");
        for deleted in [keys().len() as u64, 0] {
            let report = storage.delete_prefix("s3://b/t").await.unwrap();
            assert_eq!(report.deleted, deleted, "{quirk:?}");
        }
        assert_eq!(listed("s3://b/").await, ["u"], "{quirk:?}");
    }
}

#[tokio::test]
async fn a_listing_starts_after_a_key_where_the_store_cannot() {
    for quirk in [Quirk::StartAfterIgnored, Quirk::StartAfterRefused] {
        let server = folder(quirk);
        let listing = handle(&server, &[]).list("s3://b/t").recursive();
        let rows = listing.start_after("logs/5").await.unwrap();
        let mut expected = keys();
        expected.retain(|key| &**key > "t/logs/5");
        let listed: Vec<_> = rows.iter().map(|row| row.location.key()).collect();
        assert_eq!(listed, expected, "{quirk:?}");
    }
}

#[tokio::test]
async fn a_delete_with_a_bare_200_counts_if_the_object_is_gone() {
    for is_gone in [true, false] {
        let server = Scripted::with(move |request| match Call::of(request) {
            Call::Delete => Reply::new(200),
            _ if is_gone => Reply::xml_error(404, "NoSuchKey"),
            _ => agreeable(request),
        });
        let deleted = Call::Delete.make(&handle(&server, &[])).await;
        assert_eq!(deleted.is_ok(), is_gone, "{deleted:?}");
    }
}

#[tokio::test]
async fn a_checksum_that_is_called_wrong_names_its_property() {
    let server = Scripted::always(Reply::xml_error(400, "InvalidDigest"));
    let error = Call::Put.make(&handle(&server, &[])).await.unwrap_err();
    assert!(error.to_string().contains("`s3.checksum`"), "{error}");
}

#[tokio::test]
async fn a_folder_whose_objects_stay_is_not_deleted() {
    let server = folder(Quirk::DeletesIgnored);
    let error = handle(&server, &[]).delete_prefix("s3://b/t").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn data_under_a_folders_name_is_named_as_left_out_and_can_be_deleted() {
    let objects = [("t/a", "x"), ("t/empty/", ""), ("t/notes/", "data")];
    let server = serve(
        Quirk::None,
        objects.map(|(key, data)| (key.to_owned(), data.into())),
    );
    let storage = handle(&server, &[]);
    let rows = StreamExt::collect::<Vec<_>>(storage.list("s3://b/t").recursive()).await;
    let [Ok(row), Err(error)] = &rows[..] else {
        panic!("{rows:?}");
    };
    assert_eq!(row.location.key(), "t/a");
    assert!(error.to_string().contains("t/notes/"), "{error}");
    storage.delete_prefix("s3://b/t").await.unwrap();
    assert!(
        storage
            .list("s3://b/t")
            .recursive()
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn gzip_is_neither_unpacked_nor_added_on_the_way() {
    const PACKED: &str = "\u{1f}packed";
    for (stored, is_chunked) in [(PACKED, false), ("plain text", false), ("plain text", true)] {
        let server = Scripted::with(move |request| {
            if Call::of(request) == Call::List {
                let row = format!(
                    "<Contents><Key>k</Key><Size>{}</Size></Contents>",
                    stored.len()
                );
                return xml("ListBucketResult", &row);
            }
            let packed = Reply::ok(PACKED).header("content-encoding", "gzip");
            match request.header("accept-encoding") {
                Some("gzip") if is_chunked => packed.chunked(),
                Some("gzip") => packed,
                _ => Reply::ok("plain text"),
            }
        });
        let storage = handle(&server, &[]);
        assert_eq!(storage.read("s3://b/k").await.unwrap(), stored);
        assert_eq!(
            storage.stat("s3://b/k").await.unwrap().size,
            stored.len() as u64
        );
    }
}

#[tokio::test]
async fn a_web_servers_404_says_nothing_of_the_object() {
    for (media, body) in [
        ("text/plain", "404 page not found\n"),
        ("application/json", r#"{"detail":"Not Found"}"#),
    ] {
        let server = Scripted::always(Reply::new(404).header("content-type", media).body(body));
        for call in Call::ALL {
            let error = call.make(&handle(&server, &[])).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unknown, "{call:?}: {error}");
        }
    }
}

#[tokio::test]
async fn a_delete_does_not_succeed_on_a_404_that_anyone_could_send() {
    let server = Scripted::always(Reply::new(404));
    let error = Call::Delete.make(&handle(&server, &[])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unknown);
}

#[tokio::test]
async fn a_copy_keeps_metadata_that_is_not_ascii() {
    let server = Scripted::with(|request| agreeable(request).header("x-amz-meta-colour", "grün"));
    Call::Copy.make(&handle(&server, &[])).await.unwrap();
    let kept = sent(&server, Call::Copy).remove(0);
    assert_eq!(
        kept.header("x-amz-meta-colour"),
        Some("=?UTF-8?Q?gr=C3=BCn?=")
    );
}

#[tokio::test]
async fn a_condition_holds_on_the_start_of_an_upload_or_on_its_completion() {
    for judge in [Call::Start, Call::Complete] {
        let server = Scripted::with(move |request| match request.header("if-none-match") {
            Some(_) if Call::of(request) == judge => Reply::xml_error(412, "PreconditionFailed"),
            Some(_) if judge == Call::Complete => Reply::xml_error(501, "NotImplemented"),
            _ => agreeable(request),
        });
        let write = handle(&server, &[])
            .write("s3://b/k", two_parts())
            .if_absent();
        assert_eq!(write.await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
}

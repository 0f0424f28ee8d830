//! Listings, and the odd pages that stores send.

use storage_io::{Entry, ErrorKind};
use storage_test_servers::Scripted;

use crate::support::*;

fn keys(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.location.key()).collect()
}

#[tokio::test]
async fn a_page_gives_objects_and_folders_in_the_spelling_asked_for() {
    let server = Scripted::always(xml(
        "ListBucketResult",
        "<EncodingType>url</EncodingType>\
         <Contents><Key>d/</Key><Size>0</Size></Contents>\
         <Contents><Key>d/a+b%2B%01%2541</Key><Size>3</Size><ETag>&quot;v1&quot;</ETag>\
           <LastModified>2009-02-13T23:31:30.000Z</LastModified></Contents>\
         <CommonPrefixes><Prefix>d/s%20/</Prefix></CommonPrefixes>",
    ));
    let listed = handle(&server, &[])
        .list("s3a://b/d")
        .ordered()
        .await
        .unwrap();
    let shown: Vec<_> = listed.iter().map(|e| e.location.to_string()).collect();
    assert_eq!(shown, ["s3a://b/d/a b+\u{1}%41", "s3a://b/d/s /"]);
    let metadata = listed[0].metadata.as_ref().unwrap();
    assert_eq!(
        (metadata.size, metadata.version.as_ref().unwrap().as_str()),
        (3, "v1")
    );
    let since_1970 = metadata
        .modified
        .unwrap()
        .duration_since(std::time::UNIX_EPOCH);
    assert_eq!(since_1970.unwrap().as_secs(), 1_234_567_890);
    assert!(listed[1].is_prefix());
    let request = &server.requests()[0];
    let asked = ["prefix", "delimiter", "encoding-type"].map(|name| request.query(name).unwrap());
    assert_eq!(asked, ["d/", "/", "url"]);
}

#[tokio::test]
async fn keys_stay_as_they_are_if_the_store_does_not_encode() {
    let row = "<Contents><Key>d/a+%41&amp; </Key><Size>1</Size></Contents>";
    let server = Scripted::always(xml("ListBucketResult", row));
    let listed = handle(&server, &[]).list("s3://b/d").await.unwrap();
    assert_eq!(keys(&listed), ["d/a+%41& "]);
}

#[tokio::test]
async fn one_odd_key_does_not_hide_its_neighbours() {
    let server = Scripted::always(page(&["d/../x", "d//f", "d/a", "d/b%FF", "d/c"], None));
    let listing = handle(&server, &[]).list("s3://b/d").recursive();
    let mut rows: Vec<_> = futures::StreamExt::collect(listing).await;
    let error = rows.pop().unwrap().unwrap_err();
    assert!(
        error.to_string().contains("`d/b%FF` is left out"),
        "{error}"
    );
    let listed: Vec<_> = rows.into_iter().map(Result::unwrap).collect();
    assert_eq!(keys(&listed), ["d/../x", "d//f", "d/a", "d/c"]);
}

#[tokio::test]
async fn an_empty_page_with_a_token_goes_on() {
    let server = Scripted::replies([page(&[], Some("a+b/=&amp;")), page(&["d/f"], None)]);
    let listed = handle(&server, &[]).list("s3://b/d").await.unwrap();
    assert_eq!(keys(&listed), ["d/f"]);
    let token = server.requests()[1].query("continuation-token");
    assert_eq!(token.unwrap(), "a+b/=&");
}

#[tokio::test]
async fn a_store_that_ignores_start_after_gives_the_right_set() {
    let server = Scripted::always(page(&["d/a", "d/b", "d/c"], None));
    let storage = handle(&server, &[]);
    let listed = storage.list("s3://b/d").recursive().start_after("b").await;
    assert_eq!(keys(&listed.unwrap()), ["d/c"]);
    assert_eq!(server.requests()[0].query("start-after").unwrap(), "d/b");
}

#[tokio::test]
async fn a_listing_that_cannot_be_whole_is_an_error() {
    let mut turn = 0;
    let cycle = move |_: &_| {
        turn += 1;
        page(&[], Some(["a", "b", "c"][turn % 3]))
    };
    let with = |inner| Scripted::always(xml("ListBucketResult", inner));
    for (case, server) in [
        (
            "one token for ever",
            Scripted::always(page(&["d/f"], Some("t"))),
        ),
        ("tokens in a circle", Scripted::with(cycle)),
        ("another prefix", Scripted::always(page(&["d2/f"], None))),
        ("no token", with("<IsTruncated>true</IsTruncated>")),
        ("a bad flag", with("<IsTruncated>perhaps</IsTruncated>")),
        ("no key", with("<Contents><Size>1</Size></Contents>")),
        ("no size", with("<Contents><Key>d/f</Key></Contents>")),
        (
            "a bad size",
            with("<Contents><Key>d/f</Key><Size>-1</Size></Contents>"),
        ),
        (
            "a list of buckets",
            Scripted::always(xml("ListAllMyBucketsResult", "")),
        ),
    ] {
        let error = handle(&server, &[]).list("s3://b/d").await.expect_err(case);
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{case}");
    }
}

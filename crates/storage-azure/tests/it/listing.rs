//! Pages, directories and odd names.

use storage_io::Entry;
use storage_test_servers::{Reply, Scripted};

use crate::support::{agreeable, directory_row, handle, listing, refusal, row};

fn keys(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.location.key()).collect()
}

#[tokio::test]
async fn an_empty_blob_is_listed_and_a_directory_is_not() {
    let flag = "<Metadata><Hdi_IsFolder>true</Hdi_IsFolder></Metadata>";
    let hadoop = row("d/h", 0).replace("<Metadata />", flag);
    let rows = [
        row("d/", 0),
        row("d/e", 0),
        hadoop,
        directory_row("d/s"),
        row("d/s/f", 3),
    ];
    let server = Scripted::always(listing(&rows.concat(), ""));
    let entries = handle(&server, &[])
        .list("az://c/d")
        .recursive()
        .await
        .unwrap();
    assert_eq!(keys(&entries), ["d/e", "d/s/f"]);
    let empty = entries[0].metadata.as_ref().unwrap();
    assert_eq!(
        (empty.size, empty.version.as_ref().unwrap().as_str()),
        (0, "0x1")
    );
    assert!(empty.modified.is_some());
    assert_eq!(server.requests()[0].query("prefix").unwrap(), "d/");
}

#[tokio::test]
async fn names_are_decoded_only_where_azure_says_so() {
    let rows = [
        row("%41+", 1),
        row(" &lt;&amp; ", 1),
        row("%41%EF%BF%BF", 1).replace("<Name>", "<Name Encoded=\"true\">"),
        "<BlobPrefix><Name Encoded=\"true\">%EF%BF%BE%2F</Name></BlobPrefix>".to_owned(),
    ];
    let server = Scripted::always(listing(&rows.concat(), ""));
    let entries = handle(&server, &[])
        .list("az://c/")
        .ordered()
        .await
        .unwrap();
    assert_eq!(keys(&entries), [" <& ", "%41+", "A\u{ffff}", "\u{fffe}/"]);
    assert_eq!(server.requests()[0].query("delimiter").unwrap(), "/");
}

#[tokio::test]
async fn an_empty_page_with_a_marker_goes_on() {
    let server = Scripted::replies([listing("", "2!a+b="), listing(&row("k", 1), "")]);
    let entries = handle(&server, &[]).list("az://c/").await.unwrap();
    assert_eq!(keys(&entries), ["k"]);
    assert_eq!(server.requests()[1].query("marker").unwrap(), "2!a+b=");
}

#[tokio::test]
async fn a_hierarchical_order_loses_no_key_and_comes_out_in_byte_order() {
    let server = Scripted::with(|request| {
        let rank = |key: &str| key.replace('/', "\0");
        let from = rank(&request.query("startFrom").unwrap_or_default());
        let keys = ["t/0", "t/a/x", "t/a-a", "t/a-c"].into_iter();
        let rows = keys.filter(|key| rank(key) >= from).map(|key| row(key, 1));
        listing(&rows.collect::<String>(), "")
    });
    let list = handle(&server, &[]).list("az://c/t").recursive();
    let entries = list.start_after("a-b").ordered().await.unwrap();
    assert_eq!(keys(&entries), ["t/a-c", "t/a/x"]);
    assert_eq!(server.requests()[0].query("startFrom").unwrap(), "t/a");
}

#[tokio::test]
async fn a_missing_directory_lists_as_nothing() {
    let server = Scripted::with(agreeable);
    server.push(refusal(404, "PathNotFound"));
    assert!(
        handle(&server, &[])
            .list("az://c/d")
            .await
            .unwrap()
            .is_empty()
    );
}

/// Azure itself sends what Azurite leaves out.
#[tokio::test]
async fn empty_elements_are_passed_over_and_a_marker_goes_back_as_it_came() {
    let marker = "2!80!MDAw+/YiE-";
    let sparse = row("a", 1)
        .replace("<Etag>", "<Content-CRC64 /><Content-Encoding /><Etag>")
        .replace("<Metadata />", "<OrMetadata />");
    let last = "<EnumerationResults><Blobs /><NextMarker /></EnumerationResults>";
    let server = Scripted::replies([listing(&sparse, marker), Reply::ok(last)]);
    let entries = handle(&server, &[]).list("az://c/").await.unwrap();
    assert_eq!(keys(&entries), ["a"]);
    assert_eq!(server.requests()[1].query("marker").unwrap(), marker);
}

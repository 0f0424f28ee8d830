//! Globs, counts, and listing by the start of a name.

use storage_io::sync::Filter;

use super::*;
use crate::support::Tamper;

#[test]
fn a_glob_matches_a_name_at_any_depth_or_a_path_from_the_top() {
    let paths = ["a.tmp", "d/a.tmp", "d/e/b", "e", "x/d/a\n.tmp", "é*"];
    for (glob, expected) in [
        ("*.tmp", &["a.tmp", "d/a.tmp", "x/d/a\n.tmp"][..]),
        ("/*.tmp", &["a.tmp"]),
        ("./d/*.tmp", &["d/a.tmp"]),
        ("d/*", &["d/a.tmp", "d/e/b"]),
        ("d/**/b", &["d/e/b"]),
        ("e", &["d/e/b", "e"]),
        ("e/", &["d/e/b"]),
        ("{b,x}", &["d/e/b", "x/d/a\n.tmp"]),
        (r"é\*", &["é*"]),
        ("**", &paths),
    ] {
        let (include, exclude) = (
            Filter::new([glob], []).unwrap(),
            Filter::new([], [glob]).unwrap(),
        );
        for path in paths {
            assert_eq!(
                include.admits(path),
                expected.contains(&path),
                "{glob} on {path}"
            );
            assert_ne!(include.admits(path), exclude.admits(path));
        }
    }
    for malformed in ["", "/", "[a", "{a", "s3://b/*"] {
        assert_eq!(
            Filter::new([malformed], []).unwrap_err().kind(),
            ErrorKind::InvalidConfig
        );
    }
}

#[tokio::test]
async fn usage_goes_by_folder() {
    let (site, top) = (Site::new(), mem("a/t"));
    site.fill(&top, &["a", "d/b", "d/e/f/c", "d/x.log"]).await;
    let usage = site
        .storage
        .usage(&top)
        .depth(2)
        .filter(Filter::new([], ["*.log"]).unwrap());
    let usage = usage.await.unwrap();
    let folders = usage
        .folders
        .iter()
        .map(|(at, size)| (at.key(), size.objects, size.bytes));
    assert_eq!(
        folders.collect::<Vec<_>>(),
        [("t/d/", 2, 10), ("t/d/e/", 1, 7)]
    );
    assert_eq!((usage.total.objects, usage.total.bytes), (3, 11));
}

#[tokio::test]
async fn the_start_of_a_name_takes_one_page_and_holds_where_a_backend_ignores_it() {
    let (site, top) = (Site::new(), mem("a/logs"));
    let others: Vec<_> = (0..3000)
        .map(|n| format!("{}-{n}", 2025 + n % 2 * 2))
        .collect();
    site.fill(&top, &others.iter().map(String::as_str).collect::<Vec<_>>())
        .await;
    site.fill(&top, &["2026-", "2026-01/a", "2026.x"]).await;
    let ignoring = site.through(Tamper {
        list_request: Some(Box::new(|request| request.name_start.clear())),
        ..Tamper::default()
    });
    for storage in [&site.storage, &ignoring] {
        let entries = storage
            .list(&top)
            .starting_with("2026-")
            .ordered()
            .await
            .unwrap();
        let keys: Vec<_> = entries.iter().map(|entry| entry.location.key()).collect();
        assert_eq!(keys, ["logs/2026-", "logs/2026-01/"]);
    }
    assert_eq!(
        site.storage.metrics().operation(Operation::List).requests,
        1
    );
    let error = site
        .storage
        .list(&top)
        .starting_with("a/b")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);
}

//! Moves.

use storage_io::sync::Filter;

use super::*;

#[tokio::test]
async fn a_move_takes_what_the_filter_admits_and_the_directories_that_it_empties() {
    let site = Site::new();
    for (from, to) in site.directions() {
        site.fill(&from, &["a", "d/e/b", "k/stays.log"]).await;
        let rename = || site.storage.rename_prefix(&from, &to);
        assert_eq!(rename().dry_run().await.unwrap().copied, 3);
        let report = rename()
            .filter(Filter::new([], ["*.log"]).unwrap())
            .await
            .unwrap();
        assert_eq!((report.copied, report.bytes), (2, 6));
        assert_eq!(site.names(&from).await, ["k/stays.log"]);
        assert_eq!(site.names(&to).await, ["a", "d/e/b"]);
        rename().await.unwrap();
    }
    assert!(!site.path("from1").exists() && !site.path("from2").exists());
}

#[tokio::test]
async fn a_move_goes_on_past_a_failure_and_keeps_what_has_not_arrived() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    site.fill(&from, &["../up", "a", "refused", "taken", "z"])
        .await;
    site.fill(&to, &["taken"]).await;
    let (report, _) = outcome(
        site.through(refusing("refused"))
            .rename_prefix(&from, &to)
            .if_absent(),
    )
    .await;
    assert_eq!((report.copied, report.failed), (2, 3));
    assert_eq!(site.names(&from).await, ["../up", "refused", "taken"]);
}

#[tokio::test]
async fn a_source_that_is_written_during_its_move_stays() {
    let site = Site::new();
    site.fill(&site.disk("from"), &["a"]).await;
    let path = site.path("from/a");
    let editing = site.through(BeforeWrite(move |_: &str| {
        Ok(std::fs::write(&path, "later")?)
    }));
    assert!(
        editing
            .rename_prefix(site.disk("from"), "mem://b/t")
            .await
            .is_err()
    );
    assert_eq!(
        site.storage.read(site.disk("from/a")).await.unwrap(),
        "later"
    );
}

#[tokio::test]
async fn objects_that_would_replace_each_other_do_not_move() {
    let site = Site::new();
    site.fill(&mem("a"), &["1", "2"]).await;
    for pairs in [
        [("a/1", "b/x"), ("a/2", "b/x")],
        [("a/1", "a/2"), ("a/2", "a/3")],
    ] {
        let error = site
            .storage
            .rename_many(pairs.map(|(from, to)| (mem(from), mem(to))))
            .await;
        assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidLocation);
    }
    assert_eq!(site.names(&mem("a")).await, ["1", "2"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_move_takes_a_linked_files_bytes_and_nothing_out_of_a_linked_directory() {
    use std::os::unix::fs::symlink;
    let site = Site::new();
    site.fill(&site.disk(""), &["from/a", "outside/x"]).await;
    symlink("a", site.path("from/z")).unwrap();
    symlink("../outside", site.path("from/folder")).unwrap();
    let rename = site
        .storage
        .rename_prefix(site.disk("from"), site.disk("to"));
    let (report, _) = outcome(rename.concurrency(1)).await;
    assert_eq!((report.copied, report.failed), (2, 1));
    assert_eq!(
        site.storage.read(site.disk("to/z")).await.unwrap(),
        "from/a"
    );
    assert!(
        site.storage
            .rename_prefix(site.disk("from/folder"), site.disk("to"))
            .await
            .is_err()
    );
    assert!(site.path("outside/x").exists());
}

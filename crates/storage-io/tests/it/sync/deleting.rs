//! What a sync deletes, and what it must not.

use std::fs;

use storage_io::sync::Filter;

use super::*;

#[tokio::test]
async fn only_what_the_source_lacks_and_the_filter_admits_is_deleted() {
    let site = Site::new();
    for (from, to) in site.directions() {
        site.fill(&from, &["a", "skipped.log"]).await;
        site.fill(&to, &["gone/x", "kept.log"]).await;
        site.fill(&to.with_key(to.key().to_owned() + "0"), &["neighbour"])
            .await;
        let sync = || {
            site.sync(&from, &to)
                .filter(Filter::new([], ["*.log"]).unwrap())
        };
        let planned = sync().delete().dry_run().await.unwrap();
        assert_eq!(site.names(&to).await, ["gone/x", "kept.log"]);
        assert_eq!(sync().delete().await.unwrap(), planned);
        assert_eq!(site.names(&to).await, ["a", "kept.log"]);
        site.fill(&to, &["extra"]).await;
        assert_eq!(sync().await.unwrap().deleted, 0);
    }
    assert!(!site.path("to1/gone").exists() && site.path("to10/neighbour").exists());
}

#[tokio::test]
async fn a_source_that_is_missing_empty_or_one_object_deletes_nothing() {
    let (site, to) = (Site::new(), mem("b/t"));
    site.fill(&to, &["a"]).await;
    site.fill(&site.disk(""), &["file"]).await;
    fs::create_dir(site.path("empty")).unwrap();
    for from in [
        mem("a/none"),
        site.disk("none"),
        site.disk("empty"),
        site.disk("file"),
    ] {
        let error = site.sync(&from, &to).delete().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::NotFound, Effect::NotApplied)
        );
    }
    assert_eq!(
        site.sync(&site.disk("empty"), &to).await.unwrap(),
        Report::default()
    );
    assert_eq!(site.names(&to).await, ["a"]);
}

/// The bucket `a` fails after the first page of a listing, or leaves something out of it.
#[derive(Debug)]
struct Incomplete {
    fails: bool,
}

#[async_trait]
impl Layer for Incomplete {
    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let mut page = next.list(at, request).await?;
        match (at.authority(), self.fails, &request.token) {
            ("a", true, None) => page.next = Some("more".to_owned()),
            ("a", true, Some(_)) => return Err(ErrorKind::PermissionDenied.into()),
            ("a", false, _) => page.left_out.push(ErrorKind::InvalidLocation.into()),
            _ => {}
        }
        Ok(page)
    }
}

#[tokio::test]
async fn a_listing_that_is_not_whole_deletes_nothing() {
    for fails in [true, false] {
        let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
        site.fill(&from, &["clash", "new"]).await;
        site.fill(&to, &["clash/x", "extra"]).await;
        let storage = site.through(Incomplete { fails });
        let (report, _) = outcome(storage.sync(&from, &to).delete()).await;
        assert_eq!((report.copied, report.deleted, report.failed), (1, 0, 2));
        assert_eq!(site.names(&to).await, ["clash/x", "extra", "new"]);
        if fails {
            let error = storage.sync(&to, &from).delete().await.unwrap_err();
            assert_eq!(error.effect(), Effect::NotApplied);
            assert_eq!(site.names(&from).await, ["clash", "new"]);
        }
    }
}

#[tokio::test]
async fn a_renamed_file_that_fails_to_arrive_keeps_its_old_copy() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    site.fill(&from, &["other", "renamed"]).await;
    site.fill(&to, &["old"]).await;
    let error = site
        .through(refusing("renamed"))
        .sync(&from, &to)
        .delete()
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::Unknown)
    );
    assert_eq!(site.names(&to).await, ["old", "other"]);
}

#[tokio::test]
async fn what_either_side_gains_during_the_sync_is_spared() {
    let site = Site::new();
    let (from, to) = (site.disk("from"), site.disk("to"));
    site.fill(&from, &["new"]).await;
    site.fill(&to, &["back", "gone", "rewritten"]).await;
    let paths = [site.path("from/back"), site.path("to/rewritten")];
    let meddle = move |_: &str| Ok(paths.iter().try_for_each(|path| fs::write(path, "x"))?);
    let storage = site
        .through(BeforeWrite(meddle))
        .to_builder()
        .layer(NoCopies)
        .build()
        .unwrap();
    assert_eq!(storage.sync(&from, &to).delete().await.unwrap().deleted, 1);
    assert_eq!(site.names(&to).await, ["back", "new", "rewritten"]);
}

#[derive(Debug)]
struct NoCopies;

impl Layer for NoCopies {
    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        next.capabilities().without(Capability::Copy)
    }
}

#[tokio::test]
async fn a_file_and_a_folder_trade_places_only_if_deletes_are_allowed() {
    let site = Site::new();
    for (from, to) in site.directions() {
        site.fill(&from, &["a", "a-1", "b.x", "b/x/y"]).await;
        site.fill(&to, &["a/x/y", "a/z", "b"]).await;
        let (report, failures) = outcome(site.sync(&from, &to)).await;
        assert_eq!((report.copied, failures.len()), (2, 2));
        assert_eq!(site.names(&to).await, ["a-1", "a/x/y", "a/z", "b", "b.x"]);
        let report = site.sync(&from, &to).delete().await.unwrap();
        assert_eq!((report.copied, report.deleted), (2, 3));
        assert_eq!(site.names(&to).await, site.names(&from).await);
    }
    let (from, to) = (mem("a/both"), mem("b/both"));
    site.fill(&from, &["a", "a/x"]).await;
    site.fill(&to, &["a/x"]).await;
    assert_eq!(site.sync(&from, &to).await.unwrap().copied, 1);
}

#[tokio::test]
async fn folders_that_overlap_are_refused_however_they_are_spelled() {
    // Each bucket is a second name of `a`.
    #[derive(Debug)]
    struct OneBucket(storage_mem::MemFactory);
    impl Factory for OneBucket {
        fn schemes(&self) -> Vec<String> {
            self.0.schemes()
        }
        fn open(&self, _: &Context) -> Result<Arc<dyn Backend>> {
            self.0.open(&Context::new(&mem("a"), Properties::new()))
        }
    }
    let registry = Registry::new();
    registry.register(OneBucket(storage_mem::MemFactory::isolated()));
    let site = Site {
        storage: Storage::builder().registry(registry).build().unwrap(),
        ..Site::new()
    };
    site.fill(&mem("a/t"), &["in/x", "y"]).await;
    for (from, to) in [
        ("mem://a/t", "memory://a/t/"),
        ("mem://a/t", "mem://a/t/in"),
        ("mem://a/t/in", "mem://a/t"),
        ("mem://a/t", "mem://alias/t/in"),
        ("mem://a/t/in", "mem://alias/t"),
    ] {
        let error = site.storage.sync(from, to).delete().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{from} to {to}");
    }
    let report = site
        .storage
        .sync("mem://a/t", "mem://alias/t")
        .delete()
        .await
        .unwrap();
    assert_eq!((report.unchanged, report.deleted), (2, 0));
    assert_eq!(site.names(&mem("a/t")).await, ["in/x", "y"]);
}

#[cfg(unix)]
#[tokio::test]
async fn no_link_leads_a_delete_astray() {
    use std::os::unix::fs::symlink;
    let site = Site::new();
    site.fill(&site.disk(""), &["from/a", "outside/x", "to/unmounted/x"])
        .await;
    symlink("../nowhere", site.path("from/unmounted")).unwrap();
    symlink("../outside", site.path("to/folder")).unwrap();
    symlink("../outside/x", site.path("to/file")).unwrap();
    symlink(".", site.path("alias")).unwrap();
    let (from, to) = (site.disk("from"), site.disk("to"));
    assert_eq!(site.sync(&from, &to).delete().await.unwrap().deleted, 1);
    assert_eq!(site.names(&to).await, ["a", "folder/x", "unmounted/x"]);
    let error = site
        .sync(&from, &site.disk("alias"))
        .delete()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLocation);

    let deleted = site
        .storage
        .delete_matching(&to, Filter::new(["x"], []).unwrap());
    assert_eq!(deleted.await.unwrap().deleted, 1);
    assert!(site.path("outside/x").exists());
}

#[derive(Debug)]
struct IgnoresDeletes;

#[async_trait]
impl Layer for IgnoresDeletes {
    async fn delete_many(&self, _: &Arc<dyn Backend>, all: &[Location]) -> Result<Vec<Result<()>>> {
        Ok(vec![Ok(()); all.len()])
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_by_glob_is_done_when_a_listing_shows_it() {
    let (site, root) = (Site::new(), mem("a"));
    site.fill(&root, &["a.tmp", "b", "d/c.tmp"]).await;
    let scraps = Filter::new(["*.tmp"], []).unwrap();
    let ignored = site
        .through(IgnoresDeletes)
        .delete_matching(&root, scraps.clone());
    assert_eq!(ignored.await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(
        site.storage
            .delete_matching(&root, scraps)
            .await
            .unwrap()
            .deleted,
        2
    );
    assert_eq!(site.names(&root).await, ["b"]);

    let all_but = || {
        site.storage
            .delete_matching(&root, Filter::new([], ["x"]).unwrap())
    };
    assert_eq!(
        all_but().await.unwrap_err().kind(),
        ErrorKind::InvalidLocation
    );
    assert_eq!(all_but().allow_root().await.unwrap().deleted, 1);
}

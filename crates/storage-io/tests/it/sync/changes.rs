//! What a sync takes for a change.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use md5::{Digest, Md5};

use super::*;
use crate::support::{MIB, Tamper, pattern};

#[tokio::test]
async fn an_edit_of_the_same_size_is_copied_at_once_on_either_side_with_or_without_a_record() {
    for has_record in [true, false] {
        let site = Site::new();
        for (from, to) in site.directions() {
            let sync = || match has_record {
                true => site.sync(&from, &to),
                false => site.storage.sync(&from, &to),
            };
            site.fill(&from, &["a", "d/b"]).await;
            assert_eq!(sync().await.unwrap().copied, 2);
            for (edited, text, kept) in [(&from, "1", "1"), (&from, "2", "2"), (&to, "3", "2")] {
                site.storage.write(edited.join("a"), text).await.unwrap();
                let report = sync().await.unwrap();
                assert_eq!((report.copied, report.unchanged), (1, 1), "{from} to {to}");
                assert_eq!(site.storage.read(to.join("a")).await.unwrap(), kept);
                assert_eq!(sync().await.unwrap().copied, 0);
            }
        }
    }
}

#[tokio::test]
async fn unchanged_objects_cost_only_their_listings() {
    let site = Site::new();
    for (from, to) in site.directions() {
        site.fill(&from, &["a", "a-1", "d.x", "d/b", "d/e/f"]).await;
        site.sync(&from, &to).await.unwrap();
        let before = site.requests();
        for _ in 0..2 {
            assert_eq!(site.sync(&from, &to).delete().await.unwrap().unchanged, 5);
        }
        assert_eq!(site.requests(), before, "{from} to {to}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_edit_in_place_that_sets_the_time_back_is_copied() {
    let (site, to) = (Site::new(), mem("b/t"));
    let write = |text| {
        fs::write(site.path("from/a"), text).unwrap();
        let file = fs::File::open(site.path("from/a")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    };
    fs::create_dir(site.path("from")).unwrap();
    for text in ["1", "2", "3"] {
        write(text);
        assert_eq!(site.sync(&site.disk("from"), &to).await.unwrap().copied, 1);
        assert_eq!(site.storage.read(to.join("a")).await.unwrap(), text);
    }
}

#[tokio::test]
async fn an_older_directory_that_is_put_back_is_copied() {
    let (site, to) = (Site::new(), mem("b/t"));
    site.storage.write(site.disk("old/a"), "old").await.unwrap();
    site.storage
        .write(site.disk("from/d/a"), "new")
        .await
        .unwrap();
    site.sync(&site.disk("from"), &to).await.unwrap();
    fs::remove_dir_all(site.path("from/d")).unwrap();
    fs::rename(site.path("old"), site.path("from/d")).unwrap();
    site.sync(&site.disk("from"), &to).await.unwrap();
    assert_eq!(site.storage.read(to.join("d/a")).await.unwrap(), "old");
}

#[tokio::test]
async fn a_source_that_is_edited_during_its_copy_is_copied_again() {
    let (site, to) = (Site::new(), mem("b/t"));
    site.fill(&site.disk("from"), &["a"]).await;
    let path = site.path("from/a");
    let editing = site.through(BeforeWrite(move |_: &str| Ok(fs::write(&path, "b")?)));
    editing
        .sync(site.disk("from"), &to)
        .record_in(site.path("records"))
        .await
        .unwrap();
    assert_eq!(site.sync(&site.disk("from"), &to).await.unwrap().copied, 1);
    assert_eq!(site.storage.read(to.join("a")).await.unwrap(), "b");
}

#[tokio::test]
async fn a_sync_that_is_dropped_goes_on_where_it_stopped() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    let names: Vec<_> = (0..2000).map(|n| n.to_string()).collect();
    site.fill(&from, &names.iter().map(String::as_str).collect::<Vec<_>>())
        .await;
    site.sync(&from, &to).concurrency(1).take(500).count().await;
    tokio::task::yield_now().await;
    let (arrived, before) = (site.names(&to).await.len() as u64, site.requests());
    assert!((400..2000).contains(&arrived), "{arrived}");
    let report = site.sync(&from, &to).await.unwrap();
    assert_eq!((report.unchanged, report.copied), (arrived, 2000 - arrived));
    // A read and a write for each, or two reads for one that was cut off.
    assert!(site.requests() - before <= 2 * (report.copied + 1));
}

#[tokio::test]
async fn a_record_that_is_damaged_or_cannot_be_kept_costs_no_copy() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    site.fill(&from, &["a", "b", "c"]).await;
    site.sync(&from, &to).await.unwrap();
    let path = fs::read_dir(site.path("records"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0xff;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(site.sync(&from, &to).await.unwrap().unchanged, 3);
        }
    }
    let sync = site
        .storage
        .sync(&from, &to)
        .record_in(path.join("below-a-file"));
    assert_eq!(sync.await.unwrap().unchanged, 3);
}

#[tokio::test]
async fn the_records_are_no_part_of_a_folder_that_holds_them() {
    let (site, to) = (Site::new(), mem("b/t"));
    site.fill(&site.disk(""), &["a"]).await;
    for copied in [1, 0] {
        assert_eq!(site.sync(&site.disk(""), &to).await.unwrap().copied, copied);
    }
    assert_eq!(
        site.sync(&to, &site.disk(""))
            .delete()
            .await
            .unwrap()
            .deleted,
        0
    );
}

#[tokio::test]
async fn more_objects_than_memory_holds_are_matched_in_any_order() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    for n in 0..40_000 {
        let name = format!("{}{}{n}", n % 7, ["/", "-", "0"][n % 3]);
        for (folder, missing) in [(&from, 1), (&to, 2)] {
            if n % 1000 != missing {
                site.storage.write(folder.join(&name), "").await.unwrap();
            }
        }
    }
    let backwards = site.through(Tamper {
        list_page: Some(Box::new(|page| page.entries.reverse())),
        ..Tamper::default()
    });
    let report = backwards.sync(&from, &to).delete().await.unwrap();
    assert_eq!(
        (report.copied, report.deleted, report.unchanged),
        (40, 40, 39_920)
    );
    assert_eq!(site.names(&to).await, site.names(&from).await);
}

/// Like SFTP: no versions, and times in whole seconds, by a clock an hour ahead of ours.
#[derive(Debug)]
struct Coarse;

fn coarse(metadata: &mut Metadata) {
    let since = metadata
        .modified
        .unwrap()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap();
    metadata.modified = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(since.as_secs() + 3600));
    metadata.version = None;
}

#[async_trait]
impl Layer for Coarse {
    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let mut page = next.list(at, request).await?;
        for row in &mut page.entries {
            if let ListEntry::Object(_, metadata) = row {
                coarse(metadata);
            }
        }
        Ok(page)
    }

    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let mut reply = next.read(at, request).await?;
        coarse(&mut reply.metadata);
        Ok(reply)
    }

    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        next.write(at, data, request).await.map(|_| None)
    }
}

#[tokio::test]
async fn a_store_with_only_whole_seconds_hides_no_edit() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    let storage = site.through(Coarse);
    let sync = || storage.sync(&from, &to).record_in(site.path("records"));
    for text in ["1", "2"] {
        storage.write(from.join("a"), text).await.unwrap();
        assert_eq!(sync().await.unwrap().copied, 1);
    }
    assert_eq!(sync().await.unwrap().copied, 0);
    let before = storage.metrics().operation(Operation::Copy).requests;
    assert_eq!(sync().await.unwrap().copied, 0);
    assert_eq!(
        storage.metrics().operation(Operation::Copy).requests,
        before
    );
}

/// A remote store whose object `k` has this MD5, as its version or as its stored checksum.
#[derive(Debug)]
struct Digested {
    md5: [u8; 16],
    is_version: bool,
    was_read: Arc<AtomicBool>,
}

#[async_trait]
impl Layer for Digested {
    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        next.capabilities().with(Capability::Remote)
    }

    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let mut page = next.list(at, request).await?;
        if let ([ListEntry::Object(_, metadata)], true) = (&mut page.entries[..], self.is_version) {
            metadata.version = Some(Version::new(format!(
                "{:032x}",
                u128::from_be_bytes(self.md5)
            )));
        }
        Ok(page)
    }

    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let mut reply = next.read(at, request).await?;
        self.was_read
            .fetch_or(self.is_version || reply.range.end > 1, Ordering::SeqCst);
        reply.checksum = Checksum::new(ChecksumAlgorithm::Md5, self.md5);
        Ok(reply)
    }
}

#[tokio::test]
async fn with_no_record_a_digest_saves_the_download() {
    for is_version in [true, false] {
        let (site, data, was_read) = (
            Site::new(),
            pattern(3 * MIB, 1),
            Arc::<AtomicBool>::default(),
        );
        let md5 = Md5::digest(&data).into();
        let layer = Digested {
            md5,
            is_version,
            was_read: was_read.clone(),
        };
        let storage = site
            .storage
            .to_builder()
            .layer_for("mem", layer)
            .build()
            .unwrap();
        site.storage
            .write("mem://b/t/k", data.clone())
            .await
            .unwrap();
        site.storage.write(site.disk("t/k"), data).await.unwrap();
        assert_eq!(
            storage
                .sync(site.disk("t"), "mem://b/t")
                .await
                .unwrap()
                .unchanged,
            1
        );
        assert_eq!(
            storage
                .sync("mem://b/t", site.disk("t"))
                .await
                .unwrap()
                .unchanged,
            1
        );
        assert!(!was_read.load(Ordering::SeqCst));
        site.storage
            .write(site.disk("t/k"), pattern(3 * MIB, 2))
            .await
            .unwrap();
        assert_eq!(
            storage
                .sync(site.disk("t"), "mem://b/t")
                .await
                .unwrap()
                .copied,
            1
        );
    }
}

#[tokio::test]
async fn a_file_gets_the_type_of_its_name_when_it_leaves_the_disk() {
    let site = Site::new();
    site.fill(&site.disk("from"), &["a.html", "b"]).await;
    site.storage
        .write(site.disk("from/c.html"), "")
        .content_type("text/x-own")
        .await
        .unwrap();
    site.sync(&site.disk("from"), &mem("b/t")).await.unwrap();
    site.sync(&site.disk("from"), &site.disk("to"))
        .await
        .unwrap();
    for (at, expected) in [
        (mem("b/t/a.html"), Some("text/html")),
        (mem("b/t/b"), None),
        (mem("b/t/c.html"), Some("text/x-own")),
        (site.disk("to/a.html"), None),
    ] {
        let attributes = site.storage.stat(&at).await.unwrap().attributes;
        assert_eq!(attributes.content_type.as_deref(), expected, "{at}");
    }
}

/// A cloud, which may not know how to start after a key.
#[derive(Debug)]
struct Cloud {
    starts_after: bool,
}

#[async_trait]
impl Layer for Cloud {
    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        next.capabilities().with(Capability::Remote)
    }

    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let mut request = request.clone();
        request.start_after.take_if(|_| !self.starts_after);
        next.list(at, &request).await
    }
}

#[tokio::test]
async fn a_listing_that_is_cut_by_the_record_misses_nothing_and_stays_linear() {
    let (site, from, to) = (Site::new(), mem("a/t"), mem("b/t"));
    let name = |n: usize| format!("{}{}{n}", n % 5, ["/", "-"][n % 2]);
    for n in 0..12_000 {
        site.storage.write(from.join(name(n)), "").await.unwrap();
    }
    site.sync(&from, &to).await.unwrap();
    for (starts_after, first) in [(true, 0), (false, 1)] {
        for n in (first..12_000).step_by(100) {
            site.storage.delete(from.join(name(n))).await.unwrap();
            site.storage
                .write(from.join(name(n) + "x"), "")
                .await
                .unwrap();
        }
        let storage = site.through(Cloud { starts_after });
        let sync = storage.sync(&from, &to).record_in(site.path("records"));
        let report = sync.delete().await.unwrap();
        assert_eq!(
            (report.copied, report.deleted, report.unchanged),
            (120, 120, 11_880)
        );
        let pages = storage.metrics().operation(Operation::List).requests;
        assert!(pages <= 2 * 3 * 12, "{pages}");
    }
}

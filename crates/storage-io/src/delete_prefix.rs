//! Deleting a folder, and seeing that it is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use storage_core::{
    Capability, Error, ErrorKind, ListEntry, ListRequest, Location, Metadata, Result,
};

use crate::DeleteReport;
use crate::call::Call;
use crate::delete::delete_all;
use crate::list::Lister;
use crate::request::{Target, joined, spawn};

/// Where page tokens are offsets, a pass skips up to half of what is left.
const MAX_PASSES: usize = 40;
/// The waits for a listing that lags behind deletes.
const LAG: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(500),
    Duration::from_secs(2),
];

/// The delete of a folder, from [`Storage::delete_prefix`](crate::Storage::delete_prefix).
///
/// It is done when a fresh listing shows none of what it deleted. It is not atomic, and goes on
/// after an object fails to go. The error then carries the [`DeleteReport`].
#[derive(Debug)]
#[must_use = "a delete does nothing until it is awaited"]
pub struct DeletePrefix {
    call: Call,
    allow_root: bool,
}

impl DeletePrefix {
    pub(crate) fn new(call: Call) -> Self {
        Self {
            call,
            allow_root: false,
        }
    }

    /// Allows the folder to be a whole bucket, or `/`. That is otherwise `InvalidLocation`, as
    /// it is what an empty variable in a path comes to.
    pub fn allow_root(mut self) -> Self {
        self.allow_root = true;
        self
    }
}

impl IntoFuture for DeletePrefix {
    type Output = Result<DeleteReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let work = async {
                let target = self.call.folder()?;
                if !self.allow_root && self.call.router.is_root(&target.location)? {
                    let why = "this is a whole store; say so explicitly to delete all of it";
                    return Err(Error::new(ErrorKind::InvalidLocation, why));
                }
                target.require(Capability::Delete, "deletes")?;
                target.require(Capability::List, "listing")?;
                joined(spawn(Folder::new(target).delete()).await)
            };
            self.call.observe(work).await
        })
    }
}

type Objects = HashMap<String, Metadata>;

struct Folder {
    target: Target,
    report: DeleteReport,
    /// By depth. They go once all else is gone, the deepest first.
    markers: BTreeMap<usize, BTreeSet<Location>>,
}

impl Folder {
    fn new(target: Target) -> Self {
        Self {
            target,
            report: DeleteReport::default(),
            markers: BTreeMap::new(),
        }
    }

    async fn delete(mut self) -> Result<DeleteReport> {
        if let Err(error) = self.delete_objects().await {
            if self.report.deleted == 0 && self.report.failed.is_empty() {
                return Err(error);
            }
            let error = error.context("the rest is not deleted");
            self.report.failed.push(self.target.label(error));
            return self.report.checked();
        }
        for level in self.markers.into_values().rev() {
            let report = delete_all(self.target.clone(), Vec::from_iter(level)).await;
            self.report.failed.extend(report.failed);
        }
        self.report.checked()
    }

    /// Deleting between the pages of a listing can make the store skip keys, so this goes on until
    /// a pass has had just one page. What is written after that pass stays.
    async fn delete_objects(&mut self) -> Result<()> {
        let (mut deleted, mut is_done) = (Objects::new(), false);
        for _ in 0..MAX_PASSES {
            let (mut lister, first) = self.list_without(&deleted).await?;
            if is_done || !self.report.failed.is_empty() {
                return Ok(());
            }
            let deleting = self.delete_listed(&mut lister, first.clone()).await;
            is_done = lister.was_one_page();
            let left_out = lister.left_out.into_iter();
            let left_out = left_out.map(|error| self.target.label(error));
            self.report.failed.extend(left_out);
            deleting?;
            if first.is_empty() || !self.report.failed.is_empty() {
                return Ok(());
            }
            deleted = first;
        }
        let why = "objects are written here as fast as they are deleted";
        Err(Error::new(ErrorKind::Contended, why))
    }

    /// A fresh listing, and its first objects. Any of `deleted` that stay in it have failed.
    async fn list_without(&mut self, deleted: &Objects) -> Result<(Lister, Objects)> {
        let mut request = ListRequest::default();
        (request.recursive, request.for_delete) = (true, true);
        let mut waits = LAG.into_iter();
        loop {
            let mut lister = Lister::new(self.target.clone(), request.clone(), true);
            let first = self.next_objects(&mut lister).await?;
            let is_deleted = |(key, now): &(&String, &Metadata)| deleted.get(*key) == Some(now);
            let stayed: Vec<_> = first.iter().filter(is_deleted).collect();
            if !stayed.is_empty()
                && let Some(wait) = waits.next()
            {
                tokio::time::sleep(wait).await;
                continue;
            }
            for (key, _) in stayed {
                let why = "the store took its delete, but still lists it";
                let error = Error::new(ErrorKind::Corrupt, why);
                self.report.deleted -= 1;
                let at = self.target.location.with_key(key);
                self.report.record(&at, Err(error));
            }
            return Ok((lister, first));
        }
    }

    /// Deletes each page while later ones are being listed.
    async fn delete_listed(&mut self, lister: &mut Lister, first: Objects) -> Result<()> {
        let mut running = FuturesUnordered::new();
        let mut page = Ok(first);
        while let Ok(objects) = &page
            && !objects.is_empty()
        {
            let target = self.target.clone();
            let locations = objects.keys().map(|key| target.location.with_key(key));
            let mut locations: Vec<_> = locations.collect();
            locations.sort_unstable();
            running.push(spawn(async { Ok(delete_all(target, locations).await) }));
            if running.len() >= self.target.store.concurrency()
                && let Some(part) = running.next().await
            {
                self.report.add(joined(part)?);
            }
            page = self.next_objects(lister).await;
        }
        while let Some(part) = running.next().await {
            self.report.add(joined(part)?);
        }
        page.map(drop)
    }

    /// The objects of the next page that has any, and none at the end.
    async fn next_objects(&mut self, lister: &mut Lister) -> Result<Objects> {
        let mut objects = Objects::new();
        while objects.is_empty()
            && let Some(page) = lister.next_page().await?
        {
            for row in page {
                if let ListEntry::Object(key, metadata) = row {
                    objects.insert(key, metadata);
                } else {
                    let depth = row.key().trim_end_matches('/').matches('/').count();
                    let marker = self.target.location.with_key(row.key());
                    self.markers.entry(depth).or_default().insert(marker);
                }
            }
        }
        Ok(objects)
    }
}

//! Deleting one object, many, or a folder.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use storage_core::{
    Capability, Effect, Error, ErrorClass, ErrorKind, ListEntry, ListRequest, Location, Operation,
    Result, Version,
};
use tokio::time::Instant;
use tracing::Instrument;

use crate::DeleteReport;
use crate::call::Call;
use crate::list::Lister;
use crate::request::{Attempts, Lane, Replay, Target, is_declined, joined, spawn};
use crate::router::Router;

/// A delete, from [`Storage::delete`](crate::Storage::delete).
#[derive(Debug)]
#[must_use = "a delete does nothing until it is awaited"]
pub struct Delete {
    call: Call,
    if_version: Option<Version>,
}

/// The delete of a folder, from [`Storage::delete_prefix`](crate::Storage::delete_prefix).
///
/// It is not atomic, and goes on after an object fails to go. The error then carries the
/// [`DeleteReport`].
#[derive(Debug)]
#[must_use = "a delete does nothing until it is awaited"]
pub struct DeletePrefix {
    call: Call,
    allow_root: bool,
}

impl Delete {
    pub(crate) fn new(call: Call) -> Self {
        Self {
            call,
            if_version: None,
        }
    }

    /// Fails with `VersionMismatch` unless the object is there, with this version.
    pub fn if_version(mut self, version: impl Into<Version>) -> Self {
        self.if_version = Some(version.into());
        self
    }
}

impl IntoFuture for Delete {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.call.on_object(|target| async move {
            target.require(Capability::Delete, "deletes")?;
            if self.if_version.is_some() {
                target.require(Capability::ConditionalDelete, "`if_version` on a delete")?;
            }
            delete_one(&target, self.if_version.as_ref()).await
        }))
    }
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
                joined(spawn(delete_folder(target)).await)
            };
            self.call.observe(work).await
        })
    }
}

pub(crate) async fn delete_one(target: &Target, if_version: Option<&Version>) -> Result<()> {
    let attempt = || target.backend().delete(&target.location, if_version);
    target
        .request(Replay::Idempotent, Lane::Single, 0, attempt)
        .await
}

pub(crate) async fn many(
    router: Arc<Router>,
    locations: Vec<Result<Location>>,
) -> Result<DeleteReport> {
    let started = Instant::now();
    let mut report = DeleteReport::default();
    let mut call = Call {
        router,
        operation: Operation::Delete,
        location: Err(Error::new(ErrorKind::InvalidLocation, "")),
    };
    let span = call.span();
    let mut by_store: Vec<(Target, Vec<Location>)> = Vec::new();
    let mut positions = HashMap::new();
    for location in locations {
        call.location = location;
        let target = call.object().and_then(|target| {
            target.require(Capability::Delete, "deletes")?;
            Ok(target)
        });
        match target {
            Ok(target) => {
                let at = *positions
                    .entry(target.store.id.clone())
                    .or_insert(by_store.len());
                if at == by_store.len() {
                    by_store.push((target.clone(), Vec::new()));
                }
                by_store[at].1.push(target.location);
            }
            Err(error) => report.failed.push(call.label(error)),
        }
    }
    let width = call.router.resources.connections.bulk_count;
    let stores = by_store.into_iter().map(|(target, all)| async move {
        let deleted = spawn(delete_all(target, all.clone()).map(Ok)).await;
        joined(deleted).unwrap_or_else(|error| {
            let mut report = DeleteReport::default();
            all.iter()
                .for_each(|at| report.record(at, Err(error.clone())));
            report
        })
    });
    let mut stores = stream::iter(stores).buffer_unordered(width);
    while let Some(part) = stores.next().instrument(span.clone()).await {
        report.add(part);
    }
    call.finished(started, report.failed.first());
    report.checked()
}

/// Deletes each page while later ones are being listed, and the markers once all else is gone.
async fn delete_folder(target: Target) -> Result<DeleteReport> {
    let mut request = ListRequest::default();
    request.recursive = true;
    request.for_delete = true;
    let mut lister = Lister::new(target.clone(), request, true);
    let mut report = DeleteReport::default();
    let mut running = FuturesUnordered::new();
    let mut markers: BTreeMap<usize, Vec<Location>> = BTreeMap::new();
    let listed = loop {
        let page = match lister.next_page().await {
            Ok(Some(page)) => page,
            ended => break ended,
        };
        let mut objects = Vec::new();
        for entry in page {
            let location = target.location.with_key(entry.key());
            match entry {
                ListEntry::Object(..) => objects.push(location),
                _ => {
                    let depth = entry.key().trim_end_matches('/').matches('/').count();
                    markers.entry(depth).or_default().push(location);
                }
            }
        }
        let target = target.clone();
        let width = target.store.width();
        running.push(spawn(async { Ok(delete_all(target, objects).await) }));
        if running.len() >= width
            && let Some(part) = running.next().await
        {
            report.add(joined(part)?);
        }
    };
    while let Some(part) = running.next().await {
        report.add(joined(part)?);
    }
    let left_out = lister.left_out.into_iter().map(|error| target.label(error));
    report.failed.extend(left_out);
    if let Err(error) = listed {
        if report.deleted == 0 && report.failed.is_empty() {
            return Err(error);
        }
        report
            .failed
            .push(target.label(error.context("cannot list the rest")));
        return report.checked();
    }
    for level in markers.into_values().rev() {
        report
            .failed
            .extend(delete_all(target.clone(), level).await.failed);
    }
    report.checked()
}

async fn delete_all(target: Target, locations: Vec<Location>) -> DeleteReport {
    let size = target.store.capabilities().max_delete_batch();
    let batches: Vec<Vec<Location>> = locations.chunks(size).map(<[_]>::to_vec).collect();
    let batches = batches
        .into_iter()
        .map(|batch| delete_batch(&target, batch));
    let mut batches = stream::iter(batches).buffer_unordered(target.store.width());
    let mut report = DeleteReport::default();
    while let Some(part) = batches.next().await {
        report.add(part);
    }
    report
}

/// Sends the batch, and again those of its keys whose failure may pass.
async fn delete_batch(target: &Target, locations: Vec<Location>) -> DeleteReport {
    let mut report = DeleteReport::default();
    // Each with whether an earlier attempt may have deleted it.
    let mut left: Vec<(Location, bool)> = locations.into_iter().map(|at| (at, false)).collect();
    let mut attempts = Attempts::new(Replay::Idempotent);
    let mut rounds = 0;
    while left.len() > 1 || rounds > 0 && !left.is_empty() {
        rounds += 1;
        let locations: Vec<Location> = left.iter().map(|(at, _)| at.clone()).collect();
        let sent = send_batch(target, &locations);
        let results = match attempts.make(target, Lane::Bulk, sent).await {
            Ok((results, _)) => results,
            Err(error) if is_declined(&error) => break,
            Err(error) => vec![Err(error); left.len()],
        };
        let sent = left.len();
        let mut again = Vec::new();
        for ((location, was_ambiguous), result) in left.drain(..).zip(results) {
            let result = result.map_err(|error| match was_ambiguous {
                true => error.with_attempts(rounds).with_effect(Effect::Unknown),
                false => error.with_attempts(rounds),
            });
            match result {
                Err(error) if error.class() == ErrorClass::Transient => {
                    again.push((location, error))
                }
                result => report.record(&location, result),
            }
        }
        let Some((_, cause)) = again.first() else {
            break;
        };
        if cause.kind() == ErrorKind::RateLimited {
            target.store.note_throttled();
        }
        if again.len() < sent {
            attempts.progressed();
        }
        let goes_on = attempts.failed(target, cause.clone()).await.is_ok();
        for (location, error) in again {
            match goes_on {
                true => left.push((location, error.effect() == Effect::Unknown)),
                false => report.record(&location, Err(error)),
            }
        }
    }
    let singles = left.into_iter().map(|(location, _)| async move {
        let attempt = || target.backend().delete(&location, None);
        let result = target
            .request(Replay::Idempotent, Lane::Bulk, 0, attempt)
            .await;
        (location, result)
    });
    let mut singles = stream::iter(singles).buffer_unordered(target.store.width());
    while let Some((location, result)) = singles.next().await {
        report.record(&location, result);
    }
    report
}

async fn send_batch(target: &Target, locations: &[Location]) -> Result<Vec<Result<()>>> {
    let results = target
        .send(0, target.backend().delete_many(locations))
        .await?;
    if results.len() != locations.len() {
        let why = format!(
            "{} results came for {} keys",
            results.len(),
            locations.len()
        );
        return Err(Error::new(ErrorKind::Corrupt, why));
    }
    Ok(results)
}

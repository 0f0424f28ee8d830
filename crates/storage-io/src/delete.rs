//! Deleting one object, or many.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use storage_core::{
    Capability, Effect, Error, ErrorClass, ErrorKind, Location, Operation, Result, Version,
};
use tokio::time::Instant;
use tracing::Instrument;

use crate::DeleteReport;
use crate::call::Call;
use crate::request::{Attempts, Lane, Replay, Target, is_declined, joined, spawn};
use crate::router::Router;

/// A delete, from [`Storage::delete`](crate::Storage::delete).
#[derive(Debug)]
#[must_use = "a delete does nothing until it is awaited"]
pub struct Delete {
    call: Call,
    if_version: Option<Version>,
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
    let concurrency = call.router.resources.connections.bulk_count;
    let stores = by_store.into_iter().map(|(target, all)| async move {
        let deleted = spawn(delete_all(target, all.clone()).map(Ok)).await;
        joined(deleted).unwrap_or_else(|error| {
            let mut report = DeleteReport::default();
            all.iter()
                .for_each(|at| report.record(at, Err(error.clone())));
            report
        })
    });
    let mut stores = stream::iter(stores).buffer_unordered(concurrency);
    while let Some(part) = stores.next().instrument(span.clone()).await {
        report.add(part);
    }
    call.finished(started, report.failed.first());
    report.checked()
}

pub(crate) async fn delete_all(target: Target, locations: Vec<Location>) -> DeleteReport {
    let size = target.store.capabilities().max_delete_batch();
    let batches: Vec<Vec<Location>> = locations.chunks(size).map(<[_]>::to_vec).collect();
    let batches = batches
        .into_iter()
        .map(|batch| delete_batch(&target, batch));
    let mut batches = stream::iter(batches).buffer_unordered(target.store.concurrency());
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
    let mut singles = stream::iter(singles).buffer_unordered(target.store.concurrency());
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

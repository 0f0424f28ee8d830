//! Deleting one object, or many in a request.

use http::Method;
use storage_cloud::{Batch, declined_batch, wire};
use storage_core::{Condition, Effect, Error, ErrorKind, Location, Result, Version};

use crate::address::escape_key;
use crate::bucket::Bucket;
use crate::errors::refine;
use crate::{generation, read};

/// The most calls that Google allows in a batch.
pub(crate) const MAX_BATCH: usize = 100;

pub(crate) async fn one(bucket: &Bucket, at: &Location, version: Option<&Version>) -> Result<()> {
    // No URL can name a key with a `..` segment, but another client may have written one.
    if version.is_none() && escape_key(at.key()).is_err() {
        return many(bucket, std::slice::from_ref(at))
            .await?
            .into_iter()
            .collect();
    }
    let condition = version.map_or(Condition::None, |v| Condition::IfVersion(v.clone()));
    let request = generation::require(bucket.object(Method::DELETE, at)?, &condition)?;
    if version.is_some() && !bucket.is_googles() {
        let found = read::find(bucket, at).await.map_err(Error::not_applied);
        // That reply may have shown the store to be Google's after all.
        if !bucket.is_googles() {
            condition.check(found?.and_then(|found| found.version).as_ref())?;
        }
    }
    let reply = match bucket.send(&request).await {
        Ok(reply) if reply.status() == 204 => return reply.finish().await,
        Ok(reply) => reply,
        Err(error) => return unless_absent(bucket, at, error).await,
    };
    // Emulators say 200, but so does a proxy that keeps the request.
    let kept = reply.malformed("the store took the delete, but the object is still there");
    let found = async {
        reply.bytes().await?;
        read::find(bucket, at).await
    };
    match found
        .await
        .map_err(|error| error.with_effect(Effect::Unknown))?
    {
        Some(found) if version.is_none() || found.version.as_ref() == version => Err(kept),
        _ => Ok(()),
    }
}

pub(crate) async fn many(bucket: &Bucket, locations: &[Location]) -> Result<Vec<Result<()>>> {
    let parts: Vec<_> = locations.iter().map(|at| part(bucket, at)).collect();
    let valid = locations.iter().zip(&parts);
    let valid = valid.filter_map(|(at, part)| Some((at, part.as_ref().ok()?)));
    let mut outcomes = send_batch(bucket, valid.collect()).await?.into_iter();
    let mut results = Vec::new();
    for (at, part) in locations.iter().zip(parts) {
        results.push(match part.map(|_| outcomes.next()) {
            Ok(Some(Err(error))) => unless_absent(bucket, at, refine(error)).await,
            part => part.map(drop),
        });
    }
    Ok(results)
}

fn part(bucket: &Bucket, at: &Location) -> Result<http::request::Parts> {
    let mut target = bucket.address.batch_path(at.key())?;
    if let Some(project) = &bucket.user_project {
        target = format!("{target}?userProject={}", wire::escaped(project));
    }
    Batch::delete(&target)
}

async fn send_batch(
    bucket: &Bucket,
    parts: Vec<(&Location, &http::request::Parts)>,
) -> Result<Vec<Result<()>>> {
    let Some((first, _)) = parts.first() else {
        return Ok(Vec::new());
    };
    let mut request = bucket.request(Method::POST, bucket.address.batch_url(), first);
    let mut batch = Batch::new();
    for (at, part) in &parts {
        // The line break before a boundary is the boundary's, so the head needs one more.
        batch.push(part, "\r\n");
        request = request.also_at(at);
    }
    let sent = async {
        let reply = bucket.send(&batch.attach(request)).await?;
        reply.batch_outcomes(parts.len()).await
    };
    let outcomes = sent.await.map_err(declined_batch)?;
    // The token is judged for each part, and only the refusal of a whole request renews it.
    let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match errors.find(|error| error.status() == Some(401)) {
        Some(error) => Err(error.clone().with_kind(ErrorKind::Unsupported)),
        None => Ok(outcomes),
    }
}

async fn unless_absent(bucket: &Bucket, at: &Location, error: Error) -> Result<()> {
    bucket.rule_out_missing(&error, at).await?;
    match error.kind() {
        ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    }
}

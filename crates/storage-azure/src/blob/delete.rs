//! Delete Blob, alone and in batches.

use std::sync::Arc;

use http::Method;
use reqsign_azure_storage::Credential;
use storage_cloud::{Batch, Cloud, wire};
use storage_core::{Condition, Error, ErrorKind, Location, Result, Version};

use super::{BlobStore, write};
use crate::auth::sas;
use crate::errors::unsupported;

pub(super) const MAX_BATCH: usize = 256;

pub(super) async fn one(
    store: &BlobStore,
    at: &Location,
    if_version: Option<&Version>,
) -> Result<()> {
    let condition = if_version
        .cloned()
        .map_or(Condition::None, Condition::IfVersion);
    let request = store
        .on_blob(Method::DELETE, at)?
        .etag_condition(&condition, wire::etag);
    match store.send(&request).await {
        Ok(reply) => write::acknowledged(reply, 202).await,
        Err(error) if if_version.is_none() => unless_absent(error),
        Err(error) => Err(error),
    }
}

pub(super) async fn many(store: &BlobStore, locations: &[Location]) -> Result<Vec<Result<()>>> {
    let mut results: Vec<_> = locations.iter().map(|at| store.url(at).map(drop)).collect();
    let valid = locations
        .iter()
        .zip(&results)
        .filter(|(_, checked)| checked.is_ok());
    let valid: Vec<_> = valid.map(|(at, _)| at).collect();
    let Some(&first) = valid.first() else {
        return Ok(results);
    };
    let credential = batch_credential(store, first).await?;
    let mut outcomes = send_batch(store, &valid, &credential).await?;
    // When the batch is refused and sent again with a new credential, its parts keep the old one.
    let is_refused = |error: &Error| error.kind() == ErrorKind::CredentialsInvalid;
    if outcomes
        .iter()
        .any(|outcome| outcome.as_ref().is_err_and(is_refused))
    {
        let renewed = batch_credential(store, first).await?;
        if !Arc::ptr_eq(&credential, &renewed) {
            outcomes = send_batch(store, &valid, &renewed).await?;
        }
    }
    for (result, outcome) in results.iter_mut().filter(|r| r.is_ok()).zip(outcomes) {
        *result = outcome.or_else(unless_absent);
    }
    Ok(results)
}

/// A directory that cannot be deleted is no object, so there is none to delete.
fn unless_absent(error: Error) -> Result<()> {
    let is_directory = matches!(
        error.code(),
        Some("DirectoryIsNotEmpty" | "DirectoryNotEmpty" | "OperationNotSupportedOnDirectory")
    );
    if is_directory || error.kind() == ErrorKind::NotFound {
        return Ok(());
    }
    Err(error)
}

async fn batch_credential(store: &BlobStore, at: &Location) -> Result<Arc<Credential>> {
    let credential = store.client.credential(at).await?;
    let credential = credential.ok_or_else(|| unsupported("a batch needs credentials"))?;
    match &*credential {
        Credential::SasToken { token, .. } if sas::is_below_container(token) => Err(unsupported(
            "a batch needs a signature for the whole container",
        )),
        _ => Ok(credential),
    }
}

async fn send_batch(
    store: &BlobStore,
    locations: &[&Location],
    credential: &Credential,
) -> Result<Vec<Result<()>>> {
    let mut request = store.on_container(Method::POST, locations[0], "batch");
    let mut batch = Batch::new();
    for at in locations {
        let mut head = Batch::delete(&store.url(at)?)?;
        store.client.cloud().sign(&mut head, credential).await?;
        batch.push(&head, "");
        request = request.also_at(at);
    }
    let sent = async {
        let reply = store.send(&batch.attach(request)).await?;
        reply.batch_outcomes(locations.len()).await
    };
    sent.await.map_err(declined)
}

/// A refusal of the batch as a whole need not be one of its deletes. The batch is authorized on
/// the container, which a caller with rights to a directory lacks, and OneLake has no such call.
fn declined(error: Error) -> Error {
    use ErrorKind::{NotFound, PermissionDenied, Unknown, Unsupported};
    match (error.status(), error.kind()) {
        (Some(400..500), NotFound | PermissionDenied | Unknown) => error.with_kind(Unsupported),
        _ => error,
    }
}

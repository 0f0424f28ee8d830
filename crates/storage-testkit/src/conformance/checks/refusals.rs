//! What a store does not claim is `Unsupported`, and is never done with the option ignored.
//!
//! Where the handle stands in for a capability (uploads, copies, renames, order), the ordinary
//! checks cover its absence.

use std::time::Duration;

use storage_io::{Condition, PresignMethod, Result, Version};

use super::prelude::*;

checks! {
    "refuses.write" [] unless Write => write;
    "refuses.create" [Write] unless CreateIfAbsent => create;
    "refuses.swap" [Write] unless CompareAndSwap => swap;
    "refuses.versions" [] unless Versions => versions;
    "refuses.attributes" [Write] unless Attributes => attributes;
    "refuses.tags" [Write] unless Tags => tags;
    "refuses.delete" [] unless Delete => delete;
    "refuses.conditional-delete" [Write, Delete] unless ConditionalDelete => conditional_delete;
    "refuses.list" [] unless List => list;
    "refuses.presign" [] unless Presign => presign;
}

fn unsupported<T>(result: Result<T>, what: &str) -> Step {
    refused(result, ErrorKind::Unsupported, what)
}

async fn version_or_any(p: &Probe<'_>, at: &Location) -> Step<Version> {
    let version = p.storage.stat(at).await?.version;
    Ok(version.unwrap_or_else(|| Version::new("1")))
}

async fn write(p: &Probe<'_>) -> Step {
    let (from, at) = (p.fixture().await?.join("three"), p.at("k"));
    unsupported(p.storage.write(&at, "x").await, "a write")?;
    unsupported(p.storage.writer(&at).await, "opening a writer")?;
    unsupported(p.storage.copy(&from, &at).await, "a copy")?;
    p.lacks(&at, "after refused writes").await
}

async fn conditional_write(p: &Probe<'_>, at: &Location, condition: Condition) -> Step {
    let write = p
        .storage
        .write(at, "new")
        .condition(condition.clone())
        .await;
    unsupported(write, "a conditional write")?;
    let writer = p.storage.writer(at).condition(condition).await;
    unsupported(writer, "opening a conditional writer")
}

async fn create(p: &Probe<'_>) -> Step {
    let (from, at) = (p.put("from", "x").await?, p.at("k"));
    conditional_write(p, &at, Condition::IfAbsent).await?;
    unsupported(
        p.storage.copy(&from, &at).if_absent().await,
        "a create-only copy",
    )?;
    unsupported(
        p.storage.rename(&from, &at).if_absent().await,
        "a create-only rename",
    )?;
    p.lacks(&at, "after refused creates").await
}

async fn swap(p: &Probe<'_>) -> Step {
    let at = p.put("k", "old").await?;
    let version = version_or_any(p, &at).await?;
    conditional_write(p, &at, Condition::IfVersion(version)).await?;
    p.holds(&at, b"old", "after refused swaps").await
}

async fn versions(p: &Probe<'_>) -> Step {
    let at = p.fixture().await?.join("three");
    let version = version_or_any(p, &at).await?;
    unsupported(
        p.storage.read(&at).if_version(version).await,
        "a pinned read",
    )
}

async fn attributes(p: &Probe<'_>) -> Step {
    let at = p.at("k");
    unsupported(
        p.storage.write(&at, "x").content_type("a/b").await,
        "a content type",
    )?;
    unsupported(
        p.storage.write(&at, "x").metadata("a", "b").await,
        "user metadata",
    )?;
    p.lacks(&at, "after refused attributes").await
}

async fn tags(p: &Probe<'_>) -> Step {
    let at = p.at("k");
    unsupported(p.storage.write(&at, "x").tag("a", "b").await, "a tag")?;
    p.lacks(&at, "after a refused tag").await
}

/// Aimed at the scratch folder only, in case the refusal fails.
async fn delete(p: &Probe<'_>) -> Step {
    let at = p.at("k");
    unsupported(p.storage.delete(&at).await, "a delete")?;
    unsupported(p.storage.delete_many([&at]).await, "a batch delete")?;
    let prefix = p.storage.delete_prefix(&p.dir).await;
    unsupported(prefix, "deleting a prefix")?;
    if p.has(Capability::Write) {
        let from = p.put("from", "x").await?;
        unsupported(p.storage.rename(&from, &at).await, "a rename")?;
        p.lacks(&at, "after a refused rename").await?;
    }
    Ok(())
}

async fn conditional_delete(p: &Probe<'_>) -> Step {
    let at = p.put("k", "x").await?;
    let version = version_or_any(p, &at).await?;
    unsupported(
        p.storage.delete(&at).if_version(version).await,
        "a conditional delete",
    )?;
    p.holds(&at, b"x", "after a refused delete").await
}

async fn list(p: &Probe<'_>) -> Step {
    unsupported(p.storage.list(&p.dir).await, "a listing")?;
    unsupported(
        p.storage.list(&p.dir).recursive().await,
        "a recursive listing",
    )
}

async fn presign(p: &Probe<'_>) -> Step {
    let url = p
        .storage
        .presign(p.at("k"), PresignMethod::Get, Duration::from_secs(60));
    unsupported(url.await, "presigning")
}

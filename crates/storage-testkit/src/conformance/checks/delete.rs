//! Deleting one object, many, and a prefix.

use storage_io::DeleteReport;

use super::prelude::*;

checks! {
    "delete.one" [Write, Delete] => one;
    "delete.absent" [Write, Delete] => absent;
    "delete.many" [Write, Delete] => many;
    "delete.prefix" [Write, Delete, List] => prefix;
    "delete.conditional" [Write, Delete, ConditionalDelete] => conditional;
}

async fn one(p: &Probe<'_>) -> Step {
    let (at, neighbour) = (p.put("k", "x").await?, p.put("k2", "y").await?);
    p.storage.delete(&at).await?;
    p.lacks(&at, "after a delete").await?;
    refused(
        p.storage.read(&at).await,
        ErrorKind::NotFound,
        "a read after a delete",
    )?;
    p.holds(&neighbour, b"y", "the neighbour of a deleted object")
        .await
}

async fn absent(p: &Probe<'_>) -> Step {
    let inside = p.put("d/k", "x").await?;
    for key in ["missing", "missing/deeper", "d"] {
        let what = format!("deleting `{key}`, which is no object,");
        works(p.storage.delete(p.at(key)).await, &what)?;
    }
    p.holds(&inside, b"x", "after deleting its folder's name")
        .await
}

async fn many(p: &Probe<'_>) -> Step {
    let kept = p.put("kept", "x").await?;
    let mut doomed = vec![p.at("missing")];
    for key in ["a", "b/c", "d&e", "f g+h", "%41"] {
        doomed.push(p.put(key, "x").await?);
    }
    let bad = p.at("not-an-object/");
    let batch: Vec<_> = doomed.iter().chain([&bad]).cloned().collect();
    let mut report = p
        .storage
        .delete_many(batch)
        .await
        .unwrap_or_else(DeleteReport::from);

    let own = report
        .failed
        .iter()
        .position(|error| error.location() == Some(&bad));
    let own = own.map_or(Ok(()), |n| Err(report.failed.remove(n)));
    refused(own, ErrorKind::InvalidLocation, "a folder in a batch")?;
    let deleted = works(report.into_result(), "the rest of the batch")?;
    ensure!(deleted == 6, "a batch of six reports {deleted}");
    for at in &doomed {
        p.lacks(at, &format!("after a batch with {at}")).await?;
    }
    p.holds(&kept, b"x", "an object outside the batch").await
}

async fn prefix(p: &Probe<'_>) -> Step {
    for key in ["t/x", "t/d/e/f", "t/d/g", "t2/x", "t-"] {
        p.put(key, "x").await?;
    }
    p.storage.delete_prefix(p.at("t")).await?;
    let left = p.keys_in(&p.dir).await?;
    ensure!(
        left == ["t-", "t2/x"],
        "deleting the prefix `t` left {left:?}"
    );
    let level = p.storage.list(&p.dir).await?;
    ensure!(
        level.len() == 2,
        "the folder `t` is still listed: {level:?}"
    );

    let again = works(
        p.storage.delete_prefix(p.at("t")).await,
        "deleting a missing prefix",
    )?;
    let deleted = again.deleted;
    ensure!(
        deleted == 0,
        "deleting a missing prefix reports {deleted} objects"
    );
    Ok(())
}

async fn conditional(p: &Probe<'_>) -> Step {
    let at = p.at("k");
    let stale = p.put_version(&at, "old").await?;
    let current = p.put_version(&at, "new").await?;
    let delete = |version| p.storage.delete(&at).if_version(version);
    let mismatch = ErrorKind::VersionMismatch;
    refused(delete(stale).await, mismatch, "a delete of a stale version")?;
    p.holds(&at, b"new", "after a refused delete").await?;
    works(
        delete(current.clone()).await,
        "a delete of the current version",
    )?;
    p.lacks(&at, "after a conditional delete").await?;
    refused(
        delete(current).await,
        mismatch,
        "a conditional delete of a missing key",
    )
}

//! Copies and renames, whether the store or the handle does the work.

use storage_io::{Condition, CopyRequest, PendingWrite, Settlement, WriteId, WriteRequest};

use super::metadata::{full_attributes, has_attributes, has_version};
use super::prelude::*;
use crate::conformance::probe::ELSEWHERE;

checks! {
    "copy.object" [Write] => object;
    "copy.missing" [Write] => missing;
    "copy.odd-keys" [Write] => odd_keys;
    "copy.multipart" [Write] => multipart;
    "copy.across-backends" [Write, Delete] => across_backends;
    "copy.if-absent" [Write, CreateIfAbsent] => if_absent;
    "copy.attributes" [Write, Attributes] => attributes;
    "copy.changed-source" [Write, Copy, Versions] => changed_source;
    "rename.object" [Write, Delete] => rename;
    "rename.missing" [Write, Delete] => rename_missing;
    "rename.onto-itself" [Write, Delete] => rename_onto_itself;
    "rename.if-absent" [Write, Delete, CreateIfAbsent] => rename_if_absent;
}

async fn object(p: &Probe<'_>) -> Step {
    let (from, to) = (p.put("from", "abc").await?, p.at("new/to"));
    let written = p.storage.copy(&from, &to).await?;
    ensure!(
        written.location == to && written.size == 3,
        "the copy reports {written:?}"
    );
    p.holds(&to, b"abc", "a copy").await?;
    if p.has(Capability::Versions) {
        has_version(p, &to, &version_of(written.version)?).await?;
    }
    p.holds(&from, b"abc", "the source of a copy").await?;

    p.put("from", "").await?;
    p.holds(&to, b"abc", "a copy whose source was then replaced")
        .await?;
    p.storage.copy(&from, &to).await?;
    p.holds(&to, b"", "a copy of an empty object over another")
        .await
}

async fn missing(p: &Probe<'_>) -> Step {
    let to = p.put("to", "old").await?;
    let copy = p.storage.copy(p.at("missing"), &to).await;
    refused(copy, ErrorKind::NotFound, "a copy of a missing object")?;
    p.holds(&to, b"old", "after a refused copy").await
}

async fn odd_keys(p: &Probe<'_>) -> Step {
    let (from, to) = (p.put("ä %41+#?b", "abc").await?, p.at("ö %42+#?c"));
    p.storage.copy(&from, &to).await?;
    p.holds(&to, b"abc", "a copy between odd keys").await
}

async fn multipart(p: &Probe<'_>) -> Step {
    let data = pattern(1, TWO_PARTS);
    p.room_for(data.len())?;
    let (from, to) = (p.put("from", data.clone()).await?, p.at("to"));
    p.storage.copy(&from, &to).await?;
    p.holds(&to, &data, "a copy of a large object").await
}

async fn across_backends(p: &Probe<'_>) -> Step {
    let (from, back) = (p.put("from", "abc").await?, p.at("back"));
    let far = p.folder.join(ELSEWHERE).join("k");
    p.storage.copy(&from, &far).await?;
    p.holds(&far, b"abc", "a copy to another backend").await?;
    let atomic = p.storage.rename(&far, &back).await?.atomic;
    // A disk is one store, whatever the scopes.
    let is_disk = far.scheme() == "file";
    ensure!(
        is_disk || !atomic,
        "a rename between backends says that it was atomic"
    );
    p.holds(&back, b"abc", "after a rename from another backend")
        .await?;
    p.lacks(&far, "the source of a rename").await
}

async fn if_absent(p: &Probe<'_>) -> Step {
    let (first, second, to) = (p.put("1", "1").await?, p.put("2", "2").await?, p.at("to"));
    works(
        p.storage.copy(&first, &to).if_absent().await,
        "a copy to a new key",
    )?;
    let again = p.storage.copy(&second, &to).if_absent().await;
    refused(
        again,
        ErrorKind::AlreadyExists,
        "a create-only copy to an existing key",
    )?;
    p.holds(&to, b"1", "after a refused copy").await
}

async fn attributes(p: &Probe<'_>) -> Step {
    let (from, to, id) = (p.at("from"), p.at("to"), WriteId::random());
    p.storage
        .write(&from, "abc")
        .attributes(full_attributes())
        .id(id)
        .await?;
    p.storage.copy(&from, &to).await?;
    has_attributes(p, &to, &full_attributes()).await?;
    let found = p
        .storage
        .settle(&PendingWrite::new(to, id, Condition::None))
        .await?;
    ensure!(
        !matches!(found, Settlement::Landed(_)),
        "a copy carries the mark of its source"
    );
    Ok(())
}

/// The handle takes the size and attributes from one version, so no other may be copied.
async fn changed_source(p: &Probe<'_>) -> Step {
    let (from, to) = (p.put("from", "old").await?, p.at("to"));
    let request = CopyRequest::new(p.storage.stat(&from).await?, WriteRequest::default());
    p.put("from", "new").await?;
    p.spy.note(&to);
    match patiently(|| p.backend.copy(&from, &to, &request)).await {
        Ok(_) => {
            p.holds(&to, b"old", "a copy of a source that had changed")
                .await
        }
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
        failed => refused(
            failed,
            ErrorKind::NotFound,
            "a copy of a source that had changed",
        ),
    }
}

async fn rename(p: &Probe<'_>) -> Step {
    let to = p.at("new/to");
    for data in ["to a new key", "over an object"] {
        let from = p.at("from");
        let mut write = p.storage.write(&from, data);
        if p.has(Capability::Attributes) {
            write = write.attributes(full_attributes());
        }
        write.await?;
        let atomic = p.storage.rename(&from, &to).await?.atomic;
        let claimed = p.has(Capability::AtomicRename);
        ensure!(
            atomic == claimed,
            "atomic renames are claimed: {claimed}; this was one: {atomic}"
        );
        p.holds(&to, data.as_bytes(), "after a rename").await?;
        p.lacks(&from, "the source of a rename").await?;
    }
    if p.has(Capability::Attributes) {
        has_attributes(p, &to, &full_attributes()).await?;
    }
    Ok(())
}

async fn rename_missing(p: &Probe<'_>) -> Step {
    let (to, inside) = (p.put("to", "old").await?, p.put("folder/k", "x").await?);
    for from in ["missing", "folder"] {
        let rename = p.storage.rename(p.at(from), p.at("new")).await;
        refused(
            rename,
            ErrorKind::NotFound,
            &format!("a rename of `{from}`, which is no object,"),
        )?;
    }
    let rename = p.storage.rename(p.at("missing"), &to).await;
    refused(rename, ErrorKind::NotFound, "a rename of a missing object")?;
    p.holds(&to, b"old", "after a refused rename").await?;
    p.holds(&inside, b"x", "after a refused rename of its folder")
        .await
}

/// It may be refused or do nothing, but a copy and then a delete would lose the object.
async fn rename_onto_itself(p: &Probe<'_>) -> Step {
    let at = p.put("k", "abc").await?;
    drop(p.storage.rename(&at, &at).await);
    p.holds(&at, b"abc", "after a rename onto itself").await
}

async fn rename_if_absent(p: &Probe<'_>) -> Step {
    let (first, second, to) = (p.put("1", "1").await?, p.put("2", "2").await?, p.at("to"));
    works(
        p.storage.rename(&first, &to).if_absent().await,
        "a rename to a new key",
    )?;
    let again = p.storage.rename(&second, &to).if_absent().await;
    refused(
        again,
        ErrorKind::AlreadyExists,
        "a create-only rename to an existing key",
    )?;
    p.holds(&to, b"1", "after a refused rename").await?;
    p.holds(&second, b"2", "the source of a refused rename")
        .await
}

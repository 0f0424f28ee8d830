//! `rm`.

use futures::TryStreamExt;
use serde_json::json;
use storage_bundle::{
    DeleteReport, Effect, Error, ErrorKind, Location, Operation, Storage, Version,
};

use super::Outcome;
use crate::args::Rm;
use crate::failure::{Failure, Tally};
use crate::locate::{is_local_folder, locate};
use crate::output::Output;
use crate::watch::Watch;
use crate::{progress, settings};

pub(super) async fn rm(storage: &Storage, rm: Rm, output: &Output) -> Outcome {
    let at = locate(&rm.url)?;
    let watch = Watch::new(progress::deletions(output))?;
    let storage = settings::for_transfer(storage, &at, Some(&watch))?;
    let work = async {
        match rm.recursive {
            true => remove_folder(&storage, &at, &rm).await,
            false => Ok((remove_object(&storage, &at, &rm).await?, Vec::new())),
        }
    };
    let (deleted, errors) = watch.run(("delete", &at), work).await?;

    let mut failures = Tally::default();
    for error in errors {
        failures.add(error, output);
    }
    let row = json!({"deleted": deleted, "failed": failures.count()});
    output.outcome(&row, format_args!("deleted {}", super::objects(deleted)));
    failures.into_result()
}

/// Deleting what is absent succeeds, so this looks first, to give a true count and to catch a
/// missing `-r`.
async fn remove_object(storage: &Storage, at: &Location, rm: &Rm) -> Outcome<u64> {
    let is_folder = || wrong_sort(at, "this is a folder", "add -r to delete all that is in it");
    if at.is_prefix() || is_local_folder(at) && !at.to_path()?.is_symlink() {
        return Err(is_folder());
    }
    if let Some(version) = &rm.if_version {
        let version = Version::new(version.trim());
        storage.delete(at).if_version(version).await?;
        return Ok(1);
    }
    let existed = match storage.exists(at).await {
        Ok(existed) => existed,
        // Keys may allow deleting but not reading.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => true,
        Err(error) => return Err(error.during(Operation::Delete).into()),
    };
    if !existed && at.to_path().is_err() && matches!(storage.list(at).try_next().await, Ok(Some(_)))
    {
        return Err(is_folder());
    }
    storage.delete(at).await?;
    Ok(existed.into())
}

async fn remove_folder(storage: &Storage, at: &Location, rm: &Rm) -> Outcome<(u64, Vec<Error>)> {
    if at.key().is_empty() && !rm.allow_root {
        return Err(wrong_sort(
            at,
            "this is a whole store",
            "add --allow-root to empty it",
        ));
    }
    // A slip here would empty a home directory.
    if matches!(
        rm.url.trim_end_matches('/').rsplit('/').next(),
        Some("." | "..")
    ) && at.to_path().is_ok()
    {
        return Err(wrong_sort(
            at,
            "`.` and `..` are not deleted",
            "give the folder's name",
        ));
    }
    let mut delete = storage.delete_prefix(at);
    if rm.allow_root {
        delete = delete.allow_root();
    }
    let report = match delete.await {
        // The folder itself was refused, so there is nothing to count.
        Err(e) if e.effect() == Effect::NotApplied && e.location() == Some(at) => {
            return Err(e.into());
        }
        outcome => outcome.unwrap_or_else(DeleteReport::from),
    };
    let found_nothing = report.deleted == 0 && report.failed.is_empty();
    if found_nothing && !at.is_prefix() && matches!(storage.exists(at).await, Ok(true)) {
        return Err(wrong_sort(
            at,
            "this is an object, not a folder",
            "leave out -r",
        ));
    }
    Ok((report.deleted, report.failed))
}

fn wrong_sort(at: &Location, why: &str, advice: &str) -> Failure {
    let error = Error::new(ErrorKind::InvalidLocation, why);
    Failure::from(error.during(Operation::Delete).at(at)).advising(advice)
}

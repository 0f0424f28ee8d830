//! `rm`.

use futures::{StreamExt, stream};
use storage_bundle::sync::{Event, Filter};
use storage_bundle::{
    DeleteReport, Effect, Error, ErrorKind, Location, Operation, Result, Storage, Version,
};

use super::Outcome;
use super::job::{Jobs, Verb};
use crate::args::Rm;
use crate::failure::Failure;
use crate::hints;
use crate::locate::{is_folder, is_local_folder, locate};
use crate::output::Output;

/// How many of the objects that are named go at once.
const AT_ONCE: usize = 32;

pub(super) async fn rm(storage: &Storage, rm: Rm, output: &Output) -> Outcome {
    if !rm.recursive && !rm.selection.globs.is_empty() {
        return Err(Failure::usage("--include and --exclude need -r"));
    } else if rm.if_version.is_some() && rm.urls.len() > 1 {
        return Err(Failure::usage("--if-version is about one object"));
    }
    let all = rm.urls.iter().map(|url| locate(url));
    let all = all.collect::<Result<Vec<_>>>()?;
    let jobs = Jobs::new(storage, Verb::Delete, &rm.selection, &all, &all[0], output)?;
    let go_on = |jobs: &mut Jobs, outcome: Outcome| match all.len() {
        1 => outcome,
        _ => outcome.or_else(|failure| jobs.fail(failure)),
    };
    let work = async |jobs: &mut Jobs| {
        if rm.recursive {
            for (url, at) in rm.urls.iter().zip(&all) {
                let outcome = remove_folder(jobs, url, at, &rm).await;
                go_on(jobs, outcome)?;
            }
            return Ok(());
        }
        let storage = jobs.storage.clone();
        let removals = stream::iter(&all).map(|at| remove_object(&storage, at, &rm));
        let mut removals = removals.buffered(AT_ONCE);
        while let Some(outcome) = removals.next().await {
            let outcome = outcome.map(|deleted| deleted.iter().for_each(|event| jobs.note(event)));
            go_on(jobs, outcome)?;
        }
        Ok(())
    };
    jobs.run(&all[0], work).await
}

/// Deleting what is absent succeeds, so this looks first, to give a true count and to catch a
/// missing `-r` or a wildcard.
async fn remove_object(storage: &Storage, at: &Location, rm: &Rm) -> Outcome<Option<Event>> {
    let folder = || refusal(at, "this is a folder", "add -r to delete all that is in it");
    if at.is_prefix() || is_local_folder(at) && !at.to_path()?.is_symlink() {
        return Err(folder());
    }
    let deleted = Some(Event::Deleted(at.clone()));
    if let Some(version) = &rm.if_version {
        let version = Version::new(version.trim());
        storage.delete(at).if_version(version).await?;
        return Ok(deleted);
    }
    let existed = match storage.exists(at).await {
        Ok(existed) => existed,
        // Keys may allow deleting but not reading.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => true,
        Err(error) => return Err(error.during(Operation::Delete).into()),
    };
    if !existed {
        if at.to_path().is_err() && matches!(is_folder(storage, at).await, Ok(true)) {
            return Err(folder());
        }
        refuse_wildcard(at)?;
    }
    if !rm.selection.dry_run {
        storage.delete(at).await?;
    }
    Ok(deleted.filter(|_| existed))
}

async fn remove_folder(jobs: &mut Jobs<'_>, url: &str, at: &Location, rm: &Rm) -> Outcome {
    let (storage, globs) = (jobs.storage.clone(), &rm.selection.globs);
    let is_everything = |glob: &String| glob.trim_matches(['*', '/']).is_empty();
    if globs.include.is_empty() || globs.include.iter().any(is_everything) {
        if at.key().is_empty() && !rm.allow_root {
            return Err(refusal(
                at,
                "this is a whole store",
                "add --allow-root to empty it",
            ));
        }
        // A slip here would empty a home directory.
        let last = url.trim_end_matches('/').rsplit('/').next();
        if matches!(last, Some("." | "..")) && at.to_path().is_ok() {
            return Err(refusal(
                at,
                "`.` and `..` are not deleted",
                "give the folder's name",
            ));
        }
    }
    let before = jobs.report;
    if globs.is_empty() && !rm.selection.dry_run {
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
        jobs.report.deleted += report.deleted;
        for error in report.failed {
            jobs.fail(error.into())?;
        }
    } else {
        let job = storage.delete_matching(at, Filter::default());
        jobs.follow(if rm.allow_root { job.allow_root() } else { job })
            .await??;
    }
    if jobs.report != before {
        Ok(())
    } else if !at.is_prefix() && matches!(storage.exists(at).await, Ok(true)) {
        Err(refusal(
            at,
            "this is an object, not a folder",
            "leave out -r",
        ))
    } else if !globs.is_empty()
        && is_folder(&storage, &at.with_key(at.key().trim_end_matches('/'))).await?
    {
        tracing::warn!("no object in {at} passes the filter");
        Ok(())
    } else {
        refuse_wildcard(at)
    }
}

/// For a location at which nothing was deleted. Brackets are common enough in names for a script to
/// delete such a one twice.
fn refuse_wildcard(at: &Location) -> Outcome {
    if !at.key().contains(['*', '?']) {
        hints::warn_of_nothing("no object to delete is at", "rm -r", at);
        return Ok(());
    }
    let error = Error::new(ErrorKind::NotFound, "nothing has this very name");
    let failure = Failure::from(error.during(Operation::Delete).at(at));
    Err(hints::for_wildcard(failure, "rm -r", at))
}

fn refusal(at: &Location, why: &str, advice: &str) -> Failure {
    let error = Error::new(ErrorKind::InvalidLocation, why);
    Failure::from(error.during(Operation::Delete).at(at)).advising(advice)
}

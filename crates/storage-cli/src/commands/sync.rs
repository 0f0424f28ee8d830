//! `sync`.

use std::path::PathBuf;

use storage_bundle::{Error, ErrorKind, Location, Storage};

use super::Outcome;
use super::job::{Jobs, Verb};
use crate::args::SyncArgs;
use crate::failure::Failure;
use crate::hints;
use crate::locate::{is_local_folder, locate};
use crate::output::Output;

pub(super) async fn sync(storage: &Storage, args: SyncArgs, output: &Output) -> Outcome {
    if args.from == "-" || args.to == "-" {
        return Err(Failure::usage(
            "`sync` takes folders; for one named `-`, type `./-`",
        ));
    }
    let (from, to) = (locate(&args.from)?, locate(&args.to)?);
    let jobs = Jobs::new(
        storage,
        Verb::Sync,
        &args.transfers.selection,
        &[from.clone(), to.clone()],
        &to,
        output,
    )?;
    let work = async |jobs: &mut Jobs| {
        let mut job = jobs
            .storage
            .sync(&from, &to)
            .concurrency(args.transfers.jobs.into());
        if args.delete {
            job = job.delete();
        }
        if let Some(cache) = cache_directory() {
            job = job.record_in(cache.join("storage").join("sync"));
        }
        match jobs.follow(job).await? {
            Ok(()) => Ok(()),
            Err(error) => Err(explain(&jobs.storage, &from, error).await),
        }
    };
    jobs.run(&to, work).await
}

fn cache_directory() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let named = named.filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

async fn explain(storage: &Storage, from: &Location, error: Error) -> Failure {
    let (kind, failure) = (error.kind(), Failure::from(error));
    if kind != ErrorKind::NotFound {
        failure
    } else if is_local_folder(from) {
        failure.advising("if the destination is to be emptied, use `storage rm -r`")
    } else if matches!(storage.exists(from).await, Ok(true)) {
        failure.advising("this is an object, and `sync` takes folders; use `storage cp`")
    } else {
        hints::for_wildcard(failure, "sync", from)
    }
}

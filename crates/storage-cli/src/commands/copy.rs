//! `cp`.

use std::panic::resume_unwind;

use futures::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::json;
use storage_bundle::{
    Condition, Error, ErrorKind, Location, Operation, Result, Storage, Written, keys,
};
use tokio::task::JoinSet;

use super::copy_queue::CopyQueue;
use super::{Outcome, cat, put};
use crate::args::Cp;
use crate::failure::{Failure, Tally};
use crate::locate::{is_local_folder, is_within, locate, place_inside};
use crate::output::Output;
use crate::watch::Watch;
use crate::{progress, settings};

pub(super) async fn cp(storage: &Storage, cp: Cp, output: &Output) -> Outcome {
    if cp.from == "-" || cp.to == "-" {
        return piped(storage, cp, output).await;
    }
    let (from, to) = (locate(&cp.from)?, locate(&cp.to)?);
    let bar = progress::sized(output, 0);
    let watch = Watch::new(bar.clone())?;
    let mut job = Job {
        storage: settings::for_transfer(storage, &to, Some(&watch))?,
        cp,
        bar,
        output,
        copied: 0,
        bytes: 0,
        failures: Tally::default(),
    };
    watch.run(("copy", &to), job.run(&from, &to)).await?;

    let (copied, bytes) = (job.copied, job.bytes);
    let row = json!({"copied": copied, "bytes": bytes, "failed": job.failures.count()});
    let text = format!("copied {}, {}", super::objects(copied), HumanBytes(bytes));
    output.outcome(&row, text);
    job.failures.into_result()
}

/// `-` is standard input or output.
async fn piped(storage: &Storage, cp: Cp, output: &Output) -> Outcome {
    if cp.recursive || cp.from == cp.to {
        return Err(Failure::usage(
            "`-` is one object's bytes; for a file of that name, type `./-`",
        ));
    }
    if cp.to == "-" {
        return cat::cat(storage, &cp.from, None, output).await;
    }
    let condition = if cp.if_absent {
        Condition::IfAbsent
    } else {
        Condition::None
    };
    put::put(storage, &cp.to, condition, None, output).await
}

struct Job<'a> {
    storage: Storage,
    cp: Cp,
    bar: ProgressBar,
    output: &'a Output,
    copied: u64,
    bytes: u64,
    failures: Tally,
}

impl Job<'_> {
    async fn run(&mut self, from: &Location, to: &Location) -> Outcome {
        let is_folder = from.is_prefix() || is_local_folder(from);
        if !self.cp.recursive {
            return match is_folder {
                true => Err(refusal(from, "this is a folder").advising("add -r to copy it")),
                false => self.copy_object(from, to).await,
            };
        }
        if is_within(&self.storage, to, from)? {
            return Err(refusal(to, "a folder cannot be copied into itself"));
        }
        self.copy_folder(from, to).await?;
        if self.copied > 0 || self.failures.count() > 0 || is_local_folder(from) {
            Ok(())
        } else if from.is_prefix() {
            let error = Error::new(ErrorKind::NotFound, "nothing is in this folder");
            Err(error.during(Operation::Copy).at(from).into())
        } else {
            self.copy_object(from, to).await
        }
    }

    async fn copy_object(&mut self, from: &Location, to: &Location) -> Outcome {
        let to = match to.is_prefix() || is_local_folder(to) {
            true => place_inside(to, from.key().rsplit('/').next().unwrap_or_default())?,
            false => to.clone(),
        };
        if !self.bar.is_hidden() {
            self.bar.set_length(self.storage.stat(from).await?.size);
        }
        let written = self.copy(from, &to).await?;
        self.note(&written);
        Ok(())
    }

    async fn copy_folder(&mut self, from: &Location, to: &Location) -> Outcome {
        let budget = self
            .storage
            .properties(to)?
            .size(&keys::MAX_BYTES_IN_FLIGHT)?;
        let mut queue = CopyQueue::new(self.cp.jobs.into(), budget.unwrap_or(u64::MAX));
        let may_land_in_source = is_within(&self.storage, from, to)?;
        let is_download = to.to_path().is_ok() && from.to_path().is_err();
        let mut listing = self.storage.list(from).recursive();
        let mut is_listing = true;
        let mut running = JoinSet::new();
        loop {
            while let Some((size, source)) = queue.start() {
                let name = source.key_within(from.key()).unwrap_or_default();
                let copy = place_inside(to, name).and_then(|target| {
                    if may_land_in_source && is_within(&self.storage, &target, from)? {
                        let why =
                            "this is inside the folder being copied, and may not be copied yet";
                        return Err(Error::new(ErrorKind::InvalidLocation, why).at(&target));
                    }
                    Ok(self.copy(&source, &target))
                });
                let may_be_marker = size == 0 && is_download;
                let storage = self.storage.clone();
                running.spawn(async move {
                    let result = match copy {
                        Ok(_) if may_be_marker && is_also_a_folder(&storage, &source).await => {
                            Ok(None)
                        }
                        Ok(copy) => copy.await.map(Some),
                        Err(error) => Err(error.during(Operation::Copy)),
                    };
                    (size, result)
                });
            }
            tokio::select! {
                Some(ended) = running.join_next() => {
                    let (size, result) = ended.unwrap_or_else(|panic| resume_unwind(panic.into_panic()));
                    queue.end(size);
                    match result {
                        Ok(Some(written)) => self.note(&written),
                        Ok(None) => {}
                        Err(error) => {
                            if fails_every_object(error.kind()) {
                                is_listing = false;
                                queue.clear();
                            }
                            self.failures.add(error, self.output);
                        }
                    }
                }
                listed = listing.try_next(), if is_listing && !queue.is_full() => match listed {
                    Ok(Some(entry)) => {
                        let size = entry.metadata.map_or(0, |metadata| metadata.size);
                        self.bar.inc_length(size);
                        queue.push(size, entry.location);
                    }
                    Ok(None) => is_listing = false,
                    Err(error) => self.failures.add(error, self.output),
                },
                else => return Ok(()),
            }
        }
    }

    fn copy(
        &self,
        from: &Location,
        to: &Location,
    ) -> impl Future<Output = Result<Written>> + use<> {
        let copy = self.storage.copy(from.clone(), to.clone());
        match self.cp.if_absent {
            true => copy.if_absent().into_future(),
            false => copy.into_future(),
        }
    }

    fn note(&mut self, written: &Written) {
        self.copied += 1;
        self.bytes += written.size;
        if !self.bar.is_hidden() {
            self.bar.set_message(super::objects(self.copied));
        }
    }
}

/// Some tools mark a folder with an empty object of its name, which a disk has no room for.
async fn is_also_a_folder(storage: &Storage, at: &Location) -> bool {
    let mut inside = storage.list(at.to_prefix());
    matches!(inside.try_next().await, Ok(Some(_)))
}

fn fails_every_object(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        BucketNotFound
            | CredentialsMissing
            | CredentialsExpired
            | CredentialsInvalid
            | ClockSkew
            | WrongRegion
    )
}

fn refusal(at: &Location, why: &str) -> Failure {
    let error = Error::new(ErrorKind::InvalidLocation, why);
    error.during(Operation::Copy).at(at).into()
}

//! `cp` and `mv`.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use storage_bundle::sync::{Copying, Job, content_type, place_inside};
use storage_bundle::{
    Capability, Condition, Error, ErrorKind, Location, Operation, Printable, Result, Storage,
};

use super::job::{Jobs, Verb};
use super::{Outcome, cat, put};
use crate::args::Cp;
use crate::failure::Failure;
use crate::hints;
use crate::locate::{is_folder, is_local_folder, locate};
use crate::output::Output;

pub(super) async fn cp(storage: &Storage, verb: Verb, cp: Cp, output: &Output) -> Outcome {
    if cp.to == "-" || cp.from.iter().any(|from| from == "-") {
        return piped(storage, verb, cp, output).await;
    }
    let sources = cp.from.iter().map(|from| locate(from));
    let (sources, to) = (sources.collect::<Result<Vec<_>>>()?, locate(&cp.to)?);
    let jobs = Jobs::new(
        storage,
        verb,
        &cp.transfers.selection,
        &sources,
        &to,
        output,
    )?;
    let copier = Copier { verb, cp };
    let work = async |jobs: &mut Jobs| match &sources[..] {
        [from] => copier.one(jobs, from, &to).await,
        several => copier.several(jobs, several, &to).await,
    };
    jobs.run(&to, work).await
}

/// `-` is standard input or output.
async fn piped(storage: &Storage, verb: Verb, cp: Cp, output: &Output) -> Outcome {
    let selection = &cp.transfers.selection;
    let is_plain =
        verb == Verb::Copy && !cp.recursive && !selection.dry_run && selection.globs.is_empty();
    let reads_input = cp.from.iter().any(|from| from == "-");
    if !is_plain || reads_input && (cp.to == "-" || cp.from.len() > 1) {
        return Err(Failure::usage(
            "`-` is one object's bytes, in a plain `cp`; for a file of that name, type `./-`",
        ));
    }
    if !reads_input {
        for from in &cp.from {
            cat::cat(storage, from, None, output).await?;
        }
        return Ok(());
    }
    let to = locate(&cp.to)?;
    if takes_names(storage, &to).await? {
        return Err(refusal(&to, "this is a folder").advising("add a name for the object"));
    }
    let keeps_type =
        to.to_path().is_err() && storage.capabilities(&to)?.has(Capability::Attributes);
    let content_type = content_type(to.key()).filter(|_| keeps_type);
    let condition = if cp.if_absent {
        Condition::IfAbsent
    } else {
        Condition::None
    };
    put::put(
        storage,
        &cp.to,
        condition,
        content_type.map(str::to_owned),
        output,
    )
    .await
}

struct Copier {
    verb: Verb,
    cp: Cp,
}

impl Copier {
    async fn one(&self, jobs: &mut Jobs<'_>, from: &Location, to: &Location) -> Outcome {
        if self.try_as_folder(jobs, from, to).await? {
            return Ok(());
        }
        let mut to = to.clone();
        if takes_names(&jobs.storage, &to).await? {
            refuse_object(&jobs.storage, &to).await?;
            to = place_inside(&to, name(from))?;
            refuse_folder(&jobs.storage, &to).await?;
        }
        jobs.is_single = true;
        if self.verb == Verb::Copy
            && !jobs.bar.is_hidden()
            && let Ok(object) = jobs.storage.stat(from).await
        {
            jobs.bar.set_length(object.size);
        }
        match self.objects(jobs, vec![(from.clone(), to)]).await? {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(self.explain(jobs, from, error).await)
            }
            Ok(()) if self.cp.recursive && from.to_path().is_err() => {
                tracing::warn!(
                    "{} is one object, and the store lists no folder of that name",
                    Printable(from)
                );
                Ok(())
            }
            ended => Ok(ended?),
        }
    }

    /// Each keeps its name in `to`, and one's failure does not stop the rest.
    async fn several(&self, jobs: &mut Jobs<'_>, sources: &[Location], to: &Location) -> Outcome {
        let mut names = HashSet::new();
        if let Some(from) = sources.iter().find(|from| !names.insert(name(from))) {
            return Err(refusal(
                from,
                "another source has this name, and one would replace the other",
            ));
        }
        refuse_object(&jobs.storage, to).await?;
        let mut pairs = Vec::new();
        jobs.more_follow = true;
        for from in sources {
            let sort = async {
                let to = place_inside(to, name(from))?;
                if !self.try_as_folder(jobs, from, &to).await? {
                    pairs.push((from.clone(), to));
                }
                Ok(())
            };
            sort.await.or_else(|failure| jobs.fail(failure))?;
        }
        jobs.more_follow = false;
        let places = stream::iter(&pairs).map(|(_, to)| refuse_folder(&jobs.storage, to));
        places
            .buffered(self.cp.transfers.jobs.into())
            .try_collect::<()>()
            .await?;
        let ended = self.objects(jobs, pairs).await?;
        ended.or_else(|error| jobs.fail(error.into()))
    }

    /// Gives `false`, with nothing done, if `from` can only be an object.
    async fn try_as_folder(
        &self,
        jobs: &mut Jobs<'_>,
        from: &Location,
        to: &Location,
    ) -> Outcome<bool> {
        let is_folder = from.is_prefix() || is_local_folder(from);
        if is_folder && !self.cp.recursive {
            return Err(
                refusal(from, "this is a folder").advising("add -r to take all that is in it")
            );
        } else if !is_folder && (!self.cp.recursive || from.to_path().is_ok()) {
            return Ok(false);
        }
        let job = match self.verb {
            Verb::Move => jobs.storage.rename_prefix(from, to),
            _ => jobs.storage.copy_prefix(from, to),
        };
        match self.follow(jobs, job).await? {
            Err(error) if error.kind() == ErrorKind::NotFound && !is_folder => Ok(false),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(self.explain(jobs, from, error).await)
            }
            ended => Ok(ended.map(|()| true)?),
        }
    }

    async fn objects(
        &self,
        jobs: &mut Jobs<'_>,
        pairs: Vec<(Location, Location)>,
    ) -> Outcome<Result<()>> {
        let job = match self.verb {
            Verb::Move => jobs.storage.rename_many(pairs),
            _ => jobs.storage.copy_many(pairs),
        };
        self.follow(jobs, job).await
    }

    async fn follow(&self, jobs: &mut Jobs<'_>, job: Job<Copying>) -> Outcome<Result<()>> {
        let job = job.concurrency(self.cp.transfers.jobs.into());
        jobs.follow(if self.cp.if_absent {
            job.if_absent()
        } else {
            job
        })
        .await
    }

    /// Adds to the `error` of a source that was not found.
    async fn explain(&self, jobs: &Jobs<'_>, from: &Location, error: Error) -> Failure {
        let failure = Failure::from(error);
        if !self.cp.recursive && matches!(is_folder(&jobs.storage, from).await, Ok(true)) {
            return failure.advising("this is a folder; add -r to take all that is in it");
        }
        let verb = if self.verb == Verb::Move {
            "mv -r"
        } else {
            "cp -r"
        };
        hints::for_wildcard(failure, verb, from)
    }
}

/// Whether an object goes inside `to`. An object of a folder's name would hide the folder on some
/// stores, so one is only ever replaced, and not if it is the folder's empty marker.
async fn takes_names(storage: &Storage, to: &Location) -> Result<bool> {
    let is_object = async || storage.stat(to).await.is_ok_and(|object| object.size > 0);
    Ok(is_folder(storage, to).await? && (to.is_prefix() || !is_object().await))
}

/// For the place of an object. A disk refuses by itself.
async fn refuse_folder(storage: &Storage, to: &Location) -> Outcome {
    match to.to_path().is_err() && takes_names(storage, to).await? {
        true => Err(refusal(
            to,
            "this is a folder, and an object of its name would hide it",
        )),
        false => Ok(()),
    }
}

/// For a folder that objects go into.
async fn refuse_object(storage: &Storage, to: &Location) -> Outcome {
    let twin = to.with_key(to.key().trim_end_matches('/'));
    match storage.stat(&twin).await.is_ok() && !is_folder(storage, &twin).await? {
        true => Err(refusal(&twin, "this is an object, and no folder")),
        false => Ok(()),
    }
}

fn name(at: &Location) -> &str {
    match at.key().trim_end_matches('/') {
        "" => at.authority(),
        key => key.rsplit('/').next().unwrap_or(key),
    }
}

fn refusal(at: &Location, why: &str) -> Failure {
    let error = Error::new(ErrorKind::InvalidLocation, why);
    error.during(Operation::Copy).at(at).into()
}

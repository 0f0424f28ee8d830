//! Copying or moving objects, many at once.

use std::pin::pin;
use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};
use storage_core::{Location, Metadata, Operation, Result};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Event;
use super::folders::{Folders, is_behind_a_link, is_local, remove_emptied};
use super::job::Options;
use super::queue::Queue;
use super::run::{Run, refusal};
use crate::Written;
use crate::copy::CopyOptions;
use crate::request::joined;

/// The content type that goes with the extension of `name`, if one does.
///
/// ```
/// assert_eq!(storage_io::sync::content_type("t/a.CSV"), Some("text/csv"));
/// ```
pub fn content_type(name: &str) -> Option<&'static str> {
    mime_guess::from_path(name).first_raw()
}

impl Run {
    /// Runs `work` for each task, which comes with its size, and tells what came of it.
    pub(super) async fn for_each<T, F>(
        &mut self,
        tasks: impl Stream<Item = Result<(u64, T)>>,
        work: impl Fn(T) -> F,
    ) where
        F: Future<Output = Result<Event>> + Send + 'static,
    {
        let budget = self.options.storage.router.resources.memory.total;
        let mut queue = Queue::new(self.options.concurrency, budget);
        let (mut tasks, mut has_more, mut running) = (pin!(tasks), true, JoinSet::new());
        loop {
            while !self.is_hopeless
                && let Some((size, task)) = queue.start()
            {
                let work = work(task);
                running.spawn(async move { Ok((size, work.await)) }.in_current_span());
            }
            tokio::select! {
                Some(ended) = running.join_next() => {
                    let (size, result) = joined(ended).unwrap_or_else(|error| (0, Err(error)));
                    queue.end(size);
                    match result {
                        Ok(event) => self.tell(event).await,
                        Err(error) => self.fail(error).await,
                    }
                }
                task = tasks.next(), if has_more && !self.is_hopeless && !queue.is_full() => match task {
                    Some(Ok((size, task))) => queue.push(size, task),
                    Some(Err(error)) => self.fail(error).await,
                    None => has_more = false,
                },
                else => return,
            }
        }
    }
}

/// One object to copy or move.
pub(super) struct Transfer {
    pub(super) options: Arc<Options>,
    pub(super) from: Location,
    pub(super) to: Location,
    /// As it was listed.
    pub(super) size: u64,
}

impl Transfer {
    pub(super) fn within(options: &Arc<Options>, folders: &Folders, name: &str, size: u64) -> Self {
        Self {
            options: options.clone(),
            from: folders.from.join(name),
            to: folders.to.join(name),
            size,
        }
    }

    /// Like [`run`](Self::run), for the object `name` of a folder.
    pub(super) async fn run_within(&self, folders: &Folders, name: &str) -> Result<Outcome> {
        folders.check_place(&self.options.storage, name)?;
        if self.is_move() && is_behind_a_link(&folders.from, name) {
            let why = "it lies behind a symbolic link, outside the folder being moved";
            return Err(refusal(&self.from, why));
        }
        if self.is_folder_marker().await {
            return Ok(Outcome::Skipped);
        }
        let outcome = self.run().await?;
        if self.is_move() && !self.options.is_dry_run {
            remove_emptied(&folders.from, name);
        }
        Ok(outcome)
    }

    pub(super) async fn run(&self) -> Result<Outcome> {
        let (storage, from, to) = (&self.options.storage, &self.from, &self.to);
        let is_upload = is_local(from) && !is_local(to);
        let guess = || content_type(to.key()).or_else(|| content_type(from.key()));
        let options = CopyOptions {
            condition: self.options.condition.clone(),
            content_type: is_upload.then(guess).flatten(),
        };
        if self.options.is_dry_run {
            self.options.object(to)?;
        } else if self.is_move() {
            storage.rename(from, to).with(options).await?;
        } else {
            return Ok(Outcome::Copied(Box::new(
                storage.copy(from, to).with(options).await?,
            )));
        }
        Ok(Outcome::Done)
    }

    pub(super) fn event(self, outcome: &Outcome) -> Event {
        let Self { from, to, size, .. } = self;
        let bytes = match outcome {
            Outcome::Skipped => {
                return Event::Unchanged {
                    objects: 1,
                    bytes: size,
                };
            }
            Outcome::Copied(copied) => copied.0.size,
            Outcome::Done => size,
        };
        Event::Copied { from, to, bytes }
    }

    fn is_move(&self) -> bool {
        self.options.operation == Operation::Rename
    }

    /// Some tools mark a folder with an empty object of its name, which a disk has no room for.
    async fn is_folder_marker(&self) -> bool {
        let mut inside = self.options.storage.list(&self.from);
        self.size == 0
            && is_local(&self.to)
            && !is_local(&self.from)
            && matches!(inside.try_next().await, Ok(Some(_)))
    }
}

pub(super) enum Outcome {
    Skipped,
    /// With the source as it was read.
    Copied(Box<(Written, Metadata)>),
    /// It was moved, or this is a dry run.
    Done,
}

//! A job's options, and the two ways to run it.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use storage_core::{Condition, Effect, Error, Location, Operation, Result};
use tokio::sync::mpsc;

use super::run::Run;
use super::{Event, Filter, Report};
use crate::Storage;
use crate::request::label;

/// How far a job may run ahead of the reader of its events.
const UNREAD_EVENTS: usize = 256;

/// Work on many objects. Set its options, then await it or poll it as a stream.
///
/// As a stream, it gives an [`Event`] for each step. An `Err` is its last item, and means that it
/// was refused or could not go on. Awaited, it gives the [`Report`], or else the first failure.
/// Dropping it stops the work, and leaves each object whole.
///
/// ```
/// # use storage_io::*; use storage_mem as _;
/// use futures::TryStreamExt;
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let storage = Storage::new();
/// storage.write("mem://lake/t/a", "hello").await?;
/// let mut job = storage.sync("mem://lake/t", "mem://backup/t").dry_run();
/// while let Some(event) = job.try_next().await? {
///     match event {
///         sync::Event::Copied { to, .. } => println!("would write {to}"),
///         sync::Event::Failed(error) => eprintln!("{error}"),
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
#[must_use = "a job does nothing until it is polled or awaited"]
pub struct Job<Kind> {
    options: Options,
    work: Work,
    events: Option<BoxStream<'static, Result<Event>>>,
    kind: PhantomData<fn() -> Kind>,
}

/// The kind of a [`Job`] that copies or moves.
#[derive(Debug)]
pub enum Copying {}

/// The kind of a [`Job`] that syncs.
#[derive(Debug)]
pub enum Syncing {}

/// The kind of a [`Job`] that deletes.
#[derive(Debug)]
pub enum Deleting {}

pub(super) type Pairs = Result<Vec<(Location, Location)>>;

#[derive(Debug, Clone)]
pub(super) enum Work {
    Objects(Pairs),
    Folder(Result<Location>, Result<Location>),
    Sync(Result<Location>, Result<Location>),
    Delete(Result<Location>),
}

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) storage: Storage,
    pub(super) operation: Operation,
    pub(super) filter: Filter,
    pub(super) is_dry_run: bool,
    pub(super) concurrency: usize,
    pub(super) condition: Condition,
    pub(super) deletes: bool,
    pub(super) records: Option<PathBuf>,
    pub(super) allows_root: bool,
}

impl<Kind> Job<Kind> {
    pub(super) fn new(storage: &Storage, operation: Operation, work: Work) -> Self {
        let options = Options {
            storage: storage.clone(),
            operation,
            filter: Filter::default(),
            is_dry_run: false,
            concurrency: 64,
            condition: Condition::None,
            deletes: false,
            records: None,
            allows_root: false,
        };
        Self {
            options,
            work,
            events: None,
            kind: PhantomData,
        }
    }

    /// Leaves alone, in the source and the destination, what `filter` does not admit.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.options.filter = filter;
        self
    }

    /// Changes nothing, and tells what would be done.
    pub fn dry_run(mut self) -> Self {
        self.options.is_dry_run = true;
        self
    }

    /// How many objects to work on at once, in place of 64. Fewer large ones fit in memory.
    pub fn concurrency(mut self, objects: usize) -> Self {
        self.options.concurrency = objects.max(1);
        self
    }
}

impl Job<Copying> {
    /// Fails with `AlreadyExists` for each object that is at the destination.
    pub fn if_absent(mut self) -> Self {
        self.options.condition = Condition::IfAbsent;
        self
    }
}

impl Job<Syncing> {
    /// Also deletes what the source lacks, once it is listed whole and every copy has succeeded.
    /// Only a file where the source has a folder, or the reverse, goes before the copies.
    ///
    /// It spares what has appeared in the source meanwhile, what is a broken link there, and what
    /// lies behind a link in the destination.
    pub fn delete(mut self) -> Self {
        self.options.deletes = true;
        self
    }

    /// Keeps a file in `directory` of the objects that were found or made equal, so that the next
    /// sync of these folders need not read them. Losing it costs only time.
    pub fn record_in(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.records = Some(directory.into());
        self
    }
}

impl Job<Deleting> {
    /// Allows the folder to be a whole bucket, or `/`.
    pub fn allow_root(mut self) -> Self {
        self.options.allows_root = true;
        self
    }
}

fn start(options: Options, work: Work) -> BoxStream<'static, Result<Event>> {
    let (events, mut unread) = mpsc::channel(UNREAD_EVENTS);
    let running = async move {
        let (operation, mut run) = (options.operation, Run::new(options, events.clone()));
        let ended = async {
            match work {
                Work::Objects(pairs) => run.copy_objects(pairs?).await,
                Work::Folder(from, to) => run.copy_folder(from?, to?).await,
                Work::Sync(from, to) => run.mirror(from?, to?).await,
                Work::Delete(folder) => run.delete_matching(folder?).await,
            }
        };
        if let Err(error) = ended.await {
            events.send(Err(label(error, operation, None))).await.ok();
        }
    };
    let running = running.into_stream().filter_map(async |()| None);
    stream::select(stream::poll_fn(move |cx| unread.poll_recv(cx)), running).boxed()
}

impl<Kind> Stream for Job<Kind> {
    type Item = Result<Event>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let job = self.get_mut();
        let start = || start(job.options.clone(), job.work.clone());
        job.events.get_or_insert_with(start).poll_next_unpin(cx)
    }
}

impl<Kind: 'static> IntoFuture for Job<Kind> {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let (mut report, mut first, mut is_in_doubt) =
                (Report::default(), None::<Error>, false);
            while let Some(event) = self.next().await {
                let event = event.unwrap_or_else(Event::Failed);
                report.add(&event);
                if let Event::Failed(error) = event {
                    is_in_doubt |= error.effect() == Effect::Unknown;
                    first.get_or_insert(error);
                }
            }
            let Some(mut error) = first else {
                return Ok(report);
            };
            let (done, failed) = (report.copied + report.deleted, report.failed);
            if done + failed > 1 {
                error = error.context(format!("{done} done and {failed} failed, this one first"));
            }
            Err(match is_in_doubt || done > 0 && !self.options.is_dry_run {
                true => error.with_effect(Effect::Unknown),
                false => error,
            })
        })
    }
}

impl<Kind> fmt::Debug for Job<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.work).finish()
    }
}

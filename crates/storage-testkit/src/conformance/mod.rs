//! The conformance suite: choosing checks, running them, and cleaning up.

mod checks;
mod fixture;
mod probe;
mod report;
mod spy;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use checks::Check;
pub use fixture::fixture;
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
pub(crate) use probe::is_s3;
use probe::{Probe, Step, Stop, Suite, harmlessly};
pub use report::{Outcome, Report, Row};
use storage_io::{Capability, Error, ErrorKind, IntoLocation, Location, Result, Storage};

use crate::scratch;
use crate::violation::ensure;

const CHECKS_AT_ONCE: usize = 4;
const CHECK_TIMEOUT: Duration = Duration::from_secs(600);
const RERUNS_AFTER_A_CUT: u32 = 4;
/// The row that says why nothing could be run.
const SETUP: &str = "setup";
/// The row that says whether the scratch folder is gone.
pub(crate) const CLEANUP: &str = "cleanup";

/// Runs the whole conformance suite on the store at `prefix`.
///
/// It tests each capability that the store claims, and the refusal of each that it does not. A
/// store that cannot be written to must already hold [`fixture`] under `prefix`.
///
/// | group | what must hold |
/// |---|---|
/// | `read`, `stat` | every form of read, and ranges at each edge; version conditions; a 19 MiB object read across its parts; a folder is no object |
/// | `write` | bytes, streams and writers; any size hint; an unfinished write publishes nothing; a reader never sees half a write |
/// | `versions`, `metadata` | write, stat, read and list agree on a version that changes with the content; attributes come back; marks settle, and stay hidden |
/// | `upload` | equal parts; a dropped, aborted or failed upload leaves the old object; nothing shows before completion; a repeated call does no harm |
/// | `create`, `swap` | alone, in parts, against a rival that arrives before `close`, and in races of 8 writes or 4 completions; a swap on a missing key |
/// | `list` | levels, start-after, odd keys, spelling, several pages |
/// | `delete`, `copy`, `rename` | each form, missing objects, two backends, and conditions alone and in a race |
/// | `keys` | everyday odd keys work; any other works or is `InvalidLocation`; `//` works on S3; no key reaches another's object |
/// | `presign` | a URL is made |
/// | `refuses` | one check for each capability that is not claimed and that the handle cannot stand in for |
/// | `cleanup` | the scratch folder is gone |
///
/// The handle sorts, filters, trims and resumes, which could hide a backend that lies. So
/// `list.order`, `list.backend-start-after`, `read.backend-ranges`, `upload.invisible`,
/// `upload.repeated-calls`, `copy.changed-source` and the races of completions call the backend
/// directly.
pub fn conformance(storage: &Storage, prefix: impl IntoLocation) -> Conformance {
    Conformance {
        storage: storage.clone(),
        prefix: prefix.to_location(),
        only: None,
        skip: Vec::new(),
        listing_size: 1010,
        has_fixture: true,
    }
}

/// A run of [`conformance()`]. Await it for the [`Report`].
#[derive(Debug)]
#[must_use = "the suite runs when this is awaited"]
pub struct Conformance {
    storage: Storage,
    prefix: Result<Location>,
    only: Option<Vec<String>>,
    skip: Vec<String>,
    listing_size: usize,
    has_fixture: bool,
}

impl Conformance {
    /// Runs only these checks (`swap.race`) or groups (`swap`). An unknown name fails the run.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves out these checks or groups. An unknown name fails the run.
    pub fn skip(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.skip.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets the most objects that are written to get a listing of several pages. The default,
    /// 1,010, is just over a page of S3 or GCS.
    pub fn listing_size(mut self, objects: usize) -> Self {
        self.listing_size = objects;
        self
    }

    /// Says that nobody has put the fixture on a read-only store.
    pub(crate) fn without_fixture(mut self) -> Self {
        self.has_fixture = false;
        self
    }

    fn chosen(&self) -> Result<Vec<&'static Check>> {
        let mut names = self.only.iter().flatten().chain(&self.skip);
        if let Some(name) = names.find(|name| !checks::all().any(|check| check.is_in(name))) {
            let why = format!("no check or group is named `{name}`");
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        let named = |check: &Check, names: &[String]| names.iter().any(|name| check.is_in(name));
        let chosen = checks::all()
            .filter(|check| self.only.as_ref().is_none_or(|only| named(check, only)))
            .filter(|check| !named(check, &self.skip));
        Ok(chosen.collect())
    }

    /// Runs the suite. An error means that the store could not even be opened.
    pub(crate) async fn try_run(self) -> Result<Report> {
        let mut checks = self.chosen()?;
        let prefix = self.prefix?;
        let suite = Suite::open(&self.storage, &prefix, self.listing_size, self.has_fixture)?;
        checks.retain(|check| check.lacks.is_none_or(|lacked| !suite.has(lacked)));

        let obstacle = first_contact(&suite).await;
        let runs: Vec<_> = checks
            .into_iter()
            .map(|check| run(&suite, check, obstacle.as_ref()))
            .collect();
        let mut rows: Vec<Row> = stream::iter(runs).buffered(CHECKS_AT_ONCE).collect().await;
        if suite.has(Capability::Write) && obstacle.is_none() {
            rows.push(Row::new(CLEANUP, clean_up(&suite).await));
        }
        Ok(Report::new(rows))
    }
}

impl IntoFuture for Conformance {
    type Output = Report;
    type IntoFuture = BoxFuture<'static, Report>;

    fn into_future(self) -> Self::IntoFuture {
        let not_run = |error| Report::new(vec![Row::new(SETUP, Err(Stop::Untested(error)))]);
        Box::pin(async move { self.try_run().await.unwrap_or_else(not_run) })
    }
}

/// What keeps the suite from the store, if anything, so that not every check has to find out.
async fn first_contact(suite: &Suite) -> Option<Error> {
    if !suite.has(Capability::Write) {
        return None;
    }
    let at = suite.folder.join("first-contact");
    let write = AssertUnwindSafe(suite.storage.write(at, "x").into_future());
    match Stop::from(write.catch_unwind().await.ok()?.err()?) {
        Stop::Untested(error) => Some(error),
        Stop::Failed(_) | Stop::Skipped(_) => None,
    }
}

async fn run(suite: &Suite, check: &'static Check, obstacle: Option<&Error>) -> Row {
    if let Some(needed) = check.needs.iter().find(|&&needed| !suite.has(needed)) {
        return Row::new(check.name, Err(Stop::not_claimed(*needed)));
    }
    if let Some(error) = obstacle {
        return Row::new(check.name, Err(Stop::Untested(error.clone())));
    }
    // A check that calls the bare backend cannot settle a cut connection, and some stores close
    // theirs after a refusal without saying so. Such a check starts again, in a new folder.
    let mut folder = check.name.to_owned();
    for again in 1..=RERUNS_AFTER_A_CUT {
        match run_in(suite, check, &folder).await {
            (Err(Stop::Untested(error)), _) if error.kind() == ErrorKind::Connection => {
                folder = format!("{}-{again}", check.name);
            }
            outcome => return row(check, outcome),
        }
    }
    row(check, run_in(suite, check, &folder).await)
}

fn row(check: &Check, (step, note): (Step, Option<String>)) -> Row {
    Row {
        note,
        ..Row::new(check.name, step)
    }
}

async fn run_in(suite: &Suite, check: &Check, folder: &str) -> (Step, Option<String>) {
    let probe = Probe::new(suite, folder);
    let guarded = AssertUnwindSafe((check.run)(&probe)).catch_unwind();
    let step = match tokio::time::timeout(CHECK_TIMEOUT, guarded).await {
        Ok(Ok(step)) => step,
        Ok(Err(panic)) => Err(Stop::panicked(&*panic)),
        Err(_) => {
            let why = format!("the check did not end within {CHECK_TIMEOUT:?}");
            Err(Stop::Untested(Error::new(ErrorKind::Timeout, why)))
        }
    };
    (step, probe.into_note())
}

async fn clean_up(suite: &Suite) -> Step {
    let Suite {
        storage, folder, ..
    } = suite;
    let aborted = abort_uploads(suite).await;
    if !suite.has(Capability::Delete) {
        let why = format!("the store cannot delete, so {folder} stays");
        return Err(Stop::Skipped(why));
    }
    scratch::remove(storage, folder, suite.spy.written()).await?;
    if suite.has(Capability::List) {
        let left = storage.list(folder).recursive().await?.len();
        ensure!(left == 0, "{left} objects are left in {folder}");
    }
    Ok(aborted?)
}

/// Ends the uploads that a check left, or whose abort failed or is still under way. No listing
/// shows them, and stores charge for their parts.
async fn abort_uploads(suite: &Suite) -> Result<()> {
    let uploads = suite.spy.open_uploads();
    let aborts = uploads.iter().map(|upload| harmlessly(|| upload.abort()));
    let Ok(results) = tokio::time::timeout(CHECK_TIMEOUT, join_all(aborts)).await else {
        return Err(Error::new(ErrorKind::Timeout, "an abort did not end"));
    };
    let mut errors = results.into_iter().filter_map(Result::err);
    match errors.find(|error| error.kind() != ErrorKind::NotFound) {
        Some(error) => Err(error.context("an upload is left open")),
        None => Ok(()),
    }
}

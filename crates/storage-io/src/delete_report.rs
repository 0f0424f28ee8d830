//! The outcome of deleting many objects, and how an error carries it.

use std::error::Error as StdError;
use std::fmt;

use storage_core::{Effect, Error, Location, Operation, Result, causes};

/// The outcome of deleting many objects.
///
/// A call gives it as `Ok` only if nothing failed. Otherwise the error carries it:
///
/// ```
/// use storage_io::{DeleteReport, Storage};
/// use storage_mem as _;
///
/// # #[tokio::main] async fn main() {
/// let error = Storage::new().delete_many(["mem://b/k", "no url"]).await.unwrap_err();
/// let report = DeleteReport::from(error);
/// assert_eq!((report.deleted, report.failed.len()), (1, 1));
/// # }
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DeleteReport {
    /// How many objects are gone, including any that were absent already. Markers do not count.
    pub deleted: u64,
    /// One error for each that is not, with its location, and one for a listing that failed.
    pub failed: Vec<Error>,
}

impl DeleteReport {
    /// The number deleted, or else the first failure, carrying this report. It gives one result
    /// for a report that you have merged from several calls, or cleared of failures you accept.
    pub fn into_result(self) -> Result<u64> {
        self.checked().map(|report| report.deleted)
    }

    pub(crate) fn checked(self) -> Result<Self> {
        let Some(first) = self.failed.first() else {
            return Ok(self);
        };
        let (deleted, failures) = (self.deleted, self.failed.len());
        let summary = format!("{deleted} deleted and {failures} failed, this one first");
        let mut error = first.clone().context(summary);
        if deleted > 0 || self.failed.iter().any(|e| e.effect() == Effect::Unknown) {
            error = error.with_effect(Effect::Unknown);
        }
        Err(error.with_source(ReportSource(self)))
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.deleted += other.deleted;
        self.failed.extend(other.failed);
    }

    pub(crate) fn record(&mut self, location: &Location, result: Result<()>) {
        match result {
            Ok(()) => self.deleted += 1,
            Err(error) => self
                .failed
                .push(error.during(Operation::Delete).at(location)),
        }
    }
}

impl From<Error> for DeleteReport {
    /// The report that the error of a delete carries. An error with none, as from a call that
    /// was refused at the start, is its one failure.
    fn from(error: Error) -> Self {
        let carried = causes(&error).find_map(|cause| cause.downcast_ref::<ReportSource>());
        let carried = carried.map(|carried| carried.0.clone());
        carried.unwrap_or_else(|| Self {
            deleted: 0,
            failed: vec![error],
        })
    }
}

/// A link in an error's chain. It prints as one line, however long the report is.
struct ReportSource(DeleteReport);

impl fmt::Display for ReportSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`DeleteReport::from(error)` lists each failure")
    }
}

impl fmt::Debug for ReportSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for ReportSource {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        // Past the first failure and its hint, which the chain has shown already.
        self.0.failed.first()?.source()?.source()
    }
}

//! Following the library's jobs: their progress, their failures and their last row.

use futures::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::json;
use storage_bundle::sync::{Event, Filter, Job, Report};
use storage_bundle::{Location, Result, Storage};

use super::{Outcome, objects};
use crate::args::Selection;
use crate::failure::{Failure, Tally};
use crate::output::Output;
use crate::watch::Watch;
use crate::{progress, settings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Copy,
    Move,
    Sync,
    Delete,
}

pub(super) struct Jobs<'a> {
    pub(super) storage: Storage,
    pub(super) bar: ProgressBar,
    pub(super) report: Report,
    /// Whether another job will add to the total.
    pub(super) more_follow: bool,
    /// Whether the command is about one object, whose failure needs no count.
    pub(super) is_single: bool,
    verb: Verb,
    filter: Filter,
    is_dry_run: bool,
    watch: Watch,
    failures: Tally,
    output: &'a Output,
}

impl<'a> Jobs<'a> {
    /// `at` is where the changes go, and `folders` are what the globs are relative to.
    pub(super) fn new(
        storage: &Storage,
        verb: Verb,
        selection: &Selection,
        folders: &[Location],
        at: &Location,
        output: &'a Output,
    ) -> Outcome<Self> {
        let filter = selection.globs.filter(folders)?;
        let bar = match verb {
            _ if selection.dry_run => ProgressBar::hidden(),
            Verb::Delete => progress::deletions(output),
            _ => progress::open_ended(output),
        };
        let mut watch = Watch::new(bar.clone())?;
        if verb != Verb::Delete {
            watch = watch.counting_only_bytes();
        }
        Ok(Self {
            storage: settings::for_transfer(storage, at, Some(&watch))?,
            bar,
            report: Report::default(),
            more_follow: false,
            is_single: false,
            verb,
            filter,
            is_dry_run: selection.dry_run,
            watch,
            failures: Tally::default(),
            output,
        })
    }

    /// Runs `work` until it ends or a signal comes, and sums up.
    pub(super) async fn run(
        mut self,
        at: &Location,
        work: impl AsyncFnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let operation = match self.verb {
            Verb::Copy | Verb::Sync => "copy",
            Verb::Move => "rename",
            Verb::Delete => "delete",
        };
        let watch = self.watch.clone();
        if let Err(failure) = watch.run((operation, at), work(&mut self)).await {
            return Err(
                match watch.signal().is_some() && self.report != Report::default() {
                    true => {
                        failure.saying(format_args!("interrupted; so far: {}", self.in_words()))
                    }
                    false => failure,
                },
            );
        }
        let report = self.report;
        let (copied, bytes, deleted) = (report.copied, report.bytes, report.deleted);
        let mut row = match self.verb {
            Verb::Copy => json!({"copied": copied, "bytes": bytes}),
            Verb::Move => json!({"moved": copied, "bytes": bytes}),
            Verb::Sync => {
                json!({"copied": copied, "bytes": bytes, "deleted": deleted, "unchanged": report.unchanged})
            }
            Verb::Delete => json!({"deleted": deleted}),
        };
        row["failed"] = self.report.failed.into();
        if self.is_dry_run {
            row["dry_run"] = true.into();
            self.output
                .row(&row, format_args!("would have {}", self.in_words()));
        } else {
            self.output.outcome(&row, self.in_words());
        }
        self.failures.into_result()
    }

    fn in_words(&self) -> String {
        let Report {
            copied,
            bytes,
            unchanged,
            deleted,
            ..
        } = self.report;
        let sent = format!("{}, {}", objects(copied), HumanBytes(bytes));
        match self.verb {
            Verb::Copy => format!("copied {sent}"),
            Verb::Move => format!("moved {sent}"),
            Verb::Sync => format!("copied {sent}; deleted {deleted}; left {unchanged} unchanged"),
            Verb::Delete => format!("deleted {}", objects(deleted)),
        }
    }

    /// Runs `job` with the command's options. The inner error is its refusal.
    pub(super) async fn follow<Kind>(&mut self, job: Job<Kind>) -> Outcome<Result<()>> {
        let mut job = job.filter(self.filter.clone());
        if self.is_dry_run {
            job = job.dry_run();
        }
        loop {
            match job.try_next().await {
                Ok(Some(Event::Failed(error))) if self.is_single => return Ok(Err(error)),
                Ok(Some(Event::Failed(error))) => self.fail(error.into())?,
                Ok(Some(event)) => self.note(&event),
                ended => return Ok(ended.map(drop)),
            }
        }
    }

    /// After a signal every change is refused, which is no news.
    pub(super) fn fail(&mut self, failure: Failure) -> Outcome {
        if self.watch.signal().is_some() {
            return Err(failure);
        }
        self.report.failed += 1;
        self.failures.add(failure, self.output);
        Ok(())
    }

    pub(super) fn note(&mut self, event: &Event) {
        self.report.add(event);
        let total = self.bar.length().unwrap_or(0);
        match event {
            Event::Found { bytes } => self.bar.set_length(total.saturating_add(*bytes)),
            Event::Unchanged { bytes, .. } => self.bar.set_length(total.saturating_sub(*bytes)),
            Event::Listed if !self.more_follow => progress::total_is_final(&self.bar),
            Event::Copied { from, to, bytes } if self.is_dry_run => {
                let action = if self.verb == Verb::Move {
                    "move"
                } else {
                    "copy"
                };
                let row = json!({"action": action, "from": from, "location": to, "size": bytes});
                self.output
                    .row(&row, format_args!("{action} {from} to {to}"));
            }
            Event::Copied { .. } if !self.bar.is_hidden() => {
                // A rename in one step writes no bytes for the bar to count.
                self.bar
                    .inc(self.report.bytes.saturating_sub(self.bar.position()));
                self.bar.set_message(objects(self.report.copied));
            }
            Event::Deleted(at) if self.is_dry_run => {
                let row = json!({"action": "delete", "location": at});
                self.output.row(&row, format_args!("delete {at}"));
            }
            _ => {}
        }
    }
}

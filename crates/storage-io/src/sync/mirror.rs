//! A sync: list both sides, plan, clear the way, copy, and delete.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use storage_core::{Capability, Location, Metadata, Result};
use tokio::time::{Instant, sleep_until};

use super::compare::{Side, are_equal};
use super::folders::{Folders, is_local};
use super::job::Options;
use super::listing::Listing;
use super::plan::{Candidate, Plan, Planner};
use super::record::{self, Record};
use super::run::{Run, blocking, refusal};
use super::sorter::{Row, Sorter};
use super::state::State;
use super::transfer::{Outcome, Transfer};
use super::{Event, Filter};
use crate::Written;
use crate::request::{joined, spawn};
use crate::same_object::share_a_probe;

const OVERLAP: &str = "one of the two folders is inside the other";

struct Mirror {
    options: Arc<Options>,
    folders: Folders,
    record: Mutex<Record>,
    listed_at: Instant,
    is_way_clear: bool,
}

impl Run {
    pub(super) async fn mirror(&mut self, from: Location, to: Location) -> Result<()> {
        let options = self.options.clone();
        let folders = Folders::new(&options.storage, &from, &to)?;
        let destination = options.folder(&to)?;
        if folders.is_source_inside {
            return Err(refusal(&to, OVERLAP));
        } else if options.deletes && is_local(&to) && options.storage.router.is_root(&to)? {
            return Err(refusal(
                &to,
                "this is a whole disk, and all else on it would be deleted",
            ));
        }
        let is_free = folders.refuse_object_in_the_way(&options.storage);
        let ((plan, record), ()) = tokio::try_join!(self.plan(&folders), is_free)?;
        let listed_at = Instant::now();
        self.tell(Event::Found {
            bytes: plan.found.bytes,
        })
        .await;
        let (objects, bytes) = (plan.unchanged.objects, plan.unchanged.bytes);
        self.tell(Event::Unchanged { objects, bytes }).await;
        self.tell(Event::Listed).await;

        if options.deletes && !self.has_failed {
            self.delete_extra(&folders, &destination, &plan.in_the_way)
                .await?;
        }
        let mirror = Arc::new(Mirror {
            is_way_clear: options.deletes && !self.has_failed,
            options: options.clone(),
            folders,
            record: Mutex::new(record),
            listed_at,
        });
        let tasks = plan
            .candidates
            .sorted()?
            .map(|row| row.map(|row| (row.value.source.size, Box::new(row))));
        self.for_each(stream::iter(tasks), |row| mirror.clone().update(*row))
            .await;
        if options.deletes && !self.has_failed {
            self.delete_extra(&mirror.folders, &destination, &plan.extra)
                .await?;
        } else if options.deletes && !plan.extra.is_empty() {
            tracing::warn!("what the source lacks is not deleted, as some of the sync failed");
        }
        Ok(())
    }

    async fn plan(&mut self, folders: &Folders) -> Result<(Plan, Record)> {
        let options = self.options.clone();
        let filter = without_records(&options, folders);
        let path = options
            .records
            .as_ref()
            .map(|all| record::path(all, folders));
        let old_path = path.clone();
        let (landmarks, known) = blocking(move || {
            let known = record::load(old_path.as_deref())?;
            Ok((record::landmarks(&known)?, known))
        })
        .await?;
        let mut listing = Listing::start_with(options.folder(&folders.from)?, &landmarks)?;
        let mut other = Listing::start_with(options.folder(&folders.to)?, &landmarks)?;
        let destination = spawn(async move { other.collect_whole().await });
        let source = listing.collect().await?;
        let mut failures = listing.failures(&filter);
        if source.is_empty() {
            failures.pop().map_or(Ok(()), Err)?;
            if !folders.is_source_a_directory() {
                return Err(folders.empty_source());
            }
        }
        let destination = joined(destination.await)?;
        if options.deletes && source.is_empty() && !destination.is_empty() {
            return Err(folders
                .empty_source()
                .context("all of the destination would be deleted"));
        }
        let is_source_whole = failures.is_empty();
        for error in failures {
            self.fail(error).await;
        }
        let has_markers = options.folder(&folders.to)?.has(Capability::Remote);
        let path = path.filter(|_| !options.is_dry_run);
        let (plan, record, source, destination) = blocking(move || {
            let mut record = path.map(Record::create).unwrap_or_default();
            let planner = Planner {
                source: source.sorted()?,
                destination: destination.sorted()?,
                known: known.sorted()?,
                record: &mut record,
                filter: &filter,
                is_source_whole,
                has_markers,
            };
            let plan = planner.plan()?;
            record.publish();
            Ok((plan, record, source, destination))
        })
        .await?;
        let would_delete =
            options.deletes && !(plan.extra.is_empty() && plan.in_the_way.is_empty());
        if would_delete && !options.is_dry_run {
            refuse_hidden_overlap(&options, folders, source, destination).await?;
        }
        Ok((plan, record))
    }
}

/// The job's filter, less the records' directory if that is in either folder.
fn without_records(options: &Options, folders: &Folders) -> Filter {
    let mut filter = options.filter.clone();
    for folder in [&folders.from, &folders.to] {
        let inside = || {
            let records = options.records.as_deref()?.canonicalize().ok()?;
            let top = folder.to_path().ok()?.canonicalize().ok()?;
            let names = records
                .strip_prefix(top)
                .ok()?
                .iter()
                .map(|name| Path::new(name).display());
            Some(names.map(|name| format!("{name}/")).collect::<String>())
        };
        filter
            .hidden
            .extend(inside().filter(|path| !path.is_empty()));
    }
    filter
}

/// No name shows a second endpoint, protocol or mount. But if one folder is inside the other, its
/// first object is in the other's listing too, under a longer name, and a probe shows beside both.
async fn refuse_hidden_overlap(
    options: &Options,
    folders: &Folders,
    source: Sorter<State>,
    destination: Sorter<State>,
) -> Result<()> {
    let lookalikes = |inner: &Sorter<State>, outer: &Sorter<State>| -> Result<Vec<_>> {
        let Some(first) = inner.sorted()?.next().transpose()? else {
            return Ok(Vec::new());
        };
        let (ending, mut pairs) = (format!("/{}", first.name), Vec::new());
        for row in outer.sorted()? {
            let row = row?;
            if row.name.ends_with(&ending) && row.value.looks_like(&first.value) {
                pairs.push((first.name.clone(), row.name));
            }
        }
        Ok(pairs)
    };
    let pairs = blocking(move || {
        let mut pairs = lookalikes(&source, &destination)?;
        pairs.extend(
            lookalikes(&destination, &source)?
                .into_iter()
                .map(|(to, from)| (from, to)),
        );
        Ok(pairs)
    });
    for (from, to) in pairs.await? {
        let (from, to) = (
            options.object(&folders.from.join(from))?,
            options.object(&folders.to.join(to))?,
        );
        let doubt = "cannot tell whether one of the two folders is inside the other";
        if share_a_probe(&to, &from)
            .await
            .map_err(|e| to.label(e.not_applied().context(doubt)))?
        {
            return Err(refusal(&folders.to, OVERLAP));
        }
    }
    Ok(())
}

impl Mirror {
    async fn update(self: Arc<Self>, row: Row<Candidate>) -> Result<Event> {
        let (
            name,
            Candidate {
                source,
                twin,
                is_blocked,
            },
        ) = (row.name, row.value);
        let transfer = Transfer::within(&self.options, &self.folders, &name, source.size);
        if is_blocked && !self.is_way_clear {
            let why = "a name on its path is a file on one side and a folder on the other, which only a sync that deletes replaces";
            return Err(refusal(&transfer.to, why));
        }
        if is_blocked && !self.options.is_dry_run && !is_local(&transfer.to) {
            // On WebDAV and SFTP, a folder that has been emptied is still in the way.
            let storage = &self.options.storage;
            if storage
                .list(&transfer.to)
                .recursive()
                .next()
                .await
                .is_none()
            {
                storage.delete_prefix(&transfer.to).await?;
            }
        }
        let can_record = self.wait_until_writes_show(&source).await;
        let (outcome, copy) = match twin {
            Some(twin) if self.is_copy(&transfer, &source, &twin).await => (
                Outcome::Skipped,
                Some(twin).filter(|twin| twin.blind_time().is_some()),
            ),
            _ => match transfer.run_within(&self.folders, &name).await? {
                Outcome::Copied(copied) if source.is_still(&copied.1) => {
                    let copy = self.state_of(&copied.0).await;
                    (Outcome::Copied(copied), copy)
                }
                outcome => (outcome, None),
            },
        };
        if can_record && let Some(copy) = copy {
            self.record.lock().add(name, source.fingerprint(&copy));
        }
        Ok(transfer.event(&outcome))
    }

    /// What is read after this vouches for the state as it was listed, unless this gives `false`.
    async fn wait_until_writes_show(&self, state: &State) -> bool {
        let until = state.blind_time().map(|time| self.listed_at + time);
        if let Some(until) = until.filter(|&until| until > Instant::now()) {
            sleep_until(until).await;
        }
        until.is_some()
    }

    /// What cannot be compared, such as an archived or write-only object, is copied.
    async fn is_copy(&self, transfer: &Transfer, source: &State, twin: &State) -> bool {
        self.wait_until_writes_show(twin).await;
        let compared = async {
            let from = Side(self.options.object(&transfer.from)?, source);
            are_equal(from, Side(self.options.object(&transfer.to)?, twin)).await
        };
        compared.await.unwrap_or(false)
    }

    /// How a listing will show `written`, if it will also show the next write.
    async fn state_of(&self, written: &Written) -> Option<State> {
        let metadata = match is_local(&written.location) && self.options.records.is_some() {
            true => self.options.storage.stat(&written.location).await.ok()?,
            false => Metadata::new(written.size).with_version(written.version.clone()),
        };
        (metadata.version == written.version)
            .then(|| State::from(metadata))
            .filter(State::shows_next_write)
    }
}

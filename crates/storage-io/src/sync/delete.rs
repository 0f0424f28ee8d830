//! Deleting what a filter admits, or what the source of a sync lacks.

use std::collections::HashSet;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use storage_core::{Capability, Error, ErrorKind, Location, Operation, Printable, Result};

use super::Event;
use super::folders::{Folders, is_behind_a_link, links_on_the_way, remove_emptied};
use super::job::Options;
use super::listing::Listing;
use super::run::{Run, refusal};
use super::sorter::{Row, Sorter, order};
use super::state::State;
use crate::DeleteReport;
use crate::request::Target;

/// Enough to fill several of any store's batches.
const AT_ONCE: usize = 8000;
/// The wait for a listing that lags behind deletes.
const LAG: Duration = Duration::from_secs(2);

impl Run {
    /// Lists all first: a store may skip keys if others are deleted between its pages.
    pub(super) async fn delete_matching(&mut self, at: Location) -> Result<()> {
        let (options, folder) = (self.options.clone(), self.options.folder(&at)?);
        let is_meant = options.allows_root || options.filter.is_selective();
        if !is_meant && options.storage.router.is_root(&folder.location)? {
            return Err(refusal(
                &at,
                "this is a whole store; say so explicitly to delete all of it",
            ));
        }
        folder
            .require(Capability::Delete, "deletes")
            .map_err(|error| folder.label(error))?;
        let mut listing = Listing::start(folder.clone(), true)?;
        let listed = listing.collect_whole().await?;
        let doomed = listed
            .sorted()?
            .map(|row| Ok(Some(row?.name).filter(|name| options.filter.admits(name))));
        let deleted = self
            .delete_names(&folder.location, stream::iter(doomed), false)
            .await;
        if deleted > 0 && !self.has_failed && !options.is_dry_run {
            let mut stayed = still_listed(&options, &folder, &listed).await?;
            if !stayed.is_empty() {
                tokio::time::sleep(LAG).await;
                stayed = still_listed(&options, &folder, &listed).await?;
            }
            for row in stayed.sorted()? {
                let error = Error::new(
                    ErrorKind::Corrupt,
                    "the store took its delete, but still lists it",
                );
                self.fail(error.at(&folder.location.join(row?.name))).await;
            }
        }
        for error in listing.failures(&options.filter) {
            self.fail(error).await;
        }
        Ok(())
    }

    /// Deletes those of `rows` that a second look finds in the destination alone.
    pub(super) async fn delete_extra(
        &mut self,
        folders: &Folders,
        destination: &Target,
        rows: &Sorter<State>,
    ) -> Result<()> {
        let options = self.options.clone();
        // On a store that ignores case, a copy may have landed on the very object. Looking costs
        // a cloud's batches too much, and clouds tell cases apart.
        let has_batches = destination.store.capabilities().max_delete_batch() > 1;
        let looks_at_both = !(has_batches && destination.has(Capability::Remote));
        let options = &*options;
        let checks = rows.sorted()?.map(|row| async move {
            let row = row?;
            let is_extra = is_extra(options, folders, &row, looks_at_both).await?;
            Ok(is_extra.then_some(row.name))
        });
        let doomed = stream::iter(checks).buffered(options.concurrency).boxed();
        self.delete_names(&folders.to, doomed, true).await;
        Ok(())
    }

    async fn delete_names(
        &mut self,
        folder: &Location,
        names: impl Stream<Item = Result<Option<String>>> + Unpin,
        removes_emptied: bool,
    ) -> u64 {
        let (mut lots, mut count) = (names.chunks(AT_ONCE), 0);
        while !self.is_hopeless
            && let Some(lot) = lots.next().await
        {
            let (mut names, mut failed) = (Vec::new(), Vec::new());
            for name in lot {
                name.map_or_else(|error| failed.push(error), |name| names.extend(name));
            }
            if !self.options.is_dry_run && !names.is_empty() {
                let deleted = self.options.storage.delete_many(
                    names
                        .iter()
                        .map(|name| folder.join(name))
                        .collect::<Vec<_>>(),
                );
                failed.extend(deleted.await.unwrap_or_else(DeleteReport::from).failed);
            }
            let stayed: HashSet<_> = failed.iter().filter_map(Error::location).collect();
            for (name, at) in names
                .iter()
                .map(|name| (name, folder.join(name)))
                .collect::<Vec<_>>()
            {
                if stayed.contains(&at) {
                    continue;
                } else if removes_emptied && !self.options.is_dry_run {
                    remove_emptied(folder, name);
                }
                count += 1;
                self.tell(Event::Deleted(at)).await;
            }
            for error in failed {
                self.fail(error).await;
            }
        }
        count
    }
}

async fn is_extra(
    options: &Options,
    folders: &Folders,
    row: &Row<State>,
    looks_at_both: bool,
) -> Result<bool> {
    let (storage, name, at) = (&options.storage, &row.name, folders.to.join(&row.name));
    let spare = |why| {
        tracing::warn!("{} is not deleted, as {why}", Printable(&at));
        Ok(false)
    };
    if is_behind_a_link(&folders.to, name) {
        return spare("it lies behind a symbolic link");
    } else if links_on_the_way(&folders.from, name).any(|link| !link.exists()) {
        return spare("the source has a broken link in its place");
    }
    let look = |at: Location| async move {
        match storage.stat(at).await {
            // A store has no object under a key that it cannot hold.
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::InvalidLocation) => {
                Ok(None)
            }
            Err(e) => Err(e
                .context("its copy is not deleted")
                .during(Operation::Delete)),
            Ok(metadata) => Ok(Some(metadata)),
        }
    };
    if look(folders.from.join(name)).await?.is_some() {
        return spare("the source has it now");
    } else if looks_at_both
        && look(at.clone())
            .await?
            .is_some_and(|now| row.value.is_rewritten(now))
    {
        return spare("it was written during the sync");
    }
    Ok(true)
}

/// Those of `listed` that the filter admits, and that a fresh listing shows as they were.
async fn still_listed(
    options: &Options,
    folder: &Target,
    listed: &Sorter<State>,
) -> Result<Sorter<State>> {
    let fresh = Listing::start(folder.clone(), true)?.collect_whole().await;
    let fresh = fresh.map_err(|error| {
        error
            .context("cannot check the deletes")
            .with_effect(storage_core::Effect::Unknown)
    })?;
    let (mut before, mut stayed) = (listed.sorted()?, Sorter::default());
    for row in fresh.sorted()? {
        let row = row?;
        while before
            .peek()
            .is_some_and(|name| order(name, &row.name).is_lt())
        {
            before.next().transpose()?;
        }
        if options.filter.admits(&row.name)
            && before.take_named(&row.name)?.as_ref() == Some(&row.value)
        {
            stayed.push(row)?;
        }
    }
    Ok(stayed)
}

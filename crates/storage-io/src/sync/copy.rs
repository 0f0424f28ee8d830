//! Copying or moving a folder, or a list of objects.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use storage_core::{Location, Operation, Result};

use super::Event;
use super::folders::{Folders, links_on_the_way};
use super::listing::Listing;
use super::run::{Run, blocking, refusal};
use super::sorter::{Row, Sorter};
use super::state::State;
use super::transfer::Transfer;

impl Run {
    pub(super) async fn copy_objects(
        &mut self,
        mut pairs: Vec<(Location, Location)>,
    ) -> Result<()> {
        let options = self.options.clone();
        pairs.retain(|(from, _)| {
            options
                .filter
                .admits(from.key().rsplit('/').next().unwrap_or_default())
        });
        let (sources, mut written): (HashSet<_>, _) =
            (pairs.iter().map(|pair| &pair.0).collect(), HashSet::new());
        for (from, to) in &pairs {
            if !written.insert(to) || from != to && sources.contains(to) {
                return Err(refusal(
                    to,
                    "two of the objects have this place, and one would be lost",
                ));
            }
        }
        // A lone copy has nothing to be ordered against, and learns its size as it goes.
        let needs_size =
            pairs.len() > 1 || options.is_dry_run || options.operation != Operation::Copy;
        let teller = self.clone();
        let sized = stream::iter(pairs).map(|(from, to)| {
            let (options, teller) = (options.clone(), teller.clone());
            async move {
                let mut size = 0;
                if needs_size {
                    size = options.storage.stat(&from).await?.size;
                    teller.tell(Event::Found { bytes: size }).await;
                }
                Ok((
                    size,
                    Transfer {
                        options,
                        from,
                        to,
                        size,
                    },
                ))
            }
        });
        let sized: Vec<Result<_>> = sized.buffer_unordered(options.concurrency).collect().await;
        self.tell(Event::Listed).await;
        let work = |transfer: Transfer| async move {
            let outcome = transfer.run().await?;
            Ok(transfer.event(&outcome))
        };
        // A link breaks once the file that it leads to has moved.
        let is_link = |it: &Transfer| it.from.to_path().is_ok_and(|path| path.is_symlink());
        let (links, files): (Vec<_>, _) = sized
            .into_iter()
            .partition(|it| it.as_ref().is_ok_and(|(_, it)| is_link(it)));
        for transfers in [links, files] {
            self.for_each(stream::iter(transfers), work).await;
        }
        Ok(())
    }

    pub(super) async fn copy_folder(&mut self, from: Location, to: Location) -> Result<()> {
        let folders = Arc::new(Folders::new(&self.options.storage, &from, &to)?);
        self.options.folder(&to)?;
        let is_link =
            folders.may_remove_source && from.to_path().is_ok_and(|path| path.is_symlink());
        if is_link && self.options.operation == Operation::Rename {
            let why = "this is a symbolic link; end it with `/` to move the files that it leads to";
            return Err(refusal(&from, why));
        }
        let mut listing = Listing::start(self.options.folder(&from)?, false)?;
        folders
            .refuse_object_in_the_way(&self.options.storage)
            .await?;
        let is_empty = match self.options.operation {
            Operation::Rename => self.move_listed(&folders, &mut listing).await?,
            _ => self.copy_while_listing(&folders, &mut listing).await,
        };
        for error in listing.failures(&self.options.filter) {
            self.fail(error).await;
        }
        match is_empty && !self.has_failed && !folders.is_source_a_directory() {
            true => Err(folders.empty_source()),
            false => Ok(()),
        }
    }

    /// Gives whether the listing was empty.
    async fn copy_while_listing(&mut self, folders: &Arc<Folders>, listing: &mut Listing) -> bool {
        let (options, teller, mut is_empty) = (self.options.clone(), self.clone(), true);
        let (filter, teller) = (&options.filter, &teller);
        let pages = stream::unfold((listing, &mut is_empty), |(listing, is_empty)| async move {
            let Some(mut page) = listing.next_page().await else {
                teller.tell(Event::Listed).await;
                return None;
            };
            *is_empty &= page.is_empty();
            page.retain(|row| filter.admits(&row.name));
            let bytes = page
                .iter()
                .fold(0, |sum, row| row.value.size.saturating_add(sum));
            teller.tell(Event::Found { bytes }).await;
            Some((stream::iter(page), (listing, is_empty)))
        });
        self.transfer_rows(folders, pages.flatten().map(Ok).boxed())
            .await;
        is_empty
    }

    /// Lists all first: a store may skip keys if others are deleted between its pages.
    async fn move_listed(&mut self, folders: &Arc<Folders>, listing: &mut Listing) -> Result<bool> {
        let (listed, options, from) = (
            listing.collect().await?,
            self.options.clone(),
            folders.from.clone(),
        );
        let is_empty = listed.is_empty();
        let (links, files, bytes) = blocking(move || {
            let (mut links, mut files, mut bytes) = (Sorter::default(), Sorter::default(), 0);
            for row in listed.sorted()? {
                let row = row?;
                if options.filter.admits(&row.name) {
                    bytes = row.value.size.saturating_add(bytes);
                    let is_link = links_on_the_way(&from, &row.name).next().is_some();
                    if is_link { &mut links } else { &mut files }.push(row)?;
                }
            }
            Ok((links.sorted()?, files.sorted()?, bytes))
        })
        .await?;
        self.tell(Event::Found { bytes }).await;
        self.tell(Event::Listed).await;
        // A link breaks once the file that it leads to has moved.
        for rows in [links, files] {
            self.transfer_rows(folders, stream::iter(rows)).await;
        }
        if folders.may_remove_source
            && !is_empty
            && !self.options.is_dry_run
            && let Ok(path) = folders.from.to_path()
        {
            std::fs::remove_dir(path).ok();
        }
        Ok(is_empty)
    }

    async fn transfer_rows(
        &mut self,
        folders: &Arc<Folders>,
        rows: impl Stream<Item = Result<Row<State>>>,
    ) {
        let options = self.options.clone();
        let tasks = rows.map(|row| row.map(|row| (row.value.size, (row.value.size, row.name))));
        let work = |(size, name): (u64, String)| {
            let (transfer, folders) = (
                Transfer::within(&options, folders, &name, size),
                folders.clone(),
            );
            async move {
                let outcome = transfer.run_within(&folders, &name).await?;
                Ok(transfer.event(&outcome))
            }
        };
        self.for_each(tasks, work).await;
    }
}

//! The objects of a folder, by their names in it.

use storage_core::{Capability, Error, ListEntry, ListRequest, Operation, Result};

use super::Filter;
use super::run::blocking;
use super::sorter::{Row, Sorter};
use super::state::State;
use crate::list::Lister;
use crate::request::Target;

pub(super) struct Listing {
    folder: Target,
    lister: Lister,
    /// Why it ended before the last page.
    pub(super) cut_short: Option<Error>,
}

impl Listing {
    /// A listing `for_delete` follows no link.
    pub(super) fn start(mut folder: Target, for_delete: bool) -> Result<Self> {
        folder.operation = Operation::List;
        folder
            .require(Capability::List, "listing")
            .map_err(|error| folder.label(error))?;
        let mut request = ListRequest::default();
        (request.recursive, request.for_delete) = (true, for_delete);
        Ok(Self {
            lister: Lister::new(folder.clone(), request, true),
            folder,
            cut_short: None,
        })
    }

    /// Starts a listing that will hold about the sorted `landmarks`, and a page between each two.
    pub(super) fn start_with(folder: Target, landmarks: &[String]) -> Result<Self> {
        let keys: Vec<_> = landmarks
            .iter()
            .map(|name| [folder.location.key(), name].concat())
            .collect();
        let mut listing = Self::start(folder, false)?;
        listing.lister.cut_at(&keys);
        Ok(listing)
    }

    /// Some rows, in no order.
    pub(super) async fn next_page(&mut self) -> Option<Vec<Row<State>>> {
        let page = self.lister.next_page().await.unwrap_or_else(|error| {
            self.cut_short = Some(self.folder.label(error));
            None
        });
        let rows = page?.into_iter().filter_map(|row| match row {
            ListEntry::Object(key, metadata) => Some(Row {
                name: key.strip_prefix(self.folder.location.key())?.to_owned(),
                value: metadata.into(),
            }),
            _ => None,
        });
        Some(rows.collect())
    }

    pub(super) async fn collect(&mut self) -> Result<Sorter<State>> {
        let mut rows = Sorter::default();
        while let Some(page) = self.next_page().await {
            let add = move || {
                page.into_iter()
                    .try_for_each(|row| rows.push(row))
                    .map(|()| rows)
            };
            rows = blocking(add).await?;
        }
        Ok(rows)
    }

    /// Like [`collect`](Self::collect), where a part of the folder is of no use.
    pub(super) async fn collect_whole(&mut self) -> Result<Sorter<State>> {
        let rows = self.collect().await?;
        self.cut_short.take().map_or(Ok(rows), Err)
    }

    /// An error for all that has no row, and that `filter` may admit.
    pub(super) fn failures(self, filter: &Filter) -> Vec<Error> {
        let is_excluded = |error: &Error| {
            let name = error
                .location()
                .and_then(|at| at.key_within(self.folder.location.key()));
            name.is_some_and(|name| !name.is_empty() && filter.excludes(name))
        };
        let left_out = self
            .lister
            .left_out
            .into_iter()
            .filter(|error| !is_excluded(error));
        left_out
            .map(|error| self.folder.label(error))
            .chain(self.cut_short)
            .collect()
    }
}

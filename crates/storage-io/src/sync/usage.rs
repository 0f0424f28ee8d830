//! How much a folder holds.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use storage_core::{Error, Location, Result};

use super::Filter;
use super::listing::Listing;
use crate::call::Call;

/// The count of a folder, from [`Storage::usage`](crate::Storage::usage).
#[derive(Debug)]
#[must_use = "it counts nothing until it is awaited"]
pub struct Measure {
    call: Call,
    filter: Filter,
    depth: usize,
}

/// What a folder holds.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Usage {
    /// All of it.
    pub total: Size,
    /// Each folder down to the [depth](Measure::depth), with all that is below it.
    pub folders: BTreeMap<Location, Size>,
    /// An error for each thing that may hold data but could not be counted.
    pub left_out: Vec<Error>,
}

/// A number of objects, and their size in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// How many there are.
    pub objects: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl Size {
    pub(super) fn add(&mut self, bytes: u64) {
        self.objects += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

impl Measure {
    pub(super) fn new(call: Call) -> Self {
        Self {
            call,
            filter: Filter::default(),
            depth: 0,
        }
    }

    /// Counts only what `filter` admits.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.filter = filter;
        self
    }

    /// Also counts by folder, this many levels down.
    pub fn depth(mut self, levels: usize) -> Self {
        self.depth = levels;
        self
    }

    async fn count(&self) -> Result<Usage> {
        let folder = self.call.folder()?;
        let (top, mut usage) = (folder.location.clone(), Usage::default());
        let mut listing = Listing::start(folder, false)?;
        while let Some(page) = listing.next_page().await {
            for row in page.iter().filter(|row| self.filter.admits(&row.name)) {
                usage.total.add(row.value.size);
                for (slash, _) in row.name.match_indices('/').take(self.depth) {
                    let folder = usage.folders.entry(top.join(&row.name[..=slash]));
                    folder.or_default().add(row.value.size);
                }
            }
        }
        listing.cut_short.take().map_or(Ok(()), Err)?;
        usage.left_out = listing.failures(&self.filter);
        Ok(usage)
    }
}

impl IntoFuture for Measure {
    type Output = Result<Usage>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.call.observe(self.count()).await })
    }
}

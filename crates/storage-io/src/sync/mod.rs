//! Copying, moving, syncing, deleting and measuring many objects, between any stores.
//!
//! Each verb but [`Storage::usage`] gives a [`Job`]. Await it for a [`Report`], or poll it as a
//! stream of [`Event`]s. One object's failure does not stop the others.
//!
//! ```
//! use storage_io::Storage;
//! use storage_io::sync::Filter;
//! use storage_mem as _;
//!
//! # #[tokio::main] async fn main() -> storage_io::Result<()> {
//! let storage = Storage::new();
//! storage.write("mem://lake/t/a.csv", "1,2").await?;
//! storage.write("mem://lake/t/a.tmp", "").await?;
//! storage.write("mem://backup/t/old.csv", "").await?;
//!
//! let filter = Filter::new(["*.csv"], [])?;
//! let sync = || storage.sync("mem://lake/t", "mem://backup/t").filter(filter.clone()).delete();
//! let first = sync().await?;
//! assert_eq!((first.copied, first.deleted), (1, 1));
//! assert_eq!(sync().await?.copied, 0);
//! # Ok(()) }
//! ```

mod compare;
mod copy;
mod delete;
mod event;
mod filter;
mod folders;
mod job;
mod listing;
mod mirror;
mod plan;
mod queue;
mod record;
mod run;
mod sorter;
mod state;
mod transfer;
mod usage;

pub use event::{Event, Report};
pub use filter::Filter;
pub use folders::place_inside;
pub use job::{Copying, Deleting, Job, Syncing};
use job::{Pairs, Work};
use storage_core::{IntoLocation, Operation};
pub use transfer::content_type;
pub use usage::{Measure, Size, Usage};

use crate::Storage;

impl Storage {
    /// Makes the folder `to` hold what the folder `from` holds, and copies only what differs.
    ///
    /// No clock decides. Two objects of one size are the same if their digests or bytes are, or if
    /// neither has changed since a sync [recorded](Job::record_in) so. With a record, unchanged
    /// objects cost only the two listings, which are sorted in temporary files.
    ///
    /// ```no_run
    /// # use storage_io::*;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// let sync = storage.sync("/srv/site", "s3://lake/site").delete();
    /// println!("copied {}", sync.record_in("/var/cache/site").await?.copied);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`copy_prefix`](Self::copy_prefix), and `InvalidLocation` if either folder is in
    /// the other. With `delete`, an empty directory is `NotFound` too, as a lost mount is one.
    pub fn sync(&self, from: impl IntoLocation, to: impl IntoLocation) -> Job<Syncing> {
        let work = Work::Sync(from.to_location(), to.to_location());
        Job::new(self, Operation::Copy, work)
    }

    /// Copies all that is in the folder `from` into the folder `to`.
    ///
    /// It writes nothing outside `to` or inside `from`. A file that goes from a disk to another
    /// store gets the [content type](content_type) of its name, unless it has one.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/t/x/a", "hello").await?;
    /// assert_eq!(storage.copy_prefix("mem://lake/t", "mem://backup/u").await?.bytes, 5);
    /// assert!(storage.exists("mem://backup/u/x/a").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `NotFound` if `from` holds nothing and is no directory, and `InvalidLocation` if `to` is in
    /// it. Otherwise the first failure of [`list`](Self::list) or [`copy`](Self::copy).
    pub fn copy_prefix(&self, from: impl IntoLocation, to: impl IntoLocation) -> Job<Copying> {
        let work = Work::Folder(from.to_location(), to.to_location());
        Job::new(self, Operation::Copy, work)
    }

    /// Moves all that is in the folder `from` into the folder `to`, each object by
    /// [`rename`](Self::rename). On disk, it removes the directories that it empties, and `from`
    /// unless that ends in `/`.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/in/a", "hello").await?;
    /// assert_eq!(storage.rename_prefix("mem://lake/in", "mem://lake/done").await?.copied, 1);
    /// assert!(!storage.exists("mem://lake/in/a").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`copy_prefix`](Self::copy_prefix) and [`rename`](Self::rename). A file behind a
    /// link to a directory stays, and is `InvalidLocation`.
    pub fn rename_prefix(&self, from: impl IntoLocation, to: impl IntoLocation) -> Job<Copying> {
        let work = Work::Folder(from.to_location(), to.to_location());
        Job::new(self, Operation::Rename, work)
    }

    /// Copies the first object of each pair to the second, as [`copy_prefix`](Self::copy_prefix)
    /// does. A filter sees the last name of each source.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// let pairs = [("mem://lake/a", "mem://one/a"), ("mem://lake/a", "mem://two/a")];
    /// assert_eq!(storage.copy_many(pairs).await?.copied, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidLocation` if a destination is another pair's source or destination. Otherwise the
    /// first failure of [`copy`](Self::copy).
    pub fn copy_many(
        &self,
        pairs: impl IntoIterator<Item = (impl IntoLocation, impl IntoLocation)>,
    ) -> Job<Copying> {
        Job::new(self, Operation::Copy, Work::Objects(locate(pairs)))
    }

    /// Moves the first object of each pair to the second.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/a", "hello").await?;
    /// assert_eq!(storage.rename_many([("mem://lake/a", "mem://lake/b")]).await?.bytes, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`copy_many`](Self::copy_many) and [`rename`](Self::rename).
    pub fn rename_many(
        &self,
        pairs: impl IntoIterator<Item = (impl IntoLocation, impl IntoLocation)>,
    ) -> Job<Copying> {
        Job::new(self, Operation::Rename, Work::Objects(locate(pairs)))
    }

    /// Deletes the objects in a folder that `filter` admits. Links and folder markers stay.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/t/x/a.tmp", "").await?;
    /// storage.write("mem://lake/t/x/a.csv", "").await?;
    /// let scraps = sync::Filter::new(["*.tmp"], [])?;
    /// assert_eq!(storage.delete_matching("mem://lake/t", scraps).await?.deleted, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`delete_prefix`](Self::delete_prefix). A whole store needs `allow_root` unless
    /// the filter includes only some names.
    pub fn delete_matching(&self, prefix: impl IntoLocation, filter: Filter) -> Job<Deleting> {
        Job::new(self, Operation::Delete, Work::Delete(prefix.to_location())).filter(filter)
    }

    /// Counts the objects in a folder, and their bytes. Costs one listing.
    ///
    /// ```
    /// # use storage_io::*; use storage_mem as _;
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let storage = Storage::new();
    /// storage.write("mem://lake/t/x/a", "hello").await?;
    /// storage.write("mem://lake/t/b", "!").await?;
    /// let usage = storage.usage("mem://lake/t").depth(1).await?;
    /// assert_eq!((usage.total.objects, usage.total.bytes), (2, 6));
    /// assert_eq!(usage.folders[&"mem://lake/t/x/".parse()?].bytes, 5);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`list`](Self::list), but for what it [leaves out](Usage::left_out).
    pub fn usage(&self, prefix: impl IntoLocation) -> Measure {
        Measure::new(self.call(Operation::List, prefix))
    }
}

fn locate(pairs: impl IntoIterator<Item = (impl IntoLocation, impl IntoLocation)>) -> Pairs {
    let pairs = pairs.into_iter();
    pairs
        .map(|(from, to)| Ok((from.to_location()?, to.to_location()?)))
        .collect()
}

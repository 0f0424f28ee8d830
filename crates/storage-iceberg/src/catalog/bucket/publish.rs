//! Writing new metadata files, and pointing the catalog at them.

use futures::future::{join, join_all, ready};
use futures::stream;
use iceberg::{ErrorKind, Result};
use storage_io::{Effect, classify};

use super::directory::{Change, Directory};
use super::log::step;
use super::{BucketCatalog, MetadataFile};
use crate::error::not_applied;

/// How often a change is made anew because others won the race, while its requirements still held.
const MAX_ATTEMPTS: usize = 16;

/// One table's or view's part of a commit.
pub(super) struct NewVersion {
    /// `None` for a part that has been applied before.
    pub(super) change: Option<Change>,
    pub(super) file: MetadataFile,
    /// Whether `file` has yet to be written. A part that only holds requirements has none of its own.
    pub(super) is_new: bool,
    /// Old metadata files, to delete once it has landed.
    pub(super) expired: Vec<String>,
}

impl NewVersion {
    pub(super) fn new(change: Change, file: MetadataFile) -> Self {
        Self {
            change: Some(change),
            file,
            is_new: true,
            expired: Vec::new(),
        }
    }

    /// Holds only if `file` is still current, as `change` requires.
    pub(super) fn unchanged(change: Option<Change>, file: MetadataFile) -> Self {
        Self {
            change,
            file,
            is_new: false,
            expired: Vec::new(),
        }
    }
}

impl BucketCatalog {
    /// Publishes what `plan` makes of the catalog. It starts on the known state, which costs no
    /// request, and believes a refusal only from the latest.
    pub(super) async fn plan_and_publish<F: Future<Output = Result<Vec<NewVersion>>>>(
        &self,
        plan: impl Fn(Directory) -> F,
    ) -> Result<Vec<MetadataFile>> {
        let (mut directory, mut attempts) = (self.log.known(), 1);
        loop {
            match plan(directory).await {
                Ok(versions) => match self.publish(&versions, ready(Ok(()))).await {
                    Ok(()) => return Ok(versions.into_iter().map(|it| it.file).collect()),
                    Err(lost) if attempts < MAX_ATTEMPTS && was_overtaken(&lost) => {}
                    Err(error) => return Err(error),
                },
                Err(refusal) if attempts > 1 => return Err(refusal),
                Err(_) => {}
            }
            (directory, attempts) = (self.log.latest().await?, attempts + 1);
        }
    }

    /// Writes the new files, with `uploads` beside them, and commits all the changes or none.
    pub(super) async fn publish(
        &self,
        versions: &[NewVersion],
        uploads: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let new = Vec::from_iter(versions.iter().filter(|it| it.is_new).map(|it| &it.file));
        let writes = join_all(new.iter().map(|file| self.files.write(file)));
        let (written, uploaded) = join(writes, uploads).await;
        let steps = versions.iter().filter_map(|it| it.change.clone()).map(step);
        // Whatever became of the files, the catalog is unchanged.
        let committed = match written.into_iter().chain([uploaded]).collect() {
            Ok(()) => self.commit_steps(steps.collect()).await,
            Err(error) => Err(not_applied(error)),
        };
        let mut unused = Vec::new();
        match committed.as_ref().map_err(|failure| classify(failure)) {
            Ok(()) => {
                for version in versions {
                    if let Some(entry) = version.change.as_ref().and_then(Change::entry) {
                        self.files.keep(entry.uuid, version.file.clone());
                    }
                    unused.extend(version.expired.iter().cloned());
                }
            }
            Err(Some(found)) if found.effect() != Effect::NotApplied => {}
            Err(_) => unused.extend(new.iter().map(|file| file.location.clone())),
        }
        if !unused.is_empty()
            && let Err(error) = self.files.io.delete_stream(stream::iter(unused)).await
        {
            tracing::warn!(%error, "could not delete metadata files that are not in use");
        }
        committed
    }
}

/// Whether the catalog has changed since the plan, which is then refused or made anew.
fn was_overtaken(failure: &iceberg::Error) -> bool {
    use ErrorKind::{NamespaceNotFound, TableAlreadyExists, TableNotFound};
    failure.retryable()
        || matches!(
            failure.kind(),
            NamespaceNotFound | TableAlreadyExists | TableNotFound
        )
}

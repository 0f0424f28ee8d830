//! The manifests and manifest lists that one group of commits writes.
//!
//! Small ones wait in memory, so that all go to the store at once when the commit is sent.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::Result;
use iceberg::io::FileIO;
use iceberg::spec::{
    FormatVersion, ManifestFile, ManifestList, ManifestListWriter, ManifestWriter,
    ManifestWriterBuilder, SnapshotRef,
};
use iceberg::table::Table;
use lru::LruCache;
use parking_lot::Mutex;
use uuid::Uuid;

use super::manifests::{self, READS_AT_ONCE, in_task};
use super::{TableFile, settings};

const MAX_UNSENT_BYTES: usize = 8 << 20;
const SCRATCH: &str = "memory://scratch";

/// A table's recent manifest lists, by path.
pub(super) type Lists = Arc<Mutex<LruCache<String, Arc<Vec<ManifestFile>>>>>;

pub(super) struct Staging {
    /// The head of the current attempt.
    pub(super) table: Table,
    lists: Lists,
    written: Mutex<Vec<String>>,
    unsent: Mutex<Vec<(String, Bytes)>>,
}

/// What a new manifest says of a file.
#[derive(Clone, Copy)]
pub(super) enum Status {
    /// With this data sequence number, or else the snapshot's.
    Added(Option<i64>),
    Kept,
    Removed,
}

/// A snapshot's place in the table.
pub(super) struct Position {
    pub(super) snapshot_id: i64,
    pub(super) parent_id: Option<i64>,
    pub(super) sequence_number: i64,
    pub(super) first_row_id: u64,
}

impl Staging {
    pub(super) fn new(table: Table, lists: Lists) -> Self {
        Self {
            table,
            lists,
            written: Mutex::default(),
            unsent: Mutex::default(),
        }
    }

    pub(super) async fn list(&self, snapshot: &SnapshotRef) -> Result<Arc<Vec<ManifestFile>>> {
        let path = snapshot.manifest_list();
        if let Some(known) = self.lists.lock().get(path) {
            return Ok(known.clone());
        }
        self.upload_if(|unsent| unsent == path).await?;
        let list = Arc::new(manifests::list(&self.table, snapshot).await?);
        self.lists.lock().put(path.to_owned(), list.clone());
        Ok(list)
    }

    pub(super) async fn read_all(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> Result<BoxStream<'static, Result<(ManifestFile, Vec<TableFile>)>>> {
        let is_wanted = |path: &str| manifests.iter().any(|m| m.manifest_path == path);
        self.upload_if(is_wanted).await?;
        Ok(manifests::read_all(&self.table, manifests).boxed())
    }

    /// Writes manifests of about the table's target size, apart for each content, spec and schema.
    pub(super) async fn write_manifests(
        &self,
        snapshot_id: i64,
        mut entries: Vec<(TableFile, Status)>,
    ) -> Result<Vec<ManifestFile>> {
        let table = self.table.metadata();
        let (version, target) = (table.format_version(), settings::manifest_size(table)?);
        let sort = |file: &TableFile| (file.is_data(), file.spec_id(), file.schema.schema_id());
        entries.sort_by_key(|(file, _)| sort(file));
        // Old manifests do not say which schema is theirs, so the ids alone prove nothing.
        let is_alike = |a: &TableFile, b: &TableFile| {
            sort(a) == sort(b) && (Arc::ptr_eq(&a.schema, &b.schema) || a.schema == b.schema)
        };
        let mut written = Vec::new();
        for alike in entries.chunk_by(|(a, _), (b, _)| is_alike(a, b)) {
            let per_manifest = (target / entry_size(&alike[0].0)).max(1) as usize;
            for entries in alike.chunks(per_manifest) {
                let encoded = in_task(encode(version, snapshot_id, entries.to_vec()));
                let (mut manifest, bytes) = encoded.await?;
                manifest.manifest_path =
                    self.stage(format!("{}-m0", Uuid::new_v4()), bytes).await?;
                written.push(manifest);
            }
        }
        Ok(written)
    }

    /// Gives the list's path, and in format 3 the row id that is next after it.
    pub(super) async fn write_list(
        &self,
        at: &Position,
        manifests: Vec<ManifestFile>,
    ) -> Result<(String, Option<u64>)> {
        let (memory, version) = (
            FileIO::new_with_memory(),
            self.table.metadata().format_version(),
        );
        let output = memory.new_output(SCRATCH)?.writer().await?;
        let (id, parent, number) = (at.snapshot_id, at.parent_id, at.sequence_number);
        let mut writer = match version {
            FormatVersion::V1 => ManifestListWriter::v1(output, id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(output, id, parent, number),
            FormatVersion::V3 => {
                ManifestListWriter::v3(output, id, parent, number, Some(at.first_row_id))
            }
        };
        writer.add_manifests(manifests.into_iter())?;
        let next_row_id = writer.next_row_id();
        writer.close().await?;
        let bytes = memory.new_input(SCRATCH)?.read().await?;
        // Read back for the numbers that the writer has assigned.
        let list = ManifestList::parse_with_version(&bytes, version)?.consume_entries();
        let list = Arc::new(Vec::from_iter(list));
        let path = self
            .stage(format!("snap-{id}-1-{}", Uuid::new_v4()), bytes)
            .await?;
        self.lists.lock().put(path.clone(), list);
        Ok((path, next_row_id))
    }

    async fn stage(&self, name: String, bytes: Bytes) -> Result<String> {
        let path = format!("{}/{name}.avro", self.table.metadata().metadata_location()?);
        self.written.lock().push(path.clone());
        self.unsent.lock().push((path.clone(), bytes));
        let waiting: usize = self.unsent.lock().iter().map(|file| file.1.len()).sum();
        self.upload_if(|_| waiting > MAX_UNSENT_BYTES).await?;
        Ok(path)
    }

    pub(super) async fn upload(&self) -> Result<()> {
        self.upload_if(|_| true).await
    }

    /// Sends all that waits, if the path of any of it `is_needed`.
    async fn upload_if(&self, is_needed: impl Fn(&str) -> bool) -> Result<()> {
        let unsent = self.unsent.lock().clone();
        if !unsent.iter().any(|(path, _)| is_needed(path)) {
            return Ok(());
        }
        let send = |(path, bytes): (String, Bytes)| async move {
            self.table.file_io().new_output(&path)?.write(bytes).await?;
            self.unsent.lock().retain(|(waiting, _)| *waiting != path);
            Ok(())
        };
        let sends: Vec<_> = unsent.into_iter().map(send).collect();
        stream::iter(sends)
            .buffer_unordered(READS_AT_ONCE)
            .try_collect()
            .await
    }

    /// Deletes all that was written but `used`.
    pub(super) async fn clean_up(&self, used: &HashSet<String>) {
        let mut unused = std::mem::take(&mut *self.written.lock());
        unused.retain(|path| !used.contains(path));
        // A copy of an attempt that was refused can have landed even so.
        let snapshots = self.table.metadata().snapshots();
        let landed: HashSet<_> = snapshots.map(|it| it.manifest_list()).collect();
        if !unused.is_empty()
            && !unused.iter().any(|path| landed.contains(&**path))
            && let Err(error) = self
                .table
                .file_io()
                .delete_stream(stream::iter(unused))
                .await
        {
            tracing::warn!(%error, "could not delete the manifests of an attempt that did not land");
        }
    }
}

/// About how many bytes the file's entry takes in a manifest.
fn entry_size(file: &TableFile) -> u64 {
    (file.path().len() + 40 + 40 * file.data_file().value_counts().len()) as u64
}

/// `entries` are alike, and there is at least one.
async fn encode(
    version: FormatVersion,
    snapshot_id: i64,
    entries: Vec<(TableFile, Status)>,
) -> Result<(ManifestFile, Bytes)> {
    let (memory, first) = (FileIO::new_with_memory(), &entries[0].0);
    let (schema, spec) = (first.schema.clone(), (*first.spec).clone());
    let output = memory.new_output(SCRATCH)?;
    let builder = ManifestWriterBuilder::new(output, Some(snapshot_id), schema, spec);
    let mut writer = match (version, first.is_data()) {
        (FormatVersion::V1, _) => builder.build_v1(),
        (FormatVersion::V2, true) => builder.build_v2_data(),
        (FormatVersion::V2, false) => builder.build_v2_deletes(),
        (FormatVersion::V3, true) => builder.build_v3_data(),
        (FormatVersion::V3, false) => builder.build_v3_deletes(),
    };
    for (file, status) in entries {
        add(&mut writer, &file, status)?;
    }
    let manifest = writer.write_manifest_file().await?;
    Ok((manifest, memory.new_input(SCRATCH)?.read().await?))
}

fn add(writer: &mut ManifestWriter, file: &TableFile, status: Status) -> Result<()> {
    const INHERIT: i64 = -1;
    let (entry, data) = (&file.entry, file.data_file().clone());
    let number = entry.sequence_number.unwrap_or(0);
    // Early writers of format 2 left the file's own number out.
    let file_number = entry.file_sequence_number.or(Some(number));
    match status {
        Status::Added(number) => writer.add_file(data, number.unwrap_or(INHERIT)),
        Status::Kept => {
            writer.add_existing_file(data, entry.snapshot_id.unwrap_or(0), number, file_number)
        }
        Status::Removed => writer.add_delete_file(data, number, file_number),
    }
}

//! Reading manifests, and telling from a manifest list which of them to read.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use iceberg::spec::{
    ManifestContentType, ManifestFile, PartitionSpec, PartitionSpecRef, PrimitiveType, Schema,
    SnapshotRef, TableMetadata, Transform,
};
use iceberg::table::Table;
use iceberg::{Error, ErrorKind, Result};

use super::TableFile;
use super::file::{Partition, spec_of};
use super::filter::{Filter, Matches, Stats};

pub(crate) const READS_AT_ONCE: usize = 32;
/// A parsed manifest takes some ten times its size in memory, so few large ones are read at once.
const BYTES_AT_ONCE: i64 = 32 << 20;

pub(crate) async fn list(table: &Table, snapshot: &SnapshotRef) -> Result<Vec<ManifestFile>> {
    let list = table.manifest_list_reader(snapshot).load().await?;
    Ok(list.consume_entries().into_iter().collect())
}

/// Every entry of `manifest`, also those of removed files. It is parsed in a task of its own.
pub(crate) async fn read(table: &Table, manifest: &ManifestFile) -> Result<Vec<TableFile>> {
    let (reader, owned) = (table.manifest_reader(), manifest.clone());
    let read = in_task(async move { reader.read(&owned).await }).await;
    // iceberg-rust calls a manifest invalid for a name that other engines accept.
    if matches!(&read, Err(error) if error.kind() == ErrorKind::DataInvalid)
        && let Ok((schema, spec)) = spec_of(table.metadata(), manifest.partition_spec_id)
    {
        check_field_names(spec, schema)?;
    }
    let (entries, metadata) = read?.into_parts();
    check_field_names(&metadata.partition_spec, &metadata.schema)?;
    let (schema, spec) = (metadata.schema, metadata.partition_spec);
    let spec = Arc::new(spec.with_spec_id(manifest.partition_spec_id));
    let file = |entry| TableFile {
        schema: schema.clone(),
        spec: spec.clone(),
        entry,
        written_for: None,
    };
    Ok(entries.into_iter().map(file).collect())
}

/// The entries of each of `manifests`, in order.
pub(crate) fn read_all(
    table: &Table,
    manifests: Vec<ManifestFile>,
) -> impl Stream<Item = Result<(ManifestFile, Vec<TableFile>)>> + Send + use<> {
    let (table, at_once) = (table.clone(), at_once(&manifests));
    let read_one = move |manifest| {
        let table = table.clone();
        async move { read(&table, &manifest).await.map(|files| (manifest, files)) }
    };
    stream::iter(manifests).map(read_one).buffered(at_once)
}

pub(crate) fn at_once(manifests: &[ManifestFile]) -> usize {
    let largest = manifests.iter().map(|m| m.manifest_length).max();
    (BYTES_AT_ONCE / largest.unwrap_or(0).max(1)).clamp(1, READS_AT_ONCE as i64) as usize
}

/// Runs work that keeps a core busy beside its caller, from now on, and makes its panic an error.
pub(crate) fn in_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let failed = |cause| Error::new(ErrorKind::Unexpected, "a task failed").with_source(cause);
    let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work));
    async move { task.await.map_err(failed)? }
}

/// Refuses a spec whose manifests iceberg-rust would misread.
pub(super) fn check_field_names(spec: &PartitionSpec, schema: &Schema) -> Result<()> {
    for field in spec.fields() {
        let name = &field.name;
        // Other engines escape such a name in a manifest. iceberg-rust would lose the values.
        let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let why = match schema.field_by_name(name) {
            _ if !is_plain => "must have only letters, digits and `_`",
            // As when Java drops a field in format 1: it stays, with the transform `void`.
            Some(column)
                if column.id != field.source_id || field.transform != Transform::Identity =>
            {
                "must not be that of a column whose values it does not hold"
            }
            _ => continue,
        };
        let why = format!("the name of the partition field {name:?} {why}");
        return Err(Error::new(ErrorKind::FeatureUnsupported, why));
    }
    Ok(())
}

/// A manifest's path, and what its entries inherit. For one that an earlier snapshot of the same
/// commit adds, that differs from one attempt to the next.
pub(super) type ManifestId = (String, i64, Option<u64>);

pub(super) fn id_of(manifest: &ManifestFile) -> ManifestId {
    let path = manifest.manifest_path.clone();
    (path, manifest.sequence_number, manifest.first_row_id)
}

/// iceberg-rust cannot write a manifest with the first of these, or read one with the others.
pub(super) fn check_partition_types(file: &TableFile) -> Result<()> {
    use PrimitiveType::{TimestampNs, TimestamptzNs, Uuid};
    let fields = file.spec.fields().iter();
    for field in fields.filter(|field| field.transform == Transform::Identity) {
        let source = file.schema.field_by_id(field.source_id);
        let of = source.and_then(|source| source.field_type.as_primitive_type());
        let by = match of {
            Some(Uuid) => "a UUID",
            Some(TimestampNs | TimestamptzNs) => "nanoseconds",
            _ => continue,
        };
        let why = format!("iceberg-rust cannot store files that are partitioned by {by}");
        return Err(Error::new(ErrorKind::FeatureUnsupported, why));
    }
    Ok(())
}

pub(crate) fn is_live(manifest: &ManifestFile) -> bool {
    manifest.has_added_files() || manifest.has_existing_files()
}

pub(crate) fn holds_data(manifest: &ManifestFile) -> bool {
    manifest.content == ManifestContentType::Data
}

pub(crate) fn may_match(table: &TableMetadata, manifest: &ManifestFile, filter: &Filter) -> bool {
    let summaries = summaries(table, manifest);
    summaries.is_none_or(|(spec, fields)| filter.of_summaries(spec, &fields) != Matches::None)
}

pub(super) fn may_hold(
    table: &TableMetadata,
    manifest: &ManifestFile,
    partitions: &HashSet<Partition>,
) -> bool {
    let fields = summaries(table, manifest).map_or_else(Vec::new, |(_, fields)| fields);
    partitions.iter().any(|Partition(spec_id, values)| {
        let mut pairs = fields.iter().zip(values);
        *spec_id == manifest.partition_spec_id && pairs.all(|(f, value)| f.may_hold(value.as_ref()))
    })
}

fn summaries<'a>(
    table: &'a TableMetadata,
    manifest: &ManifestFile,
) -> Option<(&'a PartitionSpecRef, Vec<Stats>)> {
    let (schema, spec) = spec_of(table, manifest.partition_spec_id).ok()?;
    let types = spec.partition_type(schema).ok()?;
    let fields = manifest.partitions.as_ref()?.iter().zip(types.fields());
    let fields = fields.map(|(summary, field)| {
        Some(Stats::of_summary(
            summary,
            field.field_type.as_primitive_type()?,
        ))
    });
    Some((spec, fields.collect::<Option<_>>()?))
}

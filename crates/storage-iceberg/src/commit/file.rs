//! A data or delete file with its partition spec, and which files a delete file reaches.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::Result;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH_COLUMN;
use iceberg::spec::{
    DataContentType, DataFile, DataFileFormat, Datum, Literal, ManifestEntry, ManifestEntryRef,
    ManifestStatus, PartitionSpecRef, PrimitiveLiteral, SchemaRef, TableMetadata,
};
use iceberg::table::Table;
use uuid::Uuid;

use super::filter::{Stats, differ_in_unit, widened};
use crate::error::invalid;

/// A data or delete file, with the partition spec that it was written for.
#[derive(Debug, Clone)]
pub struct TableFile {
    /// A schema that has the spec's source columns.
    pub(crate) schema: SchemaRef,
    pub(crate) spec: PartitionSpecRef,
    pub(crate) entry: ManifestEntryRef,
    /// The only table that may take it, if that is known.
    pub(crate) written_for: Option<Uuid>,
}

/// A spec's id and its values. Equal values are equal here, whatever their type was promoted to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Partition(pub(crate) i32, pub(crate) Vec<Option<PrimitiveLiteral>>);

/// A path, and for a deletion vector its offset, as several share one file.
pub(crate) type FileId = (String, Option<i64>);

impl TableFile {
    /// A file that was written for the default partition spec of `table`.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if its partition values do not fit the spec.
    pub fn new(table: &Table, file: DataFile) -> Result<Self> {
        Self::in_spec(table, table.metadata().default_partition_spec_id(), file)
    }

    /// A file that was written for any partition spec of `table`.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if the table has no such spec, or the partition values do not fit it.
    pub fn in_spec(table: &Table, spec_id: i32, file: DataFile) -> Result<Self> {
        let (schema, spec) = spec_of(table.metadata(), spec_id)?;
        Self::from_parts(schema.clone(), spec.clone(), file)
    }

    pub(crate) fn from_parts(
        schema: SchemaRef,
        spec: PartitionSpecRef,
        file: DataFile,
    ) -> Result<Self> {
        let types = spec.partition_type(&schema)?;
        let (types, values) = (types.fields(), file.partition().fields());
        let mut pairs = types.iter().zip(values);
        let fits =
            pairs.all(
                |(field, value)| match (field.field_type.as_primitive_type(), value) {
                    (Some(own), Some(Literal::Primitive(value))) => own.compatible(value),
                    (own, value) => own.is_some() && value.is_none(),
                },
            );
        if !fits || types.len() != values.len() {
            let (path, id) = (file.file_path(), spec.spec_id());
            return Err(invalid(format!(
                "the partition values of `{path}` do not fit the table's spec {id}"
            )));
        }
        let entry = ManifestEntry::builder().status(ManifestStatus::Added);
        let entry = Arc::new(entry.data_file(file).build());
        Ok(Self {
            schema,
            spec,
            entry,
            written_for: None,
        })
    }

    /// Its path, content, partition values and statistics.
    pub fn data_file(&self) -> &DataFile {
        self.entry.data_file()
    }

    /// Its location.
    pub fn path(&self) -> &str {
        self.entry.file_path()
    }

    /// The id of its partition spec.
    pub fn spec_id(&self) -> i32 {
        self.spec.spec_id()
    }

    /// Its data sequence number, if it was read from a table.
    pub fn sequence_number(&self) -> Option<i64> {
        self.entry.sequence_number()
    }

    /// Whether it holds rows, and not deletes.
    pub fn is_data(&self) -> bool {
        self.entry.content_type() == DataContentType::Data
    }

    pub(crate) fn is_equality_deletes(&self) -> bool {
        self.entry.content_type() == DataContentType::EqualityDeletes
    }

    /// Deletion vectors are position deletes too.
    pub(crate) fn is_position_deletes(&self) -> bool {
        self.entry.content_type() == DataContentType::PositionDeletes
    }

    pub(crate) fn is_deletion_vector(&self) -> bool {
        self.entry.file_format() == DataFileFormat::Puffin
    }

    pub(crate) fn id(&self) -> FileId {
        (self.path().to_owned(), self.data_file().content_offset())
    }

    pub(crate) fn partition(&self) -> Partition {
        let values = self.data_file().partition().iter();
        let values = values.map(|value| value?.as_primitive_literal().map(widened));
        Partition(self.spec_id(), values.collect())
    }

    /// The one data file that these position deletes are for, if they say.
    pub(crate) fn target(&self) -> Option<String> {
        let file = self.data_file();
        let lower = file.lower_bounds().get(&PATH_COLUMN);
        let only = lower.filter(|_| lower == file.upper_bounds().get(&PATH_COLUMN));
        let target = file
            .referenced_data_file()
            .or(only.map(Datum::to_human_string));
        target.filter(|_| self.is_position_deletes())
    }

    /// Whether these deletes, which are for the partition of `data`, may reach a row of it.
    fn may_reach(&self, data: &TableFile) -> bool {
        // A delete file that is not in a table yet is newer than all data.
        let own = self.sequence_number().unwrap_or(i64::MAX);
        let theirs = data.sequence_number().unwrap_or(0);
        let stats = |file: &TableFile, column| Stats::of_column(file.data_file(), column);
        if self.is_position_deletes() {
            let path = PrimitiveLiteral::String(data.path().to_owned());
            return theirs <= own && stats(self, PATH_COLUMN).may_hold(Some(&path));
        }
        let mut columns = self.data_file().equality_ids().into_iter().flatten();
        let may_overlap = |column| {
            differ_in_unit(&self.schema, &data.schema, column)
                || stats(self, column).may_overlap(&stats(data, column))
        };
        theirs < own && columns.all(may_overlap)
    }
}

/// A spec of the table, and the newest schema that has its source columns.
pub(crate) fn spec_of(table: &TableMetadata, id: i32) -> Result<(&SchemaRef, &PartitionSpecRef)> {
    let missing = || invalid(format!("the table has no usable partition spec {id}"));
    let spec = table.partition_spec_by_id(id).ok_or_else(missing)?;
    let has_sources = |schema: &&SchemaRef| {
        let mut sources = spec.fields().iter().map(|field| field.source_id);
        sources.all(|source| schema.field_by_id(source).is_some())
    };
    let rank = |s: &&SchemaRef| (s.schema_id() == table.current_schema_id(), s.schema_id());
    let schema = table.schemas_iter().filter(has_sources).max_by_key(rank);
    Ok((schema.ok_or_else(missing)?, spec))
}

/// Data files, arranged to find those that a delete file applies to.
#[derive(Debug, Default)]
pub(crate) struct DataIndex {
    by_path: HashMap<String, TableFile>,
    by_partition: HashMap<Partition, Vec<TableFile>>,
}

impl DataIndex {
    pub(crate) fn get(&self, path: &str) -> Option<&TableFile> {
        self.by_path.get(path)
    }

    pub(crate) fn len(&self) -> usize {
        self.by_path.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_path.is_empty()
    }

    /// The files of which `deletes` may delete a row.
    pub(crate) fn reached_by<'a>(
        &'a self,
        deletes: &'a TableFile,
    ) -> impl Iterator<Item = &'a TableFile> + Send {
        let near: Box<dyn Iterator<Item = _> + Send> = match deletes.target() {
            Some(path) => Box::new(self.get(&path).into_iter()),
            None if deletes.is_equality_deletes() && deletes.spec.is_unpartitioned() => {
                Box::new(self.by_path.values())
            }
            None => Box::new(
                self.by_partition
                    .get(&deletes.partition())
                    .into_iter()
                    .flatten(),
            ),
        };
        near.filter(|data| deletes.may_reach(data))
    }
}

/// Delete files are left out.
impl<'a> FromIterator<&'a TableFile> for DataIndex {
    fn from_iter<I: IntoIterator<Item = &'a TableFile>>(files: I) -> Self {
        let mut index = Self::default();
        for file in files.into_iter().filter(|file| file.is_data()) {
            index.by_path.insert(file.path().to_owned(), file.clone());
            let neighbours = index.by_partition.entry(file.partition()).or_default();
            neighbours.push(file.clone());
        }
        index
    }
}

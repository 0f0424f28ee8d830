//! Loading a delete file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use futures::TryStreamExt;
use iceberg::Result;
use iceberg::metadata_columns::{delete_file_path_field, delete_file_pos_field};
use iceberg::spec::{Schema, TableMetadata};
use iceberg::table::Table;
use roaring::RoaringTreemap;

use super::column::Column;
use super::field_ids::FieldIds;
use super::keys::KeySet;
use super::positions;
use super::read::Source;
use crate::commit::TableFile;
use crate::error::invalid;

type Positions = HashMap<String, RoaringTreemap>;

#[derive(Clone)]
pub(super) enum Deletes {
    /// By the path of the data file.
    Positions(Arc<Positions>),
    Keys(Arc<KeySet>),
}

impl Deletes {
    pub(super) async fn load(table: &Table, file: &TableFile, ids: &FieldIds) -> Result<Self> {
        if file.is_deletion_vector() {
            let vector = positions::read_vector(table.file_io(), file).await?;
            return Ok(Self::Positions(Arc::new([vector].into())));
        }
        let source = Source::open(table.file_io(), file).await?;
        if file.is_position_deletes() {
            return Ok(Self::Positions(Arc::new(
                read_positions(source, file).await?,
            )));
        }
        let (mut keys, ids) = (
            KeySet::new(key_columns(table.metadata(), file)?),
            ids.of_file(file),
        );
        let mut batches = source.read(&keys.roots(), &ids)?;
        while let Some(batch) = batches.try_next().await? {
            keys.add(&batch, &ids)?;
        }
        Ok(Self::Keys(Arc::new(keys)))
    }
}

/// Deletes by a column that was dropped still apply.
fn key_columns(table: &TableMetadata, file: &TableFile) -> Result<Vec<Column>> {
    let unusable = || {
        invalid(format!(
            "`{}` does not say by which columns it deletes",
            file.path()
        ))
    };
    let column = |id| {
        let schemas = table
            .schemas_iter()
            .filter(|schema| schema.field_by_id(id).is_some());
        let newest =
            schemas.max_by_key(|s| (s.schema_id() == table.current_schema_id(), s.schema_id()));
        Column::new(newest.ok_or_else(unusable)?, id)
    };
    let ids = file
        .data_file()
        .equality_ids()
        .filter(|ids| !ids.is_empty());
    ids.ok_or_else(unusable)?.into_iter().map(column).collect()
}

async fn read_positions(source: Source, file: &TableFile) -> Result<Positions> {
    let fields = [
        delete_file_path_field().clone(),
        delete_file_pos_field().clone(),
    ];
    let (schema, ids) = (
        Schema::builder().with_fields(fields.clone()).build()?,
        FieldIds::default(),
    );
    let columns = [
        Column::new(&schema, fields[0].id)?,
        Column::new(&schema, fields[1].id)?,
    ];
    let (mut batches, mut all) = (source.read(&fields, &ids)?, Positions::new());
    while let Some(batch) = batches.try_next().await? {
        let (paths, positions) = (
            columns[0].array(&batch, &ids)?,
            columns[1].array(&batch, &ids)?,
        );
        let positions = positions.as_primitive::<Int64Type>();
        for row in paths.as_string::<i32>().iter().zip(positions) {
            let (Some(path), Some(position @ 0..)) = row else {
                return Err(invalid(format!(
                    "`{}` has a delete with no position",
                    file.path()
                )));
            };
            match all.get_mut(path) {
                Some(own) => drop(own.insert(position as u64)),
                None => drop(all.insert(path.to_owned(), [position as u64].into())),
            }
        }
    }
    Ok(all)
}

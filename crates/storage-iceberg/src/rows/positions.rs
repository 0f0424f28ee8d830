//! Deletes by position: the Parquet files of format 2, and the deletion vectors of format 3.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use iceberg::Result;
use iceberg::io::FileIO;
use iceberg::metadata_columns::RESERVED_FIELD_ID_POS;
use iceberg::puffin::{Blob, CompressionCodec, DELETION_VECTOR_V1, PuffinWriter};
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, TableMetadata};
use roaring::RoaringTreemap;

use super::layout::Layout;
use super::output::Output;
use super::parquet::PartitionWriter;
use super::partition::Place;
use crate::commit::TableFile;
use crate::error::invalid;

const ROWS_AT_ONCE: usize = 8192;
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];
/// In a Puffin file, the blobs follow one another from here on.
const FIRST_BLOB: i64 = 4;
/// A vector's snapshot and sequence number are its manifest's.
const INHERITED: i64 = -1;

pub(super) async fn write_parquet(
    table: &TableMetadata,
    output: &Output,
    data: &TableFile,
    positions: &RoaringTreemap,
) -> Result<Vec<TableFile>> {
    let layout = Arc::new(Layout::of_position_deletes(table)?);
    let mut writer = PartitionWriter::new(output, &layout, Place::of(table, data)?);
    let mut positions = positions.iter();
    loop {
        let some = Vec::from_iter(positions.by_ref().take(ROWS_AT_ONCE).map(|at| at as i64));
        if some.is_empty() {
            return writer.finish().await;
        }
        let paths = StringArray::from_iter_values(repeat_n(data.path(), some.len()));
        let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(Int64Array::from(some))];
        writer
            .write(&RecordBatch::try_new(layout.arrow.clone(), columns)?)
            .await?;
    }
}

/// Writes one Puffin file, with a vector for each data file.
pub(super) async fn write_vectors(
    table: &TableMetadata,
    output: &Output,
    vectors: Vec<(TableFile, RoaringTreemap)>,
) -> Result<Vec<TableFile>> {
    if vectors.is_empty() {
        return Ok(Vec::new());
    }
    let file = output.create("", "-deletes.puffin")?;
    let mut writer = PuffinWriter::new(&file, HashMap::new(), false).await?;
    let (mut entries, mut offset) = (Vec::new(), FIRST_BLOB);
    for (data, positions) in vectors {
        let bytes = encode(&positions)?;
        let mut entry = DataFileBuilder::default();
        entry
            .content(DataContentType::PositionDeletes)
            .file_format(DataFileFormat::Puffin)
            .file_path(file.location().to_owned())
            .record_count(positions.len())
            .referenced_data_file(Some(data.path().to_owned()))
            .content_offset(Some(offset))
            .content_size_in_bytes(Some(bytes.len() as i64));
        entries.push((Place::of(table, &data)?, entry));
        offset += bytes.len() as i64;
        let properties = [
            ("referenced-data-file".to_owned(), data.path().to_owned()),
            ("cardinality".to_owned(), positions.len().to_string()),
        ];
        let blob = Blob::builder()
            .r#type(DELETION_VECTOR_V1.to_owned())
            .fields(vec![RESERVED_FIELD_ID_POS])
            .snapshot_id(INHERITED)
            .sequence_number(INHERITED)
            .data(bytes)
            .properties(properties.into());
        writer.add(blob.build(), CompressionCodec::None).await?;
    }
    let size = writer.close().await?.size;
    let entries = entries.iter_mut();
    entries
        .map(|(place, entry)| place.file(entry.file_size_in_bytes(size)))
        .collect()
}

/// Gives the path of its data file too.
pub(super) async fn read_vector(io: &FileIO, file: &TableFile) -> Result<(String, RoaringTreemap)> {
    let damaged = || invalid(format!("a deletion vector in `{}` is damaged", file.path()));
    let (entry, number) = (file.data_file(), |n: Option<i64>| u64::try_from(n?).ok());
    let place = number(entry.content_offset()).zip(number(entry.content_size_in_bytes()));
    let ((start, length), target) = place.zip(file.target()).ok_or_else(damaged)?;
    let reader = io.new_input(file.path())?.reader().await?;
    let positions = decode(&reader.read(start..start + length).await?);
    let positions = positions.filter(|positions| positions.len() == entry.record_count());
    Ok((target, positions.ok_or_else(damaged)?))
}

fn encode(positions: &RoaringTreemap) -> Result<Vec<u8>> {
    let mut body = VECTOR_MAGIC.to_vec();
    positions.serialize_into(&mut body)?;
    let (length, checksum) = (u32::try_from(body.len())?, crc_fast::crc32_iso_hdlc(&body));
    Ok([&length.to_be_bytes()[..], &body, &checksum.to_be_bytes()].concat())
}

fn decode(blob: &[u8]) -> Option<RoaringTreemap> {
    let (body, checksum) = blob.get(size_of::<u32>()..)?.split_last_chunk()?;
    let is_whole = crc_fast::crc32_iso_hdlc(body) == u32::from_be_bytes(*checksum);
    RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole)?).ok()
}

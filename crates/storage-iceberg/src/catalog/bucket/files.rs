//! Metadata files as they are stored, and the recent ones in memory. A file never changes, so the
//! memory is never stale.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use iceberg::Result;
use iceberg::io::FileIO;
use lru::LruCache;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use super::directory::Entry;
use crate::error::invalid;

const MAX_FILE_BYTES: u64 = 256 << 20;
const KEPT_BYTES: usize = 64 << 20;

/// iceberg-rust writes these lists in no order, and other engines show and use them as they come.
const SORTED_BY: [(&str, &[&str]); 5] = [
    ("snapshots", &["sequence-number", "timestamp-ms"]),
    ("schemas", &["schema-id"]),
    ("partition-specs", &["spec-id"]),
    ("sort-orders", &["order-id"]),
    ("versions", &["version-id"]),
];

/// One version of the metadata of a table or a view.
#[derive(Clone)]
#[non_exhaustive]
pub struct MetadataFile {
    /// Where it is.
    pub location: String,
    /// What it holds, unpacked. It may have fields that iceberg-rust does not know.
    pub json: Bytes,
}

impl MetadataFile {
    pub(super) fn new(location: String, mut value: Value) -> Result<Self> {
        for (list, fields) in SORTED_BY {
            if let Some(Value::Array(items)) = value.get_mut(list) {
                let key = |item: &Value| Vec::from_iter(fields.iter().map(|it| item[it].as_i64()));
                items.sort_by_cached_key(key);
            }
        }
        let json = serde_json::to_vec(&value)?.into();
        check_size(Self { location, json })
    }

    /// Reads it as `TableMetadata` or `ViewMetadata`.
    ///
    /// # Errors
    ///
    /// `DataInvalid` if it is not that.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json).map_err(|error| {
            let why = format!(
                "`{}` is no metadata that iceberg-rust can read",
                self.location
            );
            invalid(why).with_source(error)
        })
    }
}

impl std::fmt::Debug for MetadataFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MetadataFile").field(&self.location).finish()
    }
}

pub(super) struct Files {
    pub(super) io: FileIO,
    /// The last file of each table or view, and the bytes of them all.
    recent: Mutex<(LruCache<Uuid, MetadataFile>, usize)>,
}

impl Files {
    pub(super) fn new(io: FileIO) -> Self {
        let recent = Mutex::new((LruCache::unbounded(), 0));
        Self { io, recent }
    }

    pub(super) async fn of(&self, entry: &Entry) -> Result<MetadataFile> {
        let kept = self.recent.lock().0.get(&entry.uuid).cloned();
        if let Some(file) = kept.filter(|file| file.location == entry.metadata) {
            return Ok(file);
        }
        let file = self.read(&entry.metadata).await?;
        self.keep(entry.uuid, file.clone());
        Ok(file)
    }

    pub(super) fn forget(&self, uuid: Uuid) {
        let (files, bytes) = &mut *self.recent.lock();
        *bytes -= files.pop(&uuid).map_or(0, |old| old.json.len());
    }

    pub(super) fn keep(&self, uuid: Uuid, file: MetadataFile) {
        let (files, bytes) = &mut *self.recent.lock();
        *bytes += file.json.len();
        *bytes -= files.put(uuid, file).map_or(0, |old| old.json.len());
        while *bytes > KEPT_BYTES
            && let Some((_, old)) = files.pop_lru()
        {
            *bytes -= old.json.len();
        }
    }

    /// For a file that a caller names, which may be anything.
    pub(super) async fn read_foreign(&self, location: &str) -> Result<MetadataFile> {
        match self.io.new_input(location)?.metadata().await?.size {
            0..=MAX_FILE_BYTES => self.read(location).await,
            _ => Err(too_large(location)),
        }
    }

    async fn read(&self, location: &str) -> Result<MetadataFile> {
        let (mut json, location) = (self.io.new_input(location)?.read().await?, location.into());
        if json.starts_with(&[0x1f, 0x8b]) {
            let mut unpacked = Vec::new();
            let mut gzip = GzDecoder::new(&*json).take(MAX_FILE_BYTES + 1);
            let read = gzip.read_to_end(&mut unpacked);
            read.map_err(|why| invalid(format!("`{location}` is damaged")).with_source(why))?;
            json = unpacked.into();
        }
        check_size(MetadataFile { location, json })
    }

    /// The file's name says whether it is packed.
    pub(super) async fn write(&self, file: &MetadataFile) -> Result<()> {
        let mut stored = file.json.clone();
        if file.location.ends_with(".gz.metadata.json") {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
            gzip.write_all(&stored)?;
            stored = gzip.finish()?.into();
        }
        self.io.new_output(&file.location)?.write(stored).await
    }
}

fn check_size(file: MetadataFile) -> Result<MetadataFile> {
    match file.json.len() as u64 {
        0..=MAX_FILE_BYTES => Ok(file),
        _ => Err(too_large(&file.location)),
    }
}

fn too_large(location: &str) -> iceberg::Error {
    invalid(format!(
        "`{location}` has more than the {MAX_FILE_BYTES} bytes that metadata may have"
    ))
}

//! The handle that `--handle`, `--config` and `--set` describe.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use storage_bundle::{Error, ErrorKind, Location, Properties, Storage, keys};
use tracing::subscriber::NoSubscriber;

use crate::args::Args;
use crate::failure::Failure;
use crate::watch::Watch;

/// Half of the 256 MiB that the command stays under, to leave room for sockets and the allocator.
const BYTES_IN_FLIGHT: &str = "128MiB";

/// More than either parser accepts, so that they name their own limits.
const MAX_FILE_READ: u64 = 65 << 20;

pub(crate) fn open(args: &Args) -> Result<Storage, Failure> {
    let mut builder = match &args.handle {
        Some(path) => load("--handle", path, Storage::from_bytes)?.to_builder(),
        None => Storage::builder(),
    };
    for path in &args.config {
        let properties = load("--config", path, Properties::parse)?;
        if sets_nothing(&properties) {
            let path = path.display();
            tracing::warn!(
                "--config {path} sets no known property; it takes lines such as `s3.region=eu-west-1`"
            );
        }
        builder = builder.properties(properties);
    }
    for (pair, position) in args.set.iter().zip(1..) {
        let pair = pair.split_once('=');
        let Some((key, value)) = pair.filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(Failure::usage(format!(
                "--set takes KEY=VALUE, and number {position} is not of that form"
            )));
        };
        builder = builder.property(key, value);
    }
    Ok(builder.build()?)
}

/// Foreign keys are ignored, so a JSON, YAML or `.env` file would pass, and leave the command to
/// use the environment's store and credentials. A serialized handle holds only the known ones.
fn sets_nothing(properties: &Properties) -> bool {
    let serialized = |properties| {
        Storage::builder()
            .properties(properties)
            .build()?
            .to_bytes()
    };
    let given =
        tracing::subscriber::with_default(NoSubscriber::new(), || serialized(properties.clone()));
    matches!((given, serialized(Properties::new())), (Ok(given), Ok(none)) if given == none)
}

/// `storage` under `watch`, with the command's budget for memory unless the user gave one.
pub(crate) fn for_transfer(
    storage: &Storage,
    at: &Location,
    watch: Option<&Watch>,
) -> Result<Storage, Error> {
    watched(storage, &storage.properties(at)?, watch)
}

/// The same, for work that finds its locations as it goes.
#[cfg(feature = "iceberg")]
pub(crate) fn for_tables(storage: &Storage, watch: &Watch) -> Result<Storage, Error> {
    watched(storage, storage.base_properties(), Some(watch))
}

fn watched(storage: &Storage, set: &Properties, watch: Option<&Watch>) -> Result<Storage, Error> {
    let mut builder = storage.to_builder();
    if !set.contains(&keys::MAX_BYTES_IN_FLIGHT) {
        builder = builder.property(keys::MAX_BYTES_IN_FLIGHT.name(), BYTES_IN_FLIGHT);
        map_large_buffers();
    }
    if let Some(watch) = watch {
        builder = builder.layer(watch.clone());
    }
    // Any warning about the settings has been shown once.
    tracing::subscriber::with_default(NoSubscriber::new(), || builder.build())
}

/// glibc keeps freed buffers in a heap for each thread, which takes a long download close to the
/// command's limit. Mapping each one afresh avoids that, at some cost in CPU.
fn map_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, and only changes where later allocations come from.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

pub(crate) fn load<T>(
    option: &str,
    path: &Path,
    parse: fn(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_READ).read_to_end(&mut bytes));
    // Not `NotFound`: a script takes that for news about the object.
    read.map_err(|error| Error::new(ErrorKind::InvalidConfig, error.to_string()))
        .and_then(|_| parse(&bytes))
        .map_err(|error| {
            error
                .not_applied()
                .context(format!("{option} {}", path.display()))
        })
}

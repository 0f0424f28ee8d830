//! A tour of the handle: copy a folder in, list it, read a range, race writers, match an error.
//!
//! ```text
//! cargo run -p storage-bundle --example quickstart [-- URL]
//! ```
//!
//! With no URL it uses a temporary folder. For `s3://bucket/prefix`, set the usual `AWS_*`
//! variables. It works in a new folder under the URL, and removes only that.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use futures::future::try_join_all;
use futures::{TryStreamExt, future};
use storage_bundle::{ErrorKind, IntoLocation, Location, Storage, WriteId};

const WRITERS: u64 = 4;
const INCREMENTS: u64 = 5;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Outcome {
    let temporary = tempfile::tempdir()?;
    let base = match std::env::args().nth(1) {
        Some(url) => url.to_location()?,
        None => temporary.path().to_location()?,
    };
    let root = base.join(format!("quickstart-{}/", WriteId::random()));
    println!("working in {root}");

    // `Storage::from_properties` takes a catalog's properties instead.
    let storage = Storage::new();
    let toured = tour(&storage, &root).await;
    let cleaned = storage.delete_prefix(&root).await;
    toured?;
    println!("removed {} objects", cleaned?.deleted);
    Ok(())
}

async fn tour(storage: &Storage, root: &Location) -> Outcome {
    // Copy this crate's own files in. Any two stores will do.
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).to_location()?;
    let files = root.join("files");
    storage
        .list(&source)
        .recursive()
        .try_filter_map(|entry| {
            let name = entry.location.key_within(source.key()).map(str::to_owned);
            future::ok(name.filter(|name| !name.starts_with("target/") && !name.starts_with('.')))
        })
        .try_for_each_concurrent(16, async |name| {
            let copy = storage.copy(source.join(&name), files.join(&name));
            copy.await.map(drop)
        })
        .await?;

    let listed = storage.list(&files).recursive().ordered().await?;
    println!("copied {} files", listed.len());
    for entry in listed {
        let size = entry.metadata.map_or(0, |metadata| metadata.size);
        let name = entry.location.key_within(files.key()).unwrap_or_default();
        println!("{size:>8}  {name}");
    }

    let start = storage.read(files.join("Cargo.toml")).range(0..9).await?;
    println!("Cargo.toml starts with {start:?}");

    // Every increment counts exactly once, however the writers interleave.
    let counter = root.join("counter");
    storage.write(&counter, "0").if_absent().await?;
    let lost = try_join_all((0..WRITERS).map(|_| count_up(storage, &counter))).await?;
    let lost: u64 = lost.iter().sum();
    let count = number(&storage.read(&counter).await?)?;
    println!("{WRITERS} writers counted to {count}, and retried {lost} lost races");
    if count != WRITERS * INCREMENTS {
        return Err("this store does not keep compare-and-swap; run `storage check` on it".into());
    }

    // Programs match on an error's kind, never on its text.
    match storage.write(&counter, "0").if_absent().await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            println!("a second create was refused: {}", error.kind());
            Ok(())
        }
        Err(error) => Err(error.into()),
        Ok(_) => Err("this store ignores create-only writes; run `storage check` on it".into()),
    }
}

/// Adds `INCREMENTS` to the counter, one at a time, and says how many races it lost.
async fn count_up(storage: &Storage, counter: &Location) -> Outcome<u64> {
    let (mut won, mut lost) = (0, 0);
    while won < INCREMENTS {
        let (bytes, metadata) = storage.read(counter).with_metadata().await?;
        let next = (number(&bytes)? + 1).to_string();
        let seen = metadata.require_version()?;
        match storage.write(counter, next).if_version(seen).await {
            Ok(_) => won += 1,
            Err(error) if error.kind() == ErrorKind::VersionMismatch => lost += 1,
            // Any other failure may have landed (see `Error::effect`), so it is not repeated.
            Err(error) => return Err(error.into()),
        }
    }
    Ok(lost)
}

fn number(bytes: &[u8]) -> Outcome<u64> {
    Ok(std::str::from_utf8(bytes)?.parse()?)
}

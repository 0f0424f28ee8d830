//! Any key round-trips, or is `InvalidLocation`.

use std::collections::BTreeSet;

use fastrand::Rng;
use storage_io::{Capability, ErrorKind, IntoLocation, Location, Storage};

use crate::violation::ensure;
use crate::{Violation, scratch};

/// What stores and URL libraries are known to decode, trim, fold or choke on.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "A", "b", "0", "/", "/", "//", ".", "..", " ", "+", "%", "%41", "%2F", "%20", "%00", "#",
    "?", "&", "=", ";", ":", "@", "\\", "*", "~", "[", "]", "{", "<", ">", "\"", "'", "|", "^",
    "&amp;", "é", "e\u{301}", "ß", "日", "🦀", "\u{a0}", "\u{feff}", "\u{202e}", "\u{fffe}", "\t",
    "\n", "\r", "\0", "\u{1}", "\u{7f}", "\u{85}",
];
/// Keys that share a folder, so that one which reaches another's object shows.
const KEYS_PER_FOLDER: usize = 16;

/// Tries `keys` random keys. Each must be `InvalidLocation`, or else be written, read, listed and
/// deleted as exactly that key, without touching its neighbours.
pub fn check_keys(
    storage: &Storage,
    prefix: impl IntoLocation,
    seed: u64,
    keys: usize,
) -> impl Future<Output = Result<(), Violation>> + Send + 'static {
    let (storage, prefix) = (storage.clone(), prefix.to_location());
    let run = async move {
        let folder = scratch::folder_in(&prefix?);
        let result = try_random_keys(&storage, &folder, &mut Rng::with_seed(seed), keys).await;
        let removed = scratch::remove(&storage, &folder, Vec::new()).await;
        result.and(removed.map_err(Violation::from))
    };
    async move {
        run.await
            .map_err(|violation: Violation| violation.with_seed(seed))
    }
}

async fn try_random_keys(
    storage: &Storage,
    folder: &Location,
    rng: &mut Rng,
    count: usize,
) -> Result<(), Violation> {
    for first in (0..count).step_by(KEYS_PER_FOLDER) {
        let keys = random_keys(rng, KEYS_PER_FOLDER.min(count - first));
        // Deep enough that `..` cannot leave the scratch folder, even if a store resolves it.
        round_trip(storage, &folder.join(format!("{first}/1/2/3/4/5/")), &keys).await?;
    }
    Ok(())
}

/// Distinct keys, none of which is a folder of another: stores differ on that by design.
fn random_keys(rng: &mut Rng, count: usize) -> Vec<String> {
    let mut keys: Vec<String> = Vec::new();
    while keys.len() < count {
        // Half are a near miss of an earlier key.
        let stem = match keys.last() {
            Some(last) if rng.bool() && last.len() < 8 => last.clone(),
            _ => String::new(),
        };
        let pieces = (0..rng.usize(1..=if stem.is_empty() { 5 } else { 1 })).map(|_| {
            let piece = PIECES[rng.usize(..PIECES.len())];
            piece.repeat(if rng.u8(..60) == 0 && !piece.contains('/') {
                300
            } else {
                1
            })
        });
        let key = stem + &pieces.collect::<String>();
        let holds = |a: &str, b: &str| b.strip_prefix(a).is_some_and(|rest| rest.starts_with('/'));
        if !keys
            .iter()
            .any(|old| *old == key || holds(old, &key) || holds(&key, old))
        {
            keys.push(key);
        }
    }
    keys
}

/// Takes `keys` through their life in the empty `folder`, and gives those that were refused.
pub(crate) async fn round_trip(
    storage: &Storage,
    folder: &Location,
    keys: &[String],
) -> Result<Vec<String>, Violation> {
    let capabilities = storage.capabilities(folder)?;
    let content = |key: &str| format!("the object at {key:?}");
    let about = |key: &str, error| Violation::from(error).context(format!("the key {key:?}"));

    let (mut held, mut refused) = (BTreeSet::new(), Vec::new());
    for key in keys {
        match storage.write(folder.join(key), content(key)).await {
            Ok(_) => drop(held.insert(key.clone())),
            Err(error) if error.kind() == ErrorKind::InvalidLocation => refused.push(key.clone()),
            Err(error) => return Err(about(key, error)),
        }
    }
    if capabilities.has(Capability::Delete) {
        // Whatever these deletes answer, the reads below show if one reached another object.
        let strangers: Vec<Location> = refused.iter().map(|key| folder.join(key)).collect();
        for at in &strangers {
            drop(storage.delete(at).await);
        }
        drop(storage.delete_many(strangers).await);
    }
    for key in keys {
        let is_absent = |kind| matches!(kind, ErrorKind::InvalidLocation | ErrorKind::NotFound);
        match storage.read(folder.join(key)).await {
            Ok(got) => ensure!(
                held.contains(key) && got == content(key),
                "reading the key {key:?} gave {got:?}"
            ),
            Err(error) if !held.contains(key) && is_absent(error.kind()) => {}
            Err(error) => return Err(about(key, error)),
        }
    }
    if capabilities.has(Capability::List) {
        let listed = list(storage, folder).await?;
        ensure!(
            listed.iter().eq(&held),
            "the keys {held:?} are listed as {listed:?}"
        );
    }
    if capabilities.has(Capability::Delete) {
        delete_each(storage, folder, &held).await?;
    }
    Ok(refused)
}

/// Deletes every other key alone and the rest in a batch, as the two name keys differently.
async fn delete_each(
    storage: &Storage,
    folder: &Location,
    keys: &BTreeSet<String>,
) -> Result<(), Violation> {
    let all: Vec<Location> = keys.iter().map(|key| folder.join(key)).collect();
    for at in all.iter().step_by(2) {
        storage.delete(at).await?;
    }
    let batch: Vec<Location> = all.iter().skip(1).step_by(2).cloned().collect();
    for at in &batch {
        ensure!(
            storage.exists(at).await?,
            "{at:?} went when other keys were deleted"
        );
    }
    storage.delete_many(batch).await?;
    for at in &all {
        ensure!(
            !storage.exists(at).await?,
            "{at:?} is still there after its delete"
        );
    }
    Ok(())
}

async fn list(storage: &Storage, folder: &Location) -> Result<Vec<String>, Violation> {
    let entries = storage.list(folder).recursive().ordered().await?;
    let keys = entries.iter().map(|entry| {
        let key = entry.location.key();
        key.strip_prefix(folder.key()).unwrap_or(key).to_owned()
    });
    Ok(keys.collect())
}

//! Random operations give the same results as a map in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use bytes::Bytes;
use fastrand::Rng;
use storage_io::{
    Capabilities, Capability, Condition, ErrorKind, IntoLocation, Location, Result, Storage,
    Version,
};

use crate::violation::ensure;
use crate::{Violation, scratch};

/// No key is a folder of another, which a store with real directories could not hold.
const KEYS: [&str; 9] = [
    "a", "b", "d-", "d/a", "d/b", "d/e/f", "d0", "d2/a", "ü %41+",
];
const FOLDERS: [&str; 6] = ["", "d", "d/", "d/e", "d2", "none"];
const STARTS: [&str; 6] = ["a", "c", "d", "d/", "d/a", "e/f"];

type Checked = Result<(), Violation>;

/// Makes `steps` random calls, and compares each result with a simple model's.
///
/// The model allows what stores differ on: it makes only the calls that the store claims, never
/// writes the same bytes twice, never names an object like a folder, and lets an emptied folder
/// stay listed. It puts no version condition on a missing object and no stale one on a delete;
/// [`conformance()`](crate::conformance()) has a check for each, which a store can be known to fail.
pub fn check_model(
    storage: &Storage,
    prefix: impl IntoLocation,
    seed: u64,
    steps: usize,
) -> impl Future<Output = Checked> + Send + 'static {
    let (storage, prefix) = (storage.clone(), prefix.to_location());
    let run = async move {
        let folder = scratch::folder_in(&prefix?);
        let mut model = Model {
            capabilities: storage.capabilities(&folder)?,
            storage: storage.clone(),
            folder: folder.clone(),
            rng: Rng::with_seed(seed),
            objects: BTreeMap::new(),
            replaced: BTreeMap::new(),
            folders_made: BTreeSet::new(),
            writes: 0,
        };
        let result = model.run(steps).await;
        let written = KEYS.map(|key| folder.join(key)).into();
        let removed = scratch::remove(&storage, &folder, written).await;
        result.and(removed.map_err(Violation::from))
    };
    async move {
        run.await
            .map_err(|violation: Violation| violation.with_seed(seed))
    }
}

#[derive(Clone)]
struct Object {
    data: Bytes,
    version: Option<Version>,
}

struct Model {
    storage: Storage,
    capabilities: Capabilities,
    folder: Location,
    rng: Rng,
    objects: BTreeMap<&'static str, Object>,
    /// What each key held before.
    replaced: BTreeMap<&'static str, Object>,
    folders_made: BTreeSet<&'static str>,
    writes: usize,
}

/// Requires that a call gave `wanted`. An error that no model would give is passed on whole.
fn agree<T: PartialEq + Debug>(
    call: &str,
    got: Result<T>,
    wanted: Result<T, ErrorKind>,
) -> Checked {
    match (got, wanted) {
        (Ok(got), Ok(wanted)) if got == wanted => Ok(()),
        (Err(error), Err(kind)) if error.kind() == kind => Ok(()),
        (Ok(got), wanted) => Err(Violation::new(format!(
            "{call} gave {got:?}, not {wanted:?}"
        ))),
        (Err(error), wanted) => {
            Err(Violation::from(error).context(format!("{call} should give {wanted:?}")))
        }
    }
}

impl Model {
    async fn run(&mut self, steps: usize) -> Checked {
        for step in 1..=steps {
            let result = self.step().await;
            result.map_err(|violation| violation.context(format!("step {step}")))?;
        }
        for key in KEYS {
            let wanted = self.object(key).map(|object| object.data);
            let got = self.storage.read(self.at(key)).await;
            agree(&format!("at the end, read `{key}`"), got, wanted)?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Checked {
        let (key, other) = (self.pick(&KEYS), self.pick(&KEYS));
        let (lists, deletes) = (self.has(Capability::List), self.has(Capability::Delete));
        match self.rng.u8(..24) {
            0..=3 => self.read(key).await,
            4..=5 => self.stat(key).await,
            6..=8 if lists => self.list().await,
            9..=10 if deletes => self.delete(key).await,
            11 if deletes && key != other => self.delete_many([key, other]).await,
            12 if deletes && lists => self.delete_prefix().await,
            13..=14 if key != other => self.copy(key, other, false).await,
            15..=16 if deletes && key != other => self.copy(key, other, true).await,
            _ => self.write(key).await,
        }
    }

    fn pick(&mut self, from: &[&'static str]) -> &'static str {
        from[self.rng.usize(..from.len())]
    }

    fn has(&self, capability: Capability) -> bool {
        self.capabilities.has(capability)
    }

    fn at(&self, key: &str) -> Location {
        self.folder.join(key)
    }

    fn object(&self, key: &str) -> Result<Object, ErrorKind> {
        self.objects.get(key).cloned().ok_or(ErrorKind::NotFound)
    }

    fn set(&mut self, key: &'static str, object: Option<Object>) {
        let folders = key.match_indices('/').map(|(at, _)| &key[..=at]);
        self.folders_made.extend(folders);
        let old = match object {
            Some(object) => self.objects.insert(key, object),
            None => self.objects.remove(key),
        };
        self.replaced.extend(old.map(|old| (key, old)));
    }

    /// The current version of an object or an older one, and whether it is the current one.
    fn some_version(&mut self, key: &str) -> Option<(Version, bool)> {
        let current = self.objects.get(key)?;
        match self.replaced.get(key) {
            // A copy can bring the same bytes back, and with them, on S3, the same version.
            Some(old) if old.data != current.data && self.rng.bool() => {
                Some((old.version.clone()?, false))
            }
            _ => Some((current.version.clone()?, true)),
        }
    }

    async fn write(&mut self, key: &'static str) -> Checked {
        self.writes += 1;
        let padding = ".".repeat(self.rng.usize(..8));
        let data = Bytes::from(format!("{}{padding}", self.writes));
        let (condition, holds) = match (self.rng.u8(..3), self.some_version(key)) {
            (0, _) if self.has(Capability::CreateIfAbsent) => {
                (Condition::IfAbsent, !self.objects.contains_key(key))
            }
            (1, Some((version, is_current))) if self.has(Capability::CompareAndSwap) => {
                (Condition::IfVersion(version), is_current)
            }
            _ => (Condition::None, true),
        };
        let call = format!("write `{key}` with {condition:?}");
        let wanted = condition
            .refusal()
            .filter(|_| !holds)
            .map_or(Ok(data.len() as u64), Err);
        let got = self
            .storage
            .write(self.at(key), data.clone())
            .condition(condition)
            .await;
        if let Ok(written) = &got {
            let version = written.version.clone();
            self.set(key, Some(Object { data, version }));
        }
        agree(&call, got.map(|written| written.size), wanted)
    }

    async fn read(&mut self, key: &'static str) -> Checked {
        let (start, len) = (self.rng.usize(..10), self.rng.usize(1..10));
        let (read, object) = (self.storage.read(self.at(key)), self.object(key));
        let data = object.map(|object| object.data);
        let version = self
            .some_version(key)
            .filter(|_| self.has(Capability::Versions));
        let (form, read, wanted) = match (self.rng.u8(..5), version) {
            (0, _) => {
                let span = |data: Bytes| match start < data.len() {
                    true => Ok(data.slice(start..data.len().min(start + len))),
                    false => Err(ErrorKind::RangeNotSatisfiable),
                };
                let range = start as u64..(start + len) as u64;
                (format!("{range:?}"), read.range(range), data.and_then(span))
            }
            (1, _) => {
                let suffix = data.map(|data| data.slice(data.len().saturating_sub(len)..));
                (format!("last {len}"), read.last(len as u64), suffix)
            }
            (2, Some((version, is_current))) => {
                let wanted = if is_current {
                    data
                } else {
                    Err(ErrorKind::VersionMismatch)
                };
                (format!("if {version}"), read.if_version(version), wanted)
            }
            (3, Some((version, is_current))) => {
                let wanted = if is_current {
                    Err(ErrorKind::NotModified)
                } else {
                    data
                };
                (
                    format!("unless {version}"),
                    read.if_changed(version),
                    wanted,
                )
            }
            _ => ("whole".to_owned(), read, data),
        };
        agree(&format!("read `{key}` ({form})"), read.await, wanted)
    }

    async fn stat(&mut self, key: &'static str) -> Checked {
        let versions = self.has(Capability::Versions);
        let got = self.storage.stat(self.at(key)).await;
        let got = got.map(|found| (found.size, found.version.filter(|_| versions)));
        let wanted = self.object(key);
        let wanted = wanted.map(|own| (own.data.len() as u64, own.version.filter(|_| versions)));
        agree(&format!("stat `{key}`"), got, wanted)
    }

    /// The objects under `folder`, by their keys relative to it.
    fn under(&self, folder: &str) -> Vec<(&'static str, &'static str)> {
        let folder = self.at(folder).to_prefix();
        let skipped = folder.key().len() - self.folder.key().len();
        let inside = self
            .objects
            .keys()
            .filter(|key| self.at(key).key().starts_with(folder.key()));
        inside.map(|&key| (key, &key[skipped..])).collect()
    }

    async fn list(&mut self) -> Checked {
        let (folder, recursive) = (self.pick(&FOLDERS), self.rng.bool());
        let after = Some(self.pick(&STARTS)).filter(|_| recursive && self.rng.bool());
        let mut wanted = BTreeMap::new();
        for (key, relative) in self.under(folder) {
            match relative.find('/').filter(|_| !recursive) {
                Some(slash) => wanted.insert(relative[..=slash].to_owned(), None),
                None if after.is_some_and(|after| relative <= after) => None,
                None => wanted.insert(
                    relative.to_owned(),
                    Some(self.objects[key].data.len() as u64),
                ),
            };
        }

        let at = self.at(folder).to_prefix();
        let mut list = self.storage.list(self.at(folder)).ordered();
        if recursive {
            list = list.recursive();
        }
        if let Some(after) = after {
            list = list.start_after(after);
        }
        let got = list.await.map(|entries| {
            let rows = entries.into_iter().filter_map(|entry| {
                let key = entry.location.key();
                let relative = key.strip_prefix(at.key()).unwrap_or(key);
                let was_folder = self
                    .folders_made
                    .iter()
                    .any(|made| self.at(made) == entry.location);
                let is_emptied = was_folder && !recursive && !wanted.contains_key(relative);
                (!is_emptied).then(|| (relative.to_owned(), entry.metadata.map(|found| found.size)))
            });
            rows.collect::<Vec<_>>()
        });
        let call = format!("list `{folder}` (recursive: {recursive}, after: {after:?})");
        agree(&call, got, Ok(wanted.into_iter().collect()))
    }

    async fn delete(&mut self, key: &'static str) -> Checked {
        let mut delete = self.storage.delete(self.at(key));
        if let Some((version, true)) = self.some_version(key)
            && self.has(Capability::ConditionalDelete)
            && self.rng.bool()
        {
            delete = delete.if_version(version);
        }
        self.set(key, None);
        agree(&format!("delete `{key}`"), delete.await, Ok(()))
    }

    async fn delete_many(&mut self, keys: [&'static str; 2]) -> Checked {
        let report = self.storage.delete_many(keys.map(|key| self.at(key))).await;
        keys.into_iter().for_each(|key| self.set(key, None));
        agree(
            &format!("delete {keys:?}"),
            report.map(|r| r.deleted),
            Ok(2),
        )
    }

    async fn delete_prefix(&mut self) -> Checked {
        let folder = self.pick(&FOLDERS[1..]);
        let doomed = self.under(folder);
        doomed.iter().for_each(|&(key, _)| self.set(key, None));
        let deleted = self.storage.delete_prefix(self.at(folder)).await?.deleted;
        // Markers and real directories may count too.
        let objects = doomed.len() as u64;
        ensure!(
            deleted >= objects,
            "deleting `{folder}` reports {deleted} of {objects} objects"
        );
        Ok(())
    }

    async fn copy(&mut self, from: &'static str, to: &'static str, moves: bool) -> Checked {
        let source = self.object(from);
        // With no source and a taken destination, a store may report either.
        let creates = source.is_ok() && self.has(Capability::CreateIfAbsent) && self.rng.bool();
        let wanted = match creates && self.objects.contains_key(to) {
            true => Err(ErrorKind::AlreadyExists),
            false => source.map(|object| object.data),
        };
        let (storage, source, target) = (&self.storage, self.at(from), self.at(to));
        let got = match (moves, creates) {
            (false, false) => storage.copy(source, &target).await.map(drop),
            (false, true) => storage.copy(source, &target).if_absent().await.map(drop),
            (true, false) => storage.rename(source, &target).await.map(drop),
            (true, true) => storage.rename(source, &target).if_absent().await.map(drop),
        };
        let verb = if moves { "rename" } else { "copy" };
        let call = format!("{verb} `{from}` to `{to}` (if absent: {creates})");
        agree(&call, got, wanted.clone().map(drop))?;
        if let Ok(data) = wanted {
            let version = storage.stat(&target).await?.version;
            self.set(to, Some(Object { data, version }));
            if moves {
                self.set(from, None);
            }
        }
        Ok(())
    }
}

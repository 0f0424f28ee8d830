//! A catalog that behaves as Iceberg's REST catalogs do, and an operation on it.
//!
//! Snapshot ids are in no order, a commit asserts only the head of its branch, and a snapshot's
//! content lies in a manifest, which takes time to read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use storage_commit::{Freshness, Operation, Preparation, Publication, Resolution};
use storage_io::{Error, ErrorKind, async_trait};
use tokio::time::sleep;

pub(super) const OURS: u64 = 7_000;

const LATENCY: Duration = Duration::from_millis(10);

/// A request to commit, and the snapshot that it makes.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Commit {
    pub(super) id: u64,
    pub(super) branch: &'static str,
    pub(super) parent: Option<u64>,
    pub(super) manifest: String,
    pub(super) list: String,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Metadata {
    branches: BTreeMap<&'static str, u64>,
    snapshots: BTreeMap<u64, Commit>,
}

impl Metadata {
    fn main(&self) -> Option<u64> {
        self.branches.get("main").copied()
    }

    /// The snapshots of `main`, newest first, as far as they have not expired.
    fn history(&self) -> impl Iterator<Item = &Commit> {
        let snapshot = |id: Option<u64>| self.snapshots.get(&id?);
        std::iter::successors(snapshot(self.main()), move |last| snapshot(last.parent))
    }
}

/// What the catalog does with one of our requests to commit.
pub(super) enum Reply {
    /// It refuses with this reply, and applies nothing.
    Refuses(Publication),
    /// A rival adds this key to `main` first.
    RivalFirst(&'static str),
    /// We time out, and the request arrives after this many milliseconds.
    Late(u64),
    /// It applies the request, and gives this error.
    Applies(Error),
    /// We wait for an hour, and the request arrives after a second.
    Hangs,
}

#[derive(Default)]
pub(super) struct World {
    metadata: Metadata,
    /// The content of each manifest and list.
    pub(super) files: BTreeMap<String, &'static str>,
    /// The replies to the next requests. Later ones get an honest answer.
    pub(super) script: VecDeque<Reply>,
    /// How many more loads succeed, if not all do.
    pub(super) loads_left: Option<u32>,
    pub(super) loads: Vec<Freshness>,
    pub(super) sent: Vec<Commit>,
    pub(super) manifests_read: usize,
    pub(super) manifests_written: usize,
    pub(super) clean_ups: Vec<Option<Commit>>,
}

impl World {
    fn apply(&mut self, commit: &Commit) -> Publication {
        let metadata = &mut self.metadata;
        if metadata.branches.get(commit.branch).copied() != commit.parent {
            return Publication::Lost(Error::new(ErrorKind::VersionMismatch, "409"));
        }
        metadata.branches.insert(commit.branch, commit.id);
        metadata.snapshots.insert(commit.id, commit.clone());
        Publication::Landed
    }

    pub(super) fn rival(&mut self, branch: &'static str, key: &'static str) {
        let id = 1_000_000 - 37 * self.files.len() as u64;
        let manifest = format!("rival-{id}");
        self.files.insert(manifest.clone(), key);
        self.apply(&Commit {
            id,
            branch,
            parent: self.metadata.branches.get(branch).copied(),
            list: manifest.clone(),
            manifest,
        });
    }

    pub(super) fn expire_all_but_the_head(&mut self) {
        let head = self.metadata.main();
        self.metadata.snapshots.retain(|id, _| Some(*id) == head);
    }

    /// The keys in `main`, oldest first. It panics if a file that they need is gone.
    pub(super) fn keys(&self) -> Vec<&'static str> {
        let read = |snapshot: &Commit| {
            assert!(self.files.contains_key(&snapshot.list), "{snapshot:?}");
            self.files[&snapshot.manifest]
        };
        let mut keys: Vec<_> = self.metadata.history().map(read).collect();
        keys.reverse();
        keys
    }

    pub(super) fn our_files(&self) -> Vec<&str> {
        let names = self.files.keys().map(String::as_str);
        names.filter(|name| !name.starts_with("rival")).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct Catalog(pub(super) Arc<Mutex<World>>);

impl Catalog {
    pub(super) fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let catalog = Self::default();
        catalog.0.lock().script.extend(script);
        catalog
    }

    /// Adds `key` to `main`, unless someone else does after this call.
    pub(super) fn insert(&self, key: &'static str) -> Insert {
        let cached = self.0.lock().metadata.clone();
        Insert {
            catalog: self.clone(),
            key,
            checked: cached.main(),
            cached,
            written: Vec::new(),
        }
    }

    pub(super) fn after(&self, ms: u64, event: impl FnOnce(&mut World) + Send + 'static) {
        let world = self.0.clone();
        tokio::spawn(async move {
            sleep(Duration::from_millis(ms)).await;
            event(&mut world.lock());
        });
    }

    async fn load(&self) -> Result<Metadata, Failure> {
        sleep(LATENCY).await;
        let mut world = self.0.lock();
        if let Some(left) = &mut world.loads_left {
            *left = left.checked_sub(1).ok_or(Failure::Down)?;
        }
        Ok(world.metadata.clone())
    }

    async fn commit(&self, commit: &Commit) -> Publication {
        sleep(LATENCY).await;
        let reply = {
            let mut world = self.0.lock();
            world.sent.push(commit.clone());
            world.script.pop_front()
        };
        let arrive_after = |ms| {
            let commit = commit.clone();
            self.after(ms, move |world| drop(world.apply(&commit)));
        };
        match reply {
            None => {}
            Some(Reply::Refuses(reply)) => return reply,
            Some(Reply::RivalFirst(key)) => self.0.lock().rival("main", key),
            Some(Reply::Late(ms)) => {
                arrive_after(ms);
                return Publication::Unknown(timeout());
            }
            Some(Reply::Applies(error)) => {
                self.0.lock().apply(commit);
                return Publication::Unknown(error);
            }
            Some(Reply::Hangs) => {
                arrive_after(1_000);
                sleep(Duration::from_secs(3_600)).await;
            }
        }
        self.0.lock().apply(commit)
    }
}

pub(super) fn timeout() -> Error {
    Error::new(ErrorKind::Timeout, "504")
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Failure {
    #[error("another snapshot added the key")]
    Conflict,
    #[error("the catalog is down")]
    Down,
}

pub(super) struct Insert {
    catalog: Catalog,
    key: &'static str,
    pub(super) cached: Metadata,
    /// The snapshot up to which there is no conflict.
    checked: Option<u64>,
    written: Vec<String>,
}

impl Insert {
    fn write(&mut self, name: String) -> String {
        self.catalog.0.lock().files.insert(name.clone(), self.key);
        self.written.push(name.clone());
        name
    }
}

#[async_trait]
impl Operation for Insert {
    type Head = Metadata;
    type Prepared = Commit;
    type Error = Failure;

    async fn load(&mut self, freshness: Freshness) -> Result<Metadata, Failure> {
        self.catalog.0.lock().loads.push(freshness);
        match freshness {
            Freshness::Cached => Ok(self.cached.clone()),
            _ => self.catalog.load().await,
        }
    }

    async fn prepare(&mut self, head: Metadata) -> Result<Preparation<Commit>, Failure> {
        if let Some(earlier) = head.snapshots.get(&OURS) {
            return Ok(Preparation::Done(earlier.clone()));
        }
        let checked = self.checked;
        let new: Vec<_> = head.history().collect();
        for snapshot in new.iter().take_while(|s| Some(s.id) != checked) {
            sleep(LATENCY).await;
            let mut world = self.catalog.0.lock();
            world.manifests_read += 1;
            if world.files.get(&snapshot.manifest) == Some(&self.key) {
                return Err(Failure::Conflict);
            }
        }
        self.checked = head.main();
        if self.written.is_empty() {
            self.catalog.0.lock().manifests_written += 1;
            self.write("manifest".into());
        }
        Ok(Preparation::Publish(Commit {
            id: OURS,
            branch: "main",
            parent: head.main(),
            manifest: self.written[0].clone(),
            list: self.write(format!("list-{}", self.written.len())),
        }))
    }

    async fn publish(&mut self, commit: &Commit) -> Publication {
        self.catalog.commit(commit).await
    }

    async fn resolve(&mut self, commit: &Commit) -> Result<Resolution, Failure> {
        let head = self.catalog.load().await?;
        Ok(if head.snapshots.contains_key(&commit.id) {
            Resolution::Landed
        } else if head.main() == commit.parent {
            Resolution::Pending
        } else if head.history().any(|other| other.parent == commit.parent) {
            Resolution::Lost
        } else {
            Resolution::Unknown
        })
    }

    async fn clean_up(self, landed: Option<&Commit>) {
        let mut world = self.catalog.0.lock();
        world.clean_ups.push(landed.cloned());
        for name in &self.written {
            if landed.is_none_or(|landed| ![&landed.manifest, &landed.list].contains(&name)) {
                world.files.remove(name);
            }
        }
    }
}

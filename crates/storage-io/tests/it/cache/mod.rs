//! The read cache, in front of a store that knows who is asking.

mod changes;
#[cfg(unix)]
mod files;
mod hits;
mod readers;
mod suites;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use storage_io::*;
use storage_mem::MemFactory;
use storage_test_servers::Link;
use tempfile::TempDir;

use crate::support::{MIB, pattern};

const PLAIN: &str = "toy://lake/t/a.csv";
const FROZEN: &str = "toy://lake/t/a.parquet";
const BLOCK: u64 = 256 << 10;

const ENDPOINT: Key = Key::text("toy.endpoint");
const USER: Key = Key::text("toy.user").secret().credential();
const CUSTOMER_KEY: Key = Key::text("toy.customer-key").secret();

/// What a test can change of the store, and of the environment around it.
#[derive(Debug, Default)]
struct World {
    /// Who is asking, if no property says. With nobody, the backend cannot name its credentials.
    ambient_user: Option<&'static str>,
    denied: HashSet<&'static str>,
    lacks_versions: bool,
    /// Whether a byte of each read is damaged on the way.
    garbles: bool,
}

#[derive(Debug, Clone)]
struct Toys {
    mem: MemFactory,
    world: Arc<Mutex<World>>,
}

impl Factory for Toys {
    fn schemes(&self) -> Vec<String> {
        vec!["toy".into(), "toys".into()]
    }

    fn keys(&self) -> Vec<Key> {
        vec![ENDPOINT, USER, CUSTOMER_KEY]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let endpoint = context.properties.text(&ENDPOINT)?.unwrap_or("main");
        let root = Location::parse(&format!("mem://{endpoint}/"))?;
        Ok(Arc::new(Toy {
            store: self.mem.open(&Context::new(&root, Properties::new()))?,
            origin: Origin::at(endpoint).private_if(context.properties.contains(&CUSTOMER_KEY)),
            user: context.properties.text(&USER)?.map(str::to_owned),
            world: self.world.clone(),
        }))
    }
}

/// All its objects have one time of writing, and a checksum.
#[derive(Debug)]
struct Toy {
    store: Arc<dyn Backend>,
    origin: Origin,
    user: Option<String>,
    world: Arc<Mutex<World>>,
}

impl Toy {
    fn user(&self) -> Option<String> {
        let ambient = self.world.lock().ambient_user;
        self.user.clone().or(ambient.map(str::to_owned))
    }

    fn describe(&self, mut metadata: Metadata) -> Metadata {
        metadata
            .version
            .take_if(|_| self.world.lock().lacks_versions);
        Mark::take(&mut metadata.attributes);
        metadata.with_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000))
    }
}

#[async_trait]
impl Backend for Toy {
    fn capabilities(&self) -> Capabilities {
        match self.world.lock().lacks_versions {
            true => self.store.capabilities().without(Capability::Versions),
            false => self.store.capabilities(),
        }
    }

    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    async fn identity(&self, _: &Location) -> Option<Secret> {
        self.user().map(Secret::from)
    }

    async fn read(&self, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let user = self.user().unwrap_or_default();
        if self.world.lock().denied.contains(&*user) {
            return Err(Error::new(ErrorKind::PermissionDenied, ""));
        }
        let whole = self.store.read(at, &ReadRequest::default()).await?;
        let range = request.resolve(&whole.metadata)?;
        let chunks: Vec<Bytes> = futures::TryStreamExt::try_collect(whole.body).await?;
        let data = chunks.concat();
        let mut sent = data[range.start as usize..range.end as usize].to_vec();
        if self.world.lock().garbles {
            sent[0] ^= 1;
        }
        let mut reply = ReadReply::from_bytes(self.describe(whole.metadata), range.start, sent);
        if request.wants_checksum {
            let crc = crc_fast::crc32_iscsi(&data).to_be_bytes();
            reply.checksum = Checksum::new(ChecksumAlgorithm::Crc32c, crc);
        }
        Ok(reply)
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        Ok(self.describe(self.store.stat(at).await?))
    }

    async fn write(
        &self,
        at: &Location,
        data: Payload,
        how: &WriteRequest,
    ) -> Result<Option<Version>> {
        self.store.write(at, data, how).await
    }

    async fn list(&self, prefix: &Location, request: &ListRequest) -> Result<ListPage> {
        self.store.list(prefix, request).await
    }

    async fn delete(&self, at: &Location, version: Option<&Version>) -> Result<()> {
        self.store.delete(at, version).await
    }

    async fn start_upload(&self, at: &Location, how: &WriteRequest) -> Result<Box<dyn Upload>> {
        self.store.start_upload(at, how).await
    }

    async fn delete_many(&self, locations: &[Location]) -> Result<Vec<Result<()>>> {
        self.store.delete_many(locations).await
    }

    async fn copy(
        &self,
        from: &Location,
        to: &Location,
        how: &CopyRequest,
    ) -> Result<Option<Version>> {
        self.store.copy(from, to, how).await
    }

    async fn rename(&self, from: &Location, to: &Location, condition: &Condition) -> Result<()> {
        self.store.rename(from, to, condition).await
    }
}

struct Rig {
    /// With no cache, as another machine has.
    direct: Storage,
    world: Arc<Mutex<World>>,
    link: Link,
    dir: TempDir,
}

impl Rig {
    fn new() -> Self {
        let world = Arc::new(Mutex::new(World {
            ambient_user: Some("ann"),
            ..World::default()
        }));
        let registry = Registry::new();
        registry.register(Toys {
            mem: MemFactory::isolated(),
            world: world.clone(),
        });
        Self {
            direct: Storage::builder().registry(registry).build().unwrap(),
            world,
            link: Link::cloud(),
            dir: tempfile::tempdir().unwrap(),
        }
    }

    /// With `data` under both keys.
    async fn holding(data: &Bytes) -> Self {
        let rig = Self::new();
        rig.replace(data).await;
        rig
    }

    async fn replace(&self, data: &Bytes) {
        for at in [PLAIN, FROZEN] {
            self.direct.write(at, data.clone()).await.unwrap();
        }
    }

    fn builder(&self) -> StorageBuilder {
        let builder = self.direct.to_builder().layer(self.link.clone());
        builder
            .property("cache.dir", self.dir.path().to_str().unwrap())
            .property("cache.immutable", "**/*.parquet")
    }

    /// Once all earlier handles are dropped, a new one starts with empty memory, as after a restart.
    fn handle(&self, properties: &[(&str, &str)]) -> Storage {
        let properties = properties.iter().copied();
        self.builder().properties(properties).build().unwrap()
    }

    /// The requests and the bytes that have crossed since the last call.
    fn cost(&self) -> (u64, u64) {
        let traffic = self.link.take();
        (traffic.requests, traffic.bytes_read)
    }

    /// Requires a read of `at` to give `data`, and gives its cost.
    async fn cost_of(&self, storage: &Storage, at: &str, data: &[u8]) -> (u64, u64) {
        self.cost();
        assert!(storage.read(at).await.unwrap() == data, "wrong bytes");
        self.cost()
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut all = tree(self.dir.path());
        all.retain(|path| path.is_file() && !path.ends_with("usage"));
        all
    }
}

/// Every file and folder in `folder`, sorted.
fn tree(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let with_children = |path: PathBuf| tree(&path).into_iter().chain([path]);
    let mut all = Vec::from_iter(entries.map(|entry| entry.path()).flat_map(with_children));
    all.sort();
    all
}

/// The cost of a hit that the store has checked, and of one that it has not.
const CHECKED: (u64, u64) = (1, 1);
const FREE: (u64, u64) = (0, 0);

async fn kind_of<T>(call: impl IntoFuture<Output = Result<T>>) -> ErrorKind {
    call.await.map(drop).unwrap_err().kind()
}

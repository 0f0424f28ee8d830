//! Renames by a copy and a delete: onto another name of the object, and beside a writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use storage_io::*;
use storage_mem::MemFactory;
use storage_testkit::{Call, Claims, Fault, Faults, Script};

use crate::support::private;

/// Serves one store under every authority, as a host does under each of its DNS names.
struct ManyNames(MemFactory);

impl Factory for ManyNames {
    fn schemes(&self) -> Vec<String> {
        vec!["host".into()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let root = Location::parse("mem://only")?;
        let store = self.0.open(&Context::new(&root, Properties::new()))?;
        Ok(match context.root.authority() {
            "write-only" => layered(Arc::new(Blind(ErrorKind::PermissionDenied)), store),
            "hiding" => layered(Arc::new(Blind(ErrorKind::NotFound)), store),
            _ => store,
        })
    }
}

type Next = Arc<dyn Backend>;

/// A user who may only write.
#[derive(Debug)]
struct Blind(ErrorKind);

#[async_trait]
impl Layer for Blind {
    async fn stat(&self, _: &Next, _: &Location) -> Result<Metadata> {
        Err(Error::new(self.0, ""))
    }
}

/// A store that has no versions, and gives all objects one time, or none.
#[derive(Debug)]
struct Bare(Option<SystemTime>);

#[async_trait]
impl Layer for Bare {
    fn capabilities(&self, _: &Next) -> Capabilities {
        Capabilities::new([Capability::Write, Capability::Delete, Capability::List])
    }

    async fn stat(&self, next: &Next, at: &Location) -> Result<Metadata> {
        Ok(Metadata::new(next.stat(at).await?.size).with_modified(self.0))
    }

    async fn read(&self, next: &Next, at: &Location, request: &ReadRequest) -> Result<ReadReply> {
        let mut reply = next.read(at, request).await?;
        reply.metadata = Metadata::new(reply.metadata.size).with_modified(self.0);
        Ok(reply)
    }
}

/// Ignores the condition of a delete, or else answers it with a 501.
#[derive(Debug)]
struct NoGuard {
    refuses: bool,
}

#[async_trait]
impl Layer for NoGuard {
    async fn delete(&self, next: &Next, at: &Location, version: Option<&Version>) -> Result<()> {
        match version.is_some() && self.refuses {
            true => Err(Error::new(ErrorKind::Unsupported, "").with_status(501)),
            false => next.delete(at, None).await,
        }
    }
}

/// Replaces `k` with bytes of the same size, once, just as its copy lands.
#[derive(Debug, Default)]
struct Rival(AtomicBool);

#[async_trait]
impl Layer for Rival {
    async fn write(
        &self,
        next: &Next,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        if at.key() == "moved" && !self.0.swap(true, Ordering::Relaxed) {
            let plain = WriteRequest::default();
            next.write(&at.with_key("k"), "late".into(), &plain).await?;
        }
        next.write(at, data, request).await
    }
}

async fn one_store(layer: impl Layer) -> Storage {
    let registry = Registry::new();
    registry.register(ManyNames(MemFactory::isolated()));
    let builder = Storage::builder().registry(registry).layer(layer);
    let storage = builder.build().unwrap();
    storage.write("host://a/k", "data").await.unwrap();
    storage
}

async fn keys_in(storage: &Storage, folder: &str) -> Vec<String> {
    let entries = storage.list(folder).recursive().ordered().await.unwrap();
    entries.iter().map(|e| e.location.key().into()).collect()
}

#[tokio::test]
async fn a_rename_onto_another_name_of_the_object_keeps_it() {
    let bare = Claims::new().without(Capability::ConditionalDelete);
    for claims in [Claims::new(), bare] {
        let storage = one_store(claims).await;
        storage.rename("host://a/k", "host://b/k").await.unwrap();
        let refused = storage.rename("host://a/k", "host://b/k").if_absent().await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(storage.read("host://b/k").await.unwrap(), "data");
        assert_eq!(keys_in(&storage, "host://a").await, ["k"]);
    }
}

#[tokio::test]
async fn a_destination_that_only_looks_like_the_source_is_replaced() {
    let storage = private().build().unwrap();
    storage.write("mem://a/k", "new").await.unwrap();
    storage.write("mem://b/k", "old").await.unwrap();
    storage.rename("mem://a/k", "mem://b/k").await.unwrap();
    assert_eq!(storage.read("mem://b/k").await.unwrap(), "new");
    assert!(keys_in(&storage, "mem://a").await.is_empty());
    assert_eq!(keys_in(&storage, "mem://b").await, ["k"]);
}

#[tokio::test]
async fn a_rename_that_cannot_tell_changes_nothing() {
    let faults = Faults::new(0);
    let storage = one_store(faults.clone()).await;
    let refusal = Script::new(Fault::FailBefore).kind(ErrorKind::PermissionDenied);
    faults.script(refusal.on(Call::Stat).key_contains(".probe-"));
    let error = storage
        .rename("host://a/k", "host://b/k")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::NotApplied)
    );
    assert_eq!(keys_in(&storage, "host://a").await, ["k"]);
}

#[tokio::test]
async fn a_free_destination_costs_a_stat_of_each_side_and_no_probe() {
    let faults = Faults::new(0);
    let storage = one_store(faults.clone()).await;
    storage.rename("host://a/k", "host://b/l").await.unwrap();
    assert_eq!(
        (faults.calls(Call::Stat), faults.calls(Call::Write)),
        (2, 2)
    );
    assert_eq!(keys_in(&storage, "host://a").await, ["l"]);
}

#[tokio::test(start_paused = true)]
async fn a_rename_onto_the_object_under_a_user_who_cannot_read_keeps_it() {
    for user in ["write-only", "hiding"] {
        let storage = one_store(NoGuard { refuses: false }).await;
        let rename = |key| storage.rename("host://a/k", format!("host://{user}/{key}"));
        rename("k").await.unwrap();
        assert_eq!(storage.read("host://a/k").await.unwrap(), "data");
        rename("l").await.unwrap();
        assert_eq!(keys_in(&storage, "host://a").await, ["l"]);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_mark_and_no_time_an_unreadable_destination_is_refused() {
    let storage = one_store(Bare(None)).await;
    let error = storage
        .rename("host://a/k", "host://write-only/k")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::NotApplied)
    );
    assert_eq!(storage.read("host://a/k").await.unwrap(), "data");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_during_a_rename_is_kept() {
    let stores = [
        private().layer(Claims::new()),
        private().layer(NoGuard { refuses: false }),
        private().layer(NoGuard { refuses: true }),
        private().layer(Bare(None)),
        private().layer(Bare(Some(SystemTime::now()))),
    ];
    for store in stores {
        let streamed = Claims::new()
            .without(Capability::Copy)
            .without(Capability::AtomicRename);
        let storage = store
            .layer(streamed)
            .layer(Rival::default())
            .build()
            .unwrap();
        storage.write("mem://b/k", "data").await.unwrap();
        let error = storage
            .rename("mem://b/k", "mem://b/moved")
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Unsettled, Effect::Unknown)
        );
        assert_eq!(storage.read("mem://b/k").await.unwrap(), "late");

        storage.rename("mem://b/k", "mem://b/moved").await.unwrap();
        assert_eq!(storage.read("mem://b/moved").await.unwrap(), "late");
        assert_eq!(keys_in(&storage, "mem://b").await, ["moved"]);
    }
}

//! Private stores, test data, and a layer that tampers with requests and replies.

use std::sync::Arc;

use storage_io::*;
use storage_mem::MemFactory;

pub(crate) const MIB: u64 = 1 << 20;

/// A handle on a memory store of its own, which plain `Storage::new()` cannot see.
pub(crate) fn private() -> StorageBuilder {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    Storage::builder().registry(registry).jitter_seed(1)
}

/// Bytes in which any shift or swap shows.
pub(crate) fn pattern(len: u64, seed: u64) -> Bytes {
    let mut bytes = vec![0; len as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

/// A large object that takes no memory: one block, many times.
pub(crate) fn repeated(mebibytes: usize) -> Payload {
    std::iter::repeat_n(pattern(MIB, 0), mebibytes).collect()
}

type Edit<T> = Box<dyn Fn(&mut T) + Send + Sync>;

/// A store that tampers with what it is asked and with what it answers.
#[derive(Default)]
pub(crate) struct Tamper {
    pub read_request: Option<Edit<ReadRequest>>,
    pub read_reply: Option<Edit<ReadReply>>,
    pub list_request: Option<Edit<ListRequest>>,
    pub list_page: Option<Edit<ListPage>>,
}

impl std::fmt::Debug for Tamper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Tamper")
    }
}

fn edited<T>(edit: &Option<Edit<T>>, mut value: T) -> T {
    if let Some(edit) = edit {
        edit(&mut value);
    }
    value
}

#[async_trait]
impl Layer for Tamper {
    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let reply = next
            .read(at, &edited(&self.read_request, request.clone()))
            .await?;
        Ok(edited(&self.read_reply, reply))
    }

    async fn list(
        &self,
        next: &Arc<dyn Backend>,
        prefix: &Location,
        request: &ListRequest,
    ) -> Result<ListPage> {
        let page = next
            .list(prefix, &edited(&self.list_request, request.clone()))
            .await?;
        Ok(edited(&self.list_page, page))
    }
}

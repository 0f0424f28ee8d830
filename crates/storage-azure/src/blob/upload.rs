//! Put Block and Put Block List.

use http::Method;
use storage_cloud::{Request, checksum};
use storage_core::{
    Location, Part, PartReceipt, Result, Upload, Version, WriteId, WriteRequest, async_trait,
};

use super::{BlobStore, stored_checksum, write};

/// An upload. Azure has no such thing, only blocks that wait under the blob's name.
#[derive(Debug)]
pub(super) struct Blocks {
    store: BlobStore,
    at: Location,
    /// Made first, so that a bad key or tag is refused before any block is sent.
    commit: Request,
    /// Starts each block's id. All writers of a blob share its waiting blocks, so with ids that
    /// repeat, one writer could publish another's bytes.
    nonce: WriteId,
}

impl Blocks {
    pub(super) fn start(store: &BlobStore, at: &Location, options: &WriteRequest) -> Result<Self> {
        Ok(Self {
            store: store.clone(),
            at: at.clone(),
            commit: write::publishing(store, at, options)?.query("comp", "blocklist"),
            nonce: WriteId::random(),
        })
    }

    /// A blob's block ids must all be of one length.
    fn block_id(&self, index: usize) -> String {
        checksum::base64(format!("{}{index:016}", self.nonce).as_bytes())
    }
}

#[async_trait]
impl Upload for Blocks {
    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let id = self.block_id(part.index as usize);
        let request = self.store.on_blob(Method::PUT, &self.at)?;
        let request = request.query("comp", "block").query("blockid", &id);
        let request = self.store.encryption.on_write(request);
        write::store_body(&self.store, request, part.data.clone()).await?;
        Ok(checksum::receipt(&part.data).await)
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        // `Latest` also finds committed blocks, so a resend after a lost reply stays valid.
        let blocks =
            (0..receipts.len()).map(|index| format!("<Latest>{}</Latest>", self.block_id(index)));
        let list = format!(
            r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{}</BlockList>"#,
            blocks.collect::<String>()
        );
        let (size, crc) = checksum::total(receipts)?;
        let commit = stored_checksum::attach(self.commit.clone(), size, crc);
        write::store_body(&self.store, commit, list.into()).await
    }

    /// No call discards waiting blocks without touching the blob. Azure drops them at the blob's
    /// next write, or after a week.
    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}

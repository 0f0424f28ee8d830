//! Put Block and Put Block List.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::Method;
use storage_cloud::{Request, checksum};
use storage_core::{
    Error, ErrorClass, Location, Part, PartReceipt, Result, Upload, Version, WriteId, WriteRequest,
    async_trait,
};

use super::{BlobStore, stored_checksum, write};

/// The bytes in a block's id.
const ID_LENGTH: usize = 48;
/// From room for the index and 32 random bits, to the most that Azure allows.
const USABLE_ID_LENGTHS: RangeInclusive<usize> = 6..=64;

/// An upload. Azure has no such thing, only blocks that wait under the blob's name.
#[derive(Debug)]
pub(super) struct Blocks {
    store: BlobStore,
    at: Location,
    /// Made first, so that a bad key or tag is refused before any block is sent.
    commit: Request,
    /// Starts each block's id. All writers of a blob share its waiting blocks, so with ids that
    /// repeat, one writer could publish another's bytes.
    nonce: u128,
    /// A blob's block ids must all be of one length, which another writer's blocks may have set.
    id_length: AtomicUsize,
}

impl Blocks {
    pub(super) fn start(store: &BlobStore, at: &Location, options: &WriteRequest) -> Result<Self> {
        let nonce = u128::from_str_radix(&WriteId::random().to_string(), 16);
        Ok(Self {
            store: store.clone(),
            at: at.clone(),
            commit: write::publishing(store, at, options)?.query("comp", "blocklist"),
            nonce: nonce.expect("an id prints as 32 hexadecimal digits"),
            id_length: ID_LENGTH.into(),
        })
    }

    /// Two bytes hold the index, as a blob has at most 50,000 blocks.
    fn block_id(&self, index: usize, length: usize) -> String {
        let mut id = self.nonce.to_be_bytes().to_vec();
        id.resize(length - 2, 0);
        id.extend((index as u16).to_be_bytes());
        checksum::base64(&id)
    }

    async fn put_block(&self, part: &Part, id_length: usize) -> Result<()> {
        let id = self.block_id(part.index as usize, id_length);
        let request = self.store.on_blob(Method::PUT, &self.at)?;
        let request = request.query("comp", "block").query("blockid", &id);
        let request = self.store.encryption.on_write(request);
        write::store_body(&self.store, request, part.data.clone()).await?;
        Ok(())
    }

    /// The length of the ids that the blob has, after `refusal` of ours. Clearing those blocks
    /// instead would take a write to the blob.
    async fn length_in_use(&self, refusal: Error) -> Result<usize> {
        let request = self.store.on_blob(Method::GET, &self.at)?;
        let request = request.query("comp", "blocklist");
        let request = request.query("blocklisttype", "all");
        let list = match self.store.send(&request).await {
            Ok(reply) => Some(reply.xml("BlockList").await?),
            Err(error) if error.class() == ErrorClass::Transient => return Err(error),
            Err(_) => None,
        };
        let id = ["UncommittedBlocks", "CommittedBlocks"]
            .iter()
            .find_map(|sort| list.as_ref()?.child(sort)?.child("Block")?.text_of("Name"));
        let length = id.map(|id| id.trim_end_matches('=').len() * 3 / 4);
        let advice = "another writer left blocks that this upload cannot join; discard them with \
                      a small write to this key, or wait a week";
        let usable = length.filter(|length| USABLE_ID_LENGTHS.contains(length));
        usable.ok_or_else(|| refusal.context(advice))
    }
}

#[async_trait]
impl Upload for Blocks {
    async fn write_part(&self, part: &Part) -> Result<PartReceipt> {
        let usual = self.id_length.load(Ordering::Relaxed);
        match self.put_block(part, usual).await {
            Err(refusal) if refusal.code() == Some("InvalidBlobOrBlock") => {
                let length = self.length_in_use(refusal).await?;
                self.id_length.store(length, Ordering::Relaxed);
                self.put_block(part, length).await?;
            }
            outcome => outcome?,
        }
        Ok(checksum::receipt(&part.data).await)
    }

    async fn complete(&self, receipts: &[PartReceipt]) -> Result<Option<Version>> {
        // `Latest` also finds committed blocks, so a resend after a lost reply stays valid.
        let length = self.id_length.load(Ordering::Relaxed);
        let ids = (0..receipts.len()).map(|index| self.block_id(index, length));
        let blocks = ids.map(|id| format!("<Latest>{id}</Latest>"));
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

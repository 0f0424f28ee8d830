//! Whole reads are checked against the checksum that the store holds.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use storage_io::ChecksumAlgorithm::*;
use storage_io::*;
use storage_test_servers::Link;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::support::{MIB, Tamper, private};

const K: &str = "mem://b/k";
const LARGE: u64 = 5 * MIB + 3;

/// Gives a checksum only where it is wanted, and flips a bit of one byte on the way.
#[derive(Debug)]
struct Damaging(Checksum, Option<u64>);

#[async_trait]
impl Layer for Damaging {
    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let reply = next.read(at, request).await?;
        let mut data = reply.body.try_collect::<Vec<_>>().await?.concat();
        if let Some(offset) = self.1.filter(|offset| reply.range.contains(offset)) {
            data[(offset - reply.range.start) as usize] ^= 1;
        }
        let mut reply = ReadReply::from_bytes(reply.metadata, reply.range.start, data);
        reply.checksum = request.wants_checksum.then(|| self.0.clone());
        Ok(reply)
    }
}

fn checksum(algorithm: ChecksumAlgorithm, hex: &str) -> Checksum {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    Checksum::new(
        algorithm,
        Vec::from_iter((0..hex.len()).step_by(2).map(byte)),
    )
    .unwrap()
}

async fn holding(builder: StorageBuilder, data: &Bytes, layer: Damaging) -> (Storage, Link) {
    let link = Link::cloud();
    let storage = builder.layer(layer).layer(link.clone()).build().unwrap();
    storage.write(K, data.clone()).await.unwrap();
    (storage, link)
}

/// Each way to read all of an object of `size` bytes.
async fn whole_reads(storage: &Storage, size: u64) -> Vec<Result<Vec<u8>, ErrorKind>> {
    let read = || storage.read(K);
    let streamed = async |read: Read| {
        let chunks: Vec<_> = read.stream().await?.try_collect().await?;
        Ok(chunks.concat().into())
    };
    let by_reader = async {
        let (mut reader, mut all) = (read().reader().await?, vec![0; size as usize]);
        let unwrapped = |error| Error::find_in(&error).unwrap().clone();
        reader.read_exact(&mut all[..2]).await.map_err(unwrapped)?;
        reader.rewind().await.unwrap();
        reader.read_exact(&mut all).await.map_err(unwrapped)?;
        Ok(all.into())
    };
    let halves = read().known_size(size).ranges([0..4, 4..size]).await;
    let results: [Result<Bytes>; _] = [
        read().await,
        read().known_size(size).await,
        read().known_size(size + 1).await,
        read().range(0..size).known_size(size).await,
        halves.map(|halves| halves.concat().into()),
        streamed(read()).await,
        streamed(read().known_size(size)).await,
        by_reader.await,
    ];
    let plain = |result: Result<Bytes>| result.map(Vec::from).map_err(|error| error.kind());
    results.map(plain).into()
}

async fn is_checked(data: Bytes, stored: Checksum, damaged: &[u64]) {
    let size = data.len() as u64;
    let (storage, _) = holding(private(), &data, Damaging(stored.clone(), None)).await;
    for (form, read) in whole_reads(&storage, size).await.into_iter().enumerate() {
        assert!(read.as_deref() == Ok(&data), "{stored:?}, form {form}");
    }
    for &offset in damaged {
        let layer = Damaging(stored.clone(), Some(offset));
        let (storage, _) = holding(private(), &data, layer).await;
        for (form, read) in whole_reads(&storage, size).await.into_iter().enumerate() {
            let outcome = read.map(|_| (&stored, form, offset));
            assert_eq!(outcome, Err(ErrorKind::Corrupt));
        }
    }
}

/// Its digests are from Python's `zlib` and `hashlib`.
fn large() -> Bytes {
    let cycle: Vec<u8> = (0..251).collect();
    Bytes::from(cycle.repeat(LARGE as usize / 251 + 1)).slice(..LARGE as usize)
}

#[tokio::test(start_paused = true)]
async fn every_algorithm_passes_its_check_value_and_finds_a_flipped_bit() {
    for (algorithm, hex) in [
        (Crc32, "cbf43926"),
        (Crc32c, "e3069283"),
        (Crc64Nvme, "ae8b14860a799888"),
        (Md5, "25f9e794323b453885f5181f1b624d0b"),
        (Sha1, "f7c3bc1d808e04732adf679965ccc34ca7ae3441"),
        (
            Sha256,
            "15e2b0d3c33891ebb0f1ef609ec419420c20e320ce94c65fbc8c3312448eb225",
        ),
    ] {
        is_checked("123456789".into(), checksum(algorithm, hex), &[0, 8]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_split_read_is_checked_whichever_piece_is_damaged() {
    is_checked(
        large(),
        checksum(Crc32, "e7c56664"),
        &[0, 3 * MIB, LARGE - 1],
    )
    .await;
    is_checked(
        large(),
        checksum(Md5, "eb646f361b0e8190355d40d9c69b295a"),
        &[3 * MIB],
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn damaged_bytes_are_not_all_handed_over_and_are_not_copied() {
    let layer = Damaging(checksum(Crc32, "e7c56664"), Some(7));
    let (storage, _) = holding(private(), &large(), layer).await;
    let chunks: Vec<_> = storage.read(K).stream().await.unwrap().collect().await;
    assert!(chunks.iter().flatten().map(Bytes::len).sum::<usize>() < LARGE as usize);

    let error = storage.rename(K, "mem://other/k").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Corrupt, Effect::NotApplied)
    );
    assert!(error.message().contains("CRC-32"), "{error}");
    assert!(storage.exists(K).await.unwrap());
    assert!(!storage.exists("mem://other/k").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_small_read_is_one_request_and_a_part_asks_for_no_checksum() {
    let layer = Damaging(checksum(Crc32, "cbf43926"), None);
    let (storage, link) = holding(private(), &"123456789".into(), layer).await;
    storage.read(K).await.unwrap();
    assert_eq!(storage.read(K).range(0..4).await.unwrap(), "1234");
    let wanted: Vec<_> = link.take().reads.iter().map(|r| r.wants_checksum).collect();
    assert_eq!(wanted, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_object_can_be_salvaged() {
    let builder = private().property("io.verify-checksums", "false");
    let layer = Damaging(checksum(Crc32, "cbf43926"), Some(0));
    let (storage, _) = holding(builder, &"123456789".into(), layer).await;
    assert_eq!(storage.read(K).await.unwrap(), "023456789");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_ignores_ranges_is_not_read_once_for_each_piece() {
    let link = Link::cloud();
    let ignoring = Tamper {
        read_request: Some(Box::new(|request| request.range = ByteRange::All)),
        ..Tamper::default()
    };
    let storage = private()
        .layer(link.clone())
        .layer(ignoring)
        .build()
        .unwrap();
    storage.write(K, large()).await.unwrap();
    let read = || storage.read(K).known_size(LARGE);
    let chunks: Vec<_> = read().stream().await.unwrap().try_collect().await.unwrap();
    assert!(chunks.concat() == large() && read().await.unwrap() == large());
    let sent = link.traffic().bytes_read;
    assert!(sent < 3 * LARGE, "{sent}");
}

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use storage_io::*;
use storage_test_servers::Link;
use storage_testkit::{Call, Claims, Fault, Faults, Script};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use crate::support::{MIB, pattern, private};

const K: &str = "mem://b/k";

fn part_sizes(link: &Link) -> Vec<u64> {
    let mut parts = link.take().parts;
    parts.sort_unstable();
    parts.into_iter().map(|(_, size)| size).collect()
}

#[tokio::test(start_paused = true)]
async fn parts_are_equal_however_the_bytes_come() {
    let link = Link::cloud();
    let storage = private().layer(link.clone()).build().unwrap();
    let cases: [(&[u64], &[u64]); 4] = [
        (
            &[6 * MIB, 7 * MIB, 6 * MIB],
            &[5 * MIB, 5 * MIB, 5 * MIB, 4 * MIB],
        ),
        (&[5_000_000, 5_000_000], &[5 * MIB, 10_000_000 - 5 * MIB]),
        (&[1, 5 * MIB - 2, 1, 0, 5 * MIB], &[5 * MIB, 5 * MIB]),
        (&[5 * MIB], &[]),
    ];
    for (puts, parts) in cases {
        let chunks: Vec<_> = (0..)
            .zip(puts)
            .map(|(seed, &len)| pattern(len, seed))
            .collect();
        let mut writer = storage.writer(K).await.unwrap();
        for (n, chunk) in chunks.iter().enumerate() {
            match n % 2 {
                0 => writer.put(chunk.clone()).await.unwrap(),
                _ => writer.write_all(chunk).await.unwrap(),
            }
        }
        writer.shutdown().await.unwrap();
        assert_eq!(writer.close().await.unwrap().size, puts.iter().sum::<u64>());
        assert_eq!(part_sizes(&link), parts);
        assert!(storage.read(K).await.unwrap() == chunks.concat());
    }
}

/// Takes parts of any size, and keeps none.
#[derive(Debug)]
pub(crate) struct Sink;

#[async_trait]
impl Layer for Sink {
    async fn start_upload(
        &self,
        _: &Arc<dyn Backend>,
        _: &Location,
        _: &WriteRequest,
    ) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl Upload for Sink {
    async fn write_part(&self, _: &Part) -> Result<PartReceipt> {
        Ok(PartReceipt::default())
    }

    async fn complete(&self, _: &[PartReceipt]) -> Result<Option<Version>> {
        Ok(None)
    }

    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_upload_fits_in_ten_thousand_parts() {
    const SIZE: u64 = 100 << 30;
    let link = Link::cloud();
    let storage = private().layer(Sink).layer(link.clone()).build().unwrap();
    let block = Bytes::from(vec![0; 64 << 20]);
    let data = || stream::iter(std::iter::repeat_n(Ok::<_, Error>(block.clone()), 1600));

    assert_eq!(
        storage
            .write_stream(K, data())
            .size_hint(SIZE)
            .await
            .unwrap()
            .size,
        SIZE
    );
    let hinted = part_sizes(&link);
    assert!(
        hinted.len() <= 10_000
            && hinted[..hinted.len() - 1]
                .iter()
                .all(|&size| size == hinted[0])
    );

    assert_eq!(storage.write_stream(K, data()).await.unwrap().size, SIZE);
    let grown = part_sizes(&link);
    assert!(grown.len() <= 10_000 && grown[..9000].iter().all(|&size| size == 5 * MIB));

    let absurd = storage.writer(K).size_hint(u64::MAX).await.unwrap_err();
    assert_eq!(absurd.kind(), ErrorKind::TooLarge);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_does_not_finish_aborts_once_and_publishes_nothing() {
    let faults = Faults::new(0);
    let storage = private()
        .layer(Link::cloud())
        .layer(faults.clone())
        .build()
        .unwrap();
    let data = pattern(16 * MIB, 0);

    let refusal = Script::new(Fault::FailBefore).on(Call::WritePart).nth(2);
    faults.script(refusal.kind(ErrorKind::PermissionDenied));
    let error = storage.write(K, data.clone()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::PermissionDenied, Effect::NotApplied)
    );
    assert_eq!(faults.calls(Call::AbortUpload), 1);

    let source = stream::iter([
        Ok(data.clone()),
        Err(io::Error::from(io::ErrorKind::NotFound)),
    ]);
    let error = storage.write_stream(K, source).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::NotFound, Effect::NotApplied)
    );
    assert_eq!(faults.calls(Call::AbortUpload), 2);

    let mut writer = storage.writer(K).await.unwrap();
    writer.put(data.clone()).await.unwrap();
    writer.abort().await.unwrap();
    assert_eq!(faults.calls(Call::AbortUpload), 3);

    let mut writer = storage.writer(K).await.unwrap();
    writer.put(data.clone()).await.unwrap();
    drop(writer);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(faults.calls(Call::AbortUpload), 4);

    // Cancelled while the store is still starting the upload.
    faults.script(
        Script::new(Fault::Delay)
            .on(Call::StartUpload)
            .delay(Duration::from_secs(2)),
    );
    let write = storage.write(K, data).into_future();
    assert!(
        tokio::time::timeout(Duration::from_secs(1), write)
            .await
            .is_err()
    );
    sleep(Duration::from_secs(5)).await;
    assert_eq!(faults.calls(Call::AbortUpload), 5);

    assert_eq!(faults.calls(Call::CompleteUpload), 0);
    assert!(!storage.exists(K).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_the_store_drops_is_sent_again_or_is_contended() {
    let faults = Faults::new(0);
    let storage = private()
        .layer(Link::cloud())
        .layer(faults.clone())
        .build()
        .unwrap();
    let data = pattern(6 * MIB, 0);
    let gone = || {
        Script::new(Fault::FailBefore)
            .on(Call::CompleteUpload)
            .kind(ErrorKind::NotFound)
    };
    let streamed = || storage.write_stream(K, stream::iter([Ok::<_, Error>(data.clone())]));

    faults.script(gone());
    let error = streamed().if_absent().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Contended, Effect::NotApplied)
    );

    faults.script(gone());
    storage.write(K, data.clone()).if_absent().await.unwrap();

    faults.script(gone());
    assert_eq!(
        streamed().if_absent().await.unwrap_err().kind(),
        ErrorKind::AlreadyExists
    );
}

#[tokio::test(start_paused = true)]
async fn bad_options_are_refused_before_any_request() {
    let storage = private().build().unwrap();
    let write = || storage.write(K, "x");
    let many_tags = (0..11).fold(write(), |write, n| write.tag(n.to_string(), ""));
    let cases = [
        (
            write().content_type("a\r\nx-evil: 1"),
            ErrorKind::InvalidConfig,
        ),
        (write().metadata("a b", "1"), ErrorKind::InvalidConfig),
        (write().metadata("name", "ä"), ErrorKind::InvalidConfig),
        (
            write().metadata("A", "1").metadata("a", "2"),
            ErrorKind::InvalidConfig,
        ),
        (
            write().metadata("StorageWriteMark", "1"),
            ErrorKind::InvalidConfig,
        ),
        (
            write()
                .metadata("a", "x".repeat(1000))
                .metadata("b", "x".repeat(1000)),
            ErrorKind::TooLarge,
        ),
        (write().cache_control("x".repeat(1025)), ErrorKind::TooLarge),
        (many_tags, ErrorKind::TooLarge),
        (storage.write("mem://b/d/", "x"), ErrorKind::InvalidLocation),
    ];
    for (write, kind) in cases {
        let error = write.await.unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (kind, Effect::NotApplied),
            "{error}"
        );
    }
    assert_eq!(storage.metrics().total().requests, 0);
}

#[tokio::test(start_paused = true)]
async fn a_store_without_uploads_refuses_what_it_cannot_take_in_one() {
    #[derive(Debug)]
    struct Small;
    impl Layer for Small {
        fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
            next.capabilities().with_max_write_size(10)
        }
    }
    let storage = private()
        .layer(Small)
        .layer(Claims::new().without(Capability::Upload));
    let storage = storage.build().unwrap();
    storage.write(K, "ten bytes.").await.unwrap();
    assert_eq!(
        storage.write(K, "eleven byte").await.unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    let endless = stream::repeat(Ok::<_, Error>(Bytes::from("abc")));
    assert_eq!(
        storage.write_stream(K, endless).await.unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(storage.read(K).await.unwrap(), "ten bytes.");
}

#[tokio::test(start_paused = true)]
async fn renaming_onto_another_spelling_of_itself_keeps_the_object() {
    let storage = private()
        .layer(Claims::new().without(Capability::AtomicRename))
        .build()
        .unwrap();
    storage.write(K, "kept").await.unwrap();
    storage.rename(K, "memory://b/k").await.unwrap();
    let refused = storage
        .rename(K, "MEM://b/k")
        .if_absent()
        .await
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::AlreadyExists);
    assert_eq!(storage.read(K).await.unwrap(), "kept");
}

#[tokio::test(start_paused = true)]
async fn a_rename_does_not_delete_a_source_that_was_replaced_meanwhile() {
    let faults = Faults::new(0);
    let storage = private().layer(faults.clone()).build().unwrap();
    storage.write(K, "first").content_type("a/b").await.unwrap();
    faults.script(
        Script::new(Fault::Delay)
            .on(Call::Delete)
            .delay(Duration::from_secs(2)),
    );
    let replace = async {
        sleep(Duration::from_secs(1)).await;
        storage.write(K, "second").await.unwrap();
    };
    let (renamed, ()) = tokio::join!(storage.rename(K, "mem://other/k").into_future(), replace);
    assert_eq!(renamed.unwrap_err().effect(), Effect::Unknown);
    assert_eq!(storage.read(K).await.unwrap(), "second");
    let (copy, metadata) = storage.read("mem://other/k").with_metadata().await.unwrap();
    assert_eq!(
        (copy, metadata.attributes.content_type),
        ("first".into(), Some("a/b".into()))
    );
}

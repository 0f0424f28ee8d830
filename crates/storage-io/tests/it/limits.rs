//! The edges of the handle's limits.

use futures::stream;
use storage_io::{Bytes, Error, ErrorKind, Storage};

use crate::support::private;
use crate::writing::Sink;

const K: &str = "mem://b/k";

#[tokio::test]
async fn a_long_tag_is_refused_with_nothing_written() {
    let storage = private().build().unwrap();
    let tagged = |name, value| {
        storage
            .write(K, "x")
            .tag("ä".repeat(name), "ä".repeat(value))
    };
    for (name, value) in [(129, 0), (1, 257)] {
        let error = tagged(name, value).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
    }
    assert!(!storage.exists(K).await.unwrap());
    tagged(128, 256).await.unwrap();
}

#[test]
fn a_setting_past_its_limit_is_refused_and_named() {
    for (name, most, past) in [
        ("io.stall-timeout", "366d", "367d"),
        ("io.part-size", "5GiB", "5.001GiB"),
    ] {
        private().property(name, most).build().unwrap();
        let error = private().property(name, past).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains(name), "{error}");
    }
}

#[test]
fn an_oversized_handle_is_not_serialized() {
    let huge = "r".repeat(Storage::MAX_SERIALIZED_SIZE);
    let storage = private().property("commit.log.x", huge).build().unwrap();
    assert_eq!(storage.to_bytes().unwrap_err().kind(), ErrorKind::TooLarge);
}

#[tokio::test(start_paused = true)]
async fn an_endless_stream_is_refused_at_the_last_part() {
    let storage = private().layer(Sink).build().unwrap();
    let endless = stream::repeat(Ok::<_, Error>(Bytes::from(vec![0; 64 << 20])));
    let error = storage.write_stream(K, endless).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.message().contains("10000 parts"), "{error}");
}

//! The test kit, with the cache on.

use storage_testkit::{Claims, check_model, conformance, simulate};

use super::*;
use crate::support::private;

const PREFIX: &str = "mem://lake/scratch";

/// All keys are changed through the handle alone, so calling them immutable must do no harm.
fn handles(dir: &TempDir) -> [Storage; 2] {
    ["", "**"].map(|globs| {
        let builder = private().property("cache.dir", dir.path().to_str().unwrap());
        builder.property("cache.immutable", globs).build().unwrap()
    })
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn conformance_passes() {
    let dir = tempfile::tempdir().unwrap();
    for storage in handles(&dir) {
        let remote = storage
            .to_builder()
            .layer(Claims::new().with(Capability::Remote));
        let storage = remote.build().unwrap();
        conformance(&storage, PREFIX).await.assert_passed();
        check_model(&storage, PREFIX, 1, 500).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_simulation_passes() {
    let dir = tempfile::tempdir().unwrap();
    let mut reads = 0;
    for seed in 0..30 {
        for storage in handles(&dir) {
            reads += simulate(&storage, PREFIX, seed).await.unwrap().reads;
        }
    }
    assert!(reads > 200 && dir.path().join("storage-cache-1/usage").exists());
}

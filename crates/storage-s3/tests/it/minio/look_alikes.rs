//! Stores that speak S3's API and keep less of it than MinIO does.

use storage_test_servers::external::{Server, rclone, seaweedfs};
use storage_testkit::conformance;

use crate::common::{self, handle};

/// Every check passes but those whose names start with one of `deviations`. Some of those are
/// races, which a store without the guarantee passes by luck.
async fn conforms_but_for(server: Server, deviations: &[&str]) {
    let bucket = server.bucket().await;
    let storage = handle(&bucket, &[("retry.max-attempts", "3")]);
    let report = conformance(&storage, &bucket.url).await;
    let is_known = |name: &&str| deviations.iter().any(|known| name.starts_with(known));
    assert!(report.failures().iter().all(is_known), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn seaweedfs_conforms_but_for_its_known_deviations() {
    let deviations = [
        "copy.attributes",
        "delete.prefix",
        "keys.double-slash",
        "keys.object-and-folder",
        "keys.unusual",
        "list.backend-start-after",
    ];
    conforms_but_for(seaweedfs(), &deviations).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rclone_conforms_but_for_its_known_deviations() {
    let deviations = [
        "copy.attributes",
        "copy.changed-source",
        "copy.if-absent",
        "copy.race",
        "create.",
        "delete.absent",
        "keys.double-slash",
        "keys.object-and-folder",
        "keys.unusual",
        "list.backend-start-after",
        "list.order",
        "rename.if-absent",
        "rename.race",
        "swap.",
        "write.atomic",
    ];
    conforms_but_for(rclone(), &deviations).await;
}

#[tokio::test]
async fn boto3_reads_what_we_wrote_to_seaweedfs() {
    common::boto3_reads_what_we_wrote(seaweedfs(), &seaweedfs().bucket().await).await;
}

//! `check` on servers that keep every guarantee that they claim.

use storage_bundle::Storage;
use storage_test_servers::external::{self, Server};
use storage_testkit::{Verdict, check};

async fn keeps_all_but(server: Server, not_claimed: &[&str]) {
    let bucket = server.bucket().await;
    let storage = Storage::from_properties(bucket.properties).unwrap();
    let report = check(&storage, &bucket.url).await.unwrap();
    println!("{report}");
    for row in report.rows() {
        let expected = if not_claimed.contains(&row.name) {
            Verdict::NotClaimed
        } else {
            Verdict::Kept
        };
        assert_eq!(row.verdict, expected, "{}", row.name);
    }
    assert!(report.leftover().is_none());
    assert!(storage.list(&bucket.url).await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn check_passes_moto() {
    keeps_all_but(external::moto(), &[]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn check_passes_azurite() {
    keeps_all_but(external::azurite(), &["listing-order"]).await;
}

//! `check` on MinIO, which has known deviations.

use storage_bundle::{ErrorKind, Storage};
use storage_test_servers::external;
use storage_testkit::{Call, Fault, Faults, Script, Verdict, check, conformance};

#[tokio::test(flavor = "multi_thread")]
async fn check_finds_minios_deviations() {
    let bucket = external::minio().bucket().await;
    let storage = Storage::from_properties(bucket.properties).unwrap();
    let report = check(&storage, &bucket.url).await.unwrap();
    println!("{report}");
    let not_kept = report
        .rows()
        .iter()
        .filter(|row| row.verdict != Verdict::Kept);
    assert_eq!(
        not_kept
            .map(|row| (row.name, row.verdict))
            .collect::<Vec<_>>(),
        [
            ("swap-missing", Verdict::Broken),
            ("conditional-delete", Verdict::NotClaimed),
            ("literal-keys", Verdict::Broken)
        ]
    );
    assert!(report.safe_for_commits() && report.leftover().is_none());
    assert!(storage.list(&bucket.url).await.unwrap().is_empty());
    assert_eq!(open_uploads(&bucket.name), "0\n");
}

/// MinIO lists the uploads of all buckets, unless it is asked for one key.
fn open_uploads(bucket: &str) -> String {
    let script = "
def uploads(key):
    return s3.list_multipart_uploads(Bucket=sys.argv[1], Prefix=key).get('Uploads', [])
print(sum(len(uploads(upload['Key'])) for upload in uploads('')))";
    external::minio().python(script, &[bucket])
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_whose_abort_fails_is_aborted_again_or_reported() {
    let bucket = external::minio().bucket().await;
    for (url, refusals) in [(&*bucket.url, 1), ("mem://aborts", 2)] {
        let faults = Faults::new(0);
        let refusal = Script::new(Fault::FailBefore).kind(ErrorKind::PermissionDenied);
        faults.script(refusal.on(Call::AbortUpload).times(refusals));
        let builder = Storage::builder().properties(bucket.properties.clone());
        let storage = builder.layer(faults).build().unwrap();
        let report = conformance(&storage, url).only(["upload.dropped"]).await;
        assert_eq!(report.passed(), refusals == 1, "{report}");
    }
    assert_eq!(open_uploads(&bucket.name), "0\n");
}

#[tokio::test]
async fn check_with_a_wrong_secret_tests_nothing() {
    let bucket = external::minio().bucket().await;
    let builder = Storage::builder().properties(bucket.properties);
    let storage = builder
        .property("s3.secret-access-key", "not the secret")
        .build()
        .unwrap();
    let report = check(&storage, &bucket.url).await.unwrap();
    assert!(
        report
            .rows()
            .iter()
            .all(|row| row.verdict == Verdict::Untested || row.name == "conditional-delete"),
        "{report}"
    );
    assert_eq!(
        report.obstacle().unwrap().kind(),
        ErrorKind::CredentialsInvalid
    );
}

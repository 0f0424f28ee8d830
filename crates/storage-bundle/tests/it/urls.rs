//! Spellings of one object, through one handle. Those of S3 and Azure are in `servers.rs`.

use storage_bundle::{ErrorKind, Location, Storage};

use crate::spellings;
use spellings::assert_one_object;

#[test]
fn the_default_features_link_every_main_scheme() {
    let schemes = Storage::new().schemes();
    for scheme in "s3 s3a s3n gs gcs abfs abfss wasb wasbs az file mem memory".split(' ') {
        assert!(schemes.iter().any(|known| known == scheme), "{scheme}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_local_file_has_four_spellings_and_no_other_host() {
    let storage = Storage::new();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let roots = ["", "file:", "file://", "file://localhost"].map(|root| format!("{root}{path}/"));
    assert_one_object(&storage, &roots).await;

    let elsewhere = storage.write(format!("file://other{path}/a"), "x").await;
    assert_eq!(elsewhere.unwrap_err().kind(), ErrorKind::InvalidLocation);
    assert!(!folder.path().join("a").exists());
}

#[tokio::test]
async fn a_drive_letter_is_no_scheme() {
    assert_eq!(Location::parse(r"C:\w\f").unwrap().scheme(), "file");
    let kind = Storage::new().stat(r"C:\w\f").await.unwrap_err().kind();
    let expected = match cfg!(windows) {
        true => ErrorKind::NotFound,
        false => ErrorKind::InvalidLocation,
    };
    assert_eq!(kind, expected);
}

#[tokio::test]
async fn memory_has_two_schemes() {
    let roots = ["mem://urls/", "memory://urls/", "MEM://urls/"];
    assert_one_object(&Storage::new(), &roots).await;
}

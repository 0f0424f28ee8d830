//! Input past a limit of the clouds is refused before it is all read, or before any request.

use std::time::Duration;

use storage_io::{ErrorKind, PresignMethod, SignRequest, SignedRequest, Storage};
use storage_test_servers::{Reply, Scripted};

pub(crate) const SECRET: &str = "canarysecret";
const OBJECTS: [&str; 3] = ["s3://bucket/k", "gs://bucket/k", "az://bucket/k"];

/// All three clouds on `server`, with fixed credentials and one attempt. `more` wins.
pub(crate) fn handle(server: &Scripted, more: &[(&str, &str)]) -> Storage {
    let url = server.url();
    let properties = [
        ("retry.max-attempts", "1"),
        ("s3.endpoint", &url),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", "AKIATEST"),
        ("s3.secret-access-key", "unsent"),
        ("s3.session-token", SECRET),
        ("s3.disable-config-load", "true"),
        ("s3.disable-ec2-metadata", "true"),
        ("gcs.service.host", &url),
        ("gcs.oauth2.token", SECRET),
        ("gcs.disable-config-load", "true"),
        ("gcs.disable-vm-metadata", "true"),
        ("adls.disable-managed-identity", "true"),
        ("adls.endpoint", &format!("{url}/account")),
        ("adls.token", SECRET),
    ];
    Storage::from_properties(properties.iter().chain(more).copied()).unwrap()
}

fn without_end(status: u16) -> Scripted {
    Scripted::always(Reply::new(status).endless(vec![b' '; 1 << 16]))
}

#[track_caller]
fn assert_past_limit(error: &storage_io::Error, bytes: usize) {
    assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    assert!(error.message().contains(&bytes.to_string()), "{error}");
}

#[tokio::test]
async fn an_endless_reply_to_a_write_is_cut_off() {
    let server = without_end(200);
    // GCS answers with a document.
    for (at, limit) in OBJECTS.into_iter().zip([256 << 10, 32 << 20, 256 << 10]) {
        let error = handle(&server, &[]).write(at, "x").await.unwrap_err();
        assert_past_limit(&error, limit);
    }
}

#[tokio::test]
async fn an_endless_object_of_unstated_size_is_cut_off() {
    let server = without_end(200);
    let error = handle(&server, &[]).read(OBJECTS[0]).await.unwrap_err();
    assert_past_limit(&error, 32 << 20);
}

#[tokio::test]
async fn an_endless_reply_of_a_token_service_is_cut_off() {
    let (store, service) = (Scripted::replies([]), without_end(200));
    let properties = [
        ("adls.token", ""),
        ("adls.tenant-id", "t"),
        ("adls.client-id", "c"),
        ("adls.client-secret", "s"),
        ("adls.authority-host", &service.url()),
    ];
    let error = handle(&store, &properties).stat(OBJECTS[2]).await;
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
    assert!(error.message().contains(&(4 << 20).to_string()), "{error}");
    assert_eq!(store.connections(), 0);
}

#[tokio::test]
async fn an_endless_reply_of_a_catalog_is_cut_off() {
    let (store, catalog) = (Scripted::replies([]), without_end(200));
    let properties = [
        ("uri", &*catalog.url()),
        ("s3.remote-signing-enabled", "true"),
    ];
    let error = handle(&store, &properties).stat(OBJECTS[0]).await;
    let error = error.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
    assert!(error.message().contains(&(4 << 20).to_string()), "{error}");
    assert_eq!(store.connections(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_that_prints_without_end_is_cut_off() {
    use crate::support::toy;

    let source = storage_cloud::Source::chain().then_with("command", |context| async move {
        context.command_execute("yes", &[]).await?;
        Ok(Some("unreached".to_owned()))
    });
    let client = toy::open(&[], source).unwrap();
    let error = client.credential(&toy::at()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.message().contains("too large"), "{error}");
}

#[test]
fn an_oversized_file_of_certificates_is_refused() {
    let (server, file) = (
        Scripted::replies([]),
        tempfile::NamedTempFile::new().unwrap(),
    );
    file.as_file().set_len((4 << 20) + 1).unwrap();
    let storage = handle(&server, &[("http.ca-file", file.path().to_str().unwrap())]);
    let error = storage.capabilities(OBJECTS[0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.message().contains("4 MiB"), "{error}");
}

#[test]
fn too_many_headers_for_the_catalog_are_refused() {
    let server = Scripted::replies([]);
    let open = |count| {
        let signing = [
            ("uri", &*server.url()),
            ("s3.remote-signing-enabled", "true"),
        ];
        let headers = (0..count).map(|n| (format!("header.x-{n}"), "1"));
        let storage = handle(&server, &signing).to_builder().properties(headers);
        storage.build()?.capabilities(OBJECTS[0]).map(drop)
    };
    open(256).unwrap();
    assert_eq!(open(257).unwrap_err().kind(), ErrorKind::InvalidConfig);
}

#[tokio::test]
async fn too_many_headers_from_a_signer_are_not_sent() {
    let server = Scripted::replies([]);
    for count in [4097, 40_000] {
        let signer = move |asked: SignRequest| async move {
            let headers = (0..count).map(|n| (format!("x-{n}"), vec![String::new()]));
            Ok(SignedRequest::new(asked.uri, headers.collect()))
        };
        let storage = handle(&server, &[]).to_builder().signer(signer);
        let error = storage.build().unwrap().stat(OBJECTS[0]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn what_no_cloud_would_take_is_refused_with_no_request() {
    let server = Scripted::replies([]);
    let storage = handle(&server, &[]);
    // A GCS token cannot presign at all.
    for at in [OBJECTS[0], OBJECTS[2]] {
        let over_a_week = Duration::from_secs(7 * 24 * 3600 + 1);
        let presigned = storage.presign(at, PresignMethod::Get, over_a_week).await;
        assert_eq!(presigned.unwrap_err().kind(), ErrorKind::InvalidConfig);
    }
    for (at, largest_part) in OBJECTS.into_iter().zip([5 << 30, 5 << 30, 4000 << 20]) {
        let writer = storage.writer(at).size_hint(9000 * largest_part + 1).await;
        assert_eq!(writer.unwrap_err().kind(), ErrorKind::TooLarge);
    }
    let long_bucket = storage.stat(format!("s3://{}/k", "b".repeat(256))).await;
    assert_eq!(long_bucket.unwrap_err().kind(), ErrorKind::InvalidLocation);
    assert_eq!(server.connections(), 0);
}

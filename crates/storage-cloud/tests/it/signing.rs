//! What is asked of a remote or a user's signer, and what is done with its answer. Whether the
//! signatures hold is checked on MinIO.

use std::time::Duration;

use serde_json::{Value, json};
use storage_io::{
    Effect, Error, ErrorKind, PresignMethod, SignRequest, SignedRequest, Storage, StorageBuilder,
};
use storage_test_servers::{Catalog, Reply, Scripted};

use crate::support::PATIENCE;
use crate::support::store::{Cloud, Store, endpoints};

const ENABLED: (&str, &str) = ("s3.remote-signing-enabled", "true");
const FILE: &str = "s3://lake/t/f";

fn setup() -> (Scripted, Catalog, StorageBuilder) {
    let store = Scripted::with(|request| match request.method.as_str() {
        "GET" => Reply::ok("data").header("etag", "\"1\""),
        _ => Reply::new(200).header("etag", "\"1\""),
    });
    let catalog = Catalog::start();
    catalog.sign_with("CATALOGKEY", "catalog secret", "lake/t/");
    let storage = Storage::builder()
        .properties(endpoints(&store.url()))
        .properties([("uri", &*catalog.url()), ("token", Catalog::TOKEN)]);
    (store, catalog, storage)
}

#[tokio::test]
async fn each_generation_of_properties_reaches_its_endpoint() {
    let (store, catalog, storage) = setup();
    let (base, table) = (catalog.url(), Catalog::sign_endpoint("t"));
    let (absolute, default) = (format!("{base}/{table}"), "v1/aws/s3/sign");
    let no_uri = ("uri", "");
    let generations: [(&[(&str, &str)], &str); 7] = [
        (&[ENABLED], default),
        (&[("s3.signer", "S3V4RestSigner")], default),
        (&[ENABLED, no_uri, ("s3.signer.uri", &base)], default),
        (&[ENABLED, ("s3.signer.endpoint", &table)], &table),
        (&[ENABLED, no_uri, ("signer.endpoint", &absolute)], &table),
        (
            &[
                ENABLED,
                ("signer.uri", &base),
                ("signer.endpoint", &table),
                ("s3.signer.uri", &store.url()),
                ("s3.signer.endpoint", "old"),
            ],
            &table,
        ),
        (
            &[("remote-signing-config", "{}"), ("signer.endpoint", &table)],
            &table,
        ),
    ];
    for (count, (properties, path)) in generations.into_iter().enumerate() {
        let storage = storage.clone().properties(properties.iter().copied());
        assert_eq!(storage.build().unwrap().read(FILE).await.unwrap(), "data");
        assert_eq!(
            catalog.requests_to("")[count].path(),
            format!("/catalog/{path}")
        );
        let sent = store.take_requests().remove(0);
        assert!(sent.header("authorization").unwrap().contains("CATALOGKEY"));
        assert_eq!(
            sent.header("x-amz-content-sha256"),
            Some("UNSIGNED-PAYLOAD")
        );
    }
}

#[tokio::test]
async fn a_tables_configuration_goes_to_the_signer_and_not_to_the_store() {
    let (store, catalog, storage) = setup();
    let config = json!({"properties": {"grant": "g1"}, "headers": {"X-Table": ["a", "b"]}});
    let storage = storage.property("remote-signing-config", config.to_string());
    storage.build().unwrap().write(FILE, "rows").await.unwrap();

    let asked = catalog.requests_to("/sign").remove(0);
    assert_eq!(Vec::from_iter(asked.headers.get_all("x-table")), ["a", "b"]);
    let body: Value = serde_json::from_slice(&asked.body).unwrap();
    assert_eq!(body["properties"], config["properties"]);
    assert_eq!(body["region"], "us-east-1");
    assert_eq!(body["uri"], format!("{}/lake/t/f", store.url()));
    assert_eq!(body.get("body"), None);
    assert_eq!(store.requests()[0].header("x-table"), None);
}

#[tokio::test]
async fn the_authorization_in_a_tables_configuration_is_sent_unchanged() {
    let (_store, catalog, storage) = setup();
    let own = format!("Bearer {}", catalog.new_token());
    let config = json!({"headers": {"Authorization": [own]}});
    let storage = storage.property("remote-signing-config", config.to_string());
    storage.build().unwrap().read(FILE).await.unwrap();
    let asked = catalog.requests_to("/sign").remove(0);
    assert_eq!(
        Vec::from_iter(asked.headers.get_all("authorization")),
        [&own]
    );
}

#[tokio::test]
async fn only_reads_that_the_catalog_marks_private_reuse_a_signature() {
    for (is_cacheable, signed_reads) in [(false, 4), (true, 2)] {
        let (store, catalog, storage) = setup();
        catalog.set_cacheable(is_cacheable);
        let storage = storage.properties([ENABLED]).build().unwrap();
        for range in [0..3, 1..4, 2..4] {
            storage.read(FILE).range(range).await.unwrap();
        }
        storage.read("s3://lake/t/other").await.unwrap();
        assert_eq!(catalog.requests_to("/sign").len(), signed_reads);
        assert_eq!(store.requests()[2].header("range"), Some("bytes=2-3"));
        for _ in 0..2 {
            storage.write(FILE, "same").await.unwrap();
        }
        assert_eq!(catalog.requests_to("/sign").len(), signed_reads + 2);

        store.push(Reply::xml_error(400, "ExpiredToken"));
        assert_eq!(storage.read(FILE).range(0..3).await.unwrap(), "dat");
        let afresh = if is_cacheable { 1 } else { 2 };
        assert_eq!(
            catalog.requests_to("/sign").len(),
            signed_reads + 2 + afresh
        );
    }
}

#[tokio::test]
async fn remembered_signatures_are_bounded() {
    let (_store, catalog, storage) = setup();
    catalog.set_cacheable(true);
    let storage = storage.properties([ENABLED]).build().unwrap();
    for n in (0..=1024).chain([1024, 0]) {
        storage.read(format!("{FILE}{n}")).await.unwrap();
    }
    assert_eq!(catalog.requests_to("/sign").len(), 1026);
}

#[tokio::test]
async fn a_signature_of_up_to_16_kib_is_remembered_for_30_seconds() {
    for (padding, pause, signed) in [(15 << 10, 20, 1), (0, 31, 2), (16 << 10, 0, 2)] {
        let (store, _, storage) = setup();
        let answer =
            json!({"uri": store.url() + "/lake/t/f", "headers": {"x": ["x".repeat(padding)]}});
        let reply = Reply::ok(answer.to_string()).header("cache-control", "private, max-age=99");
        let signer = Scripted::always(reply);
        let storage = storage.properties([ENABLED, ("uri", &signer.url())]);
        let storage = storage.build().unwrap();
        storage.read(FILE).await.unwrap();
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(pause)).await;
        tokio::time::resume();
        storage.read(FILE).await.unwrap();
        assert_eq!(signer.requests().len(), signed, "{padding} {pause}");
    }
}

#[tokio::test]
async fn what_the_catalog_will_not_sign_is_never_sent() {
    let (store, _catalog, storage) = setup();
    let storage = storage.properties([ENABLED]).build().unwrap();
    let error = storage.write("s3://lake/t2/f", "x").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert_eq!(error.effect(), Effect::NotApplied);
    let presigned = storage.presign(FILE, PresignMethod::Get, PATIENCE).await;
    assert_eq!(presigned.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(store.connections(), 0);
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    let (_store, _catalog, storage) = setup();
    for (properties, named) in [
        (vec![ENABLED, ("uri", "")], "`uri`"),
        (vec![ENABLED, ("signer.endpoint", "ftp://x")], "endpoint"),
        (vec![("s3.signer", "Other")], "`s3.signer`"),
        (
            vec![("remote-signing-config", "{")],
            "`remote-signing-config`",
        ),
        (vec![ENABLED, ("header.a b", "c")], "`a b`"),
    ] {
        let storage = storage.clone().properties(properties).build().unwrap();
        let error = storage.read(FILE).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_users_signer_signs_for_s3_and_leaves_other_clouds_alone() {
    let (store, _catalog, storage) = setup();
    let gcs = Store::start(Cloud::Gcs);
    let storage = storage
        .property("gcs.endpoint", gcs.server.url())
        .properties(gcs.issue("given", None))
        .signer(|request: SignRequest| async move {
            let headers = [("Authorization".to_owned(), vec![request.method])];
            Ok(SignedRequest::new(request.uri + "?signed", headers.into()))
        });
    let storage = storage.build().unwrap();
    storage.read(FILE).await.unwrap();
    assert_eq!(store.requests()[0].uri, "/lake/t/f?signed");
    assert_eq!(store.requests()[0].header("authorization"), Some("GET"));
    assert_eq!(storage.read("gs://lake/f").await.unwrap(), "data");
}

#[tokio::test]
async fn a_signers_bad_answer_is_refused() {
    type Answer = fn(SignRequest) -> storage_io::Result<SignedRequest>;
    let answers: [(Answer, _); 4] = [
        (
            |_| Err(Error::new(ErrorKind::NotFound, "")),
            ErrorKind::CredentialsMissing,
        ),
        (
            |asked| Ok(SignedRequest::new("/relative".into(), asked.headers)),
            ErrorKind::InvalidConfig,
        ),
        (
            |asked| {
                Ok(SignedRequest::new(
                    asked.uri.replace("https", "http"),
                    asked.headers,
                ))
            },
            ErrorKind::InvalidConfig,
        ),
        (
            |asked| {
                Ok(SignedRequest::new(
                    asked.uri,
                    [("a".into(), vec!["\n".into()])].into(),
                ))
            },
            ErrorKind::InvalidConfig,
        ),
    ];
    let (store, _catalog, storage) = setup();
    let storage = storage.property("s3.endpoint", format!("https://{}", store.address()));
    for (answer, kind) in answers {
        let signer = move |asked| async move { answer(asked) };
        let storage = storage.clone().signer(signer).build().unwrap();
        assert_eq!(storage.exists(FILE).await.unwrap_err().kind(), kind);
    }
    assert_eq!(store.connections(), 0);
}

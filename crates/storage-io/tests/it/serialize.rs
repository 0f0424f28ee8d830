use std::sync::Arc;

use storage_io::*;
use storage_mem::MemFactory;
use storage_testkit::Claims;

/// Memory under another scheme, with the properties of S3.
struct Cloud;

impl Factory for Cloud {
    fn schemes(&self) -> Vec<String> {
        vec!["cloud".into()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        MemFactory::new().open(context)
    }

    fn keys(&self) -> Vec<Key> {
        [
            crate::cloud_keys::cloud_keys(),
            vec![Key::text("cloud.password").secret()],
        ]
        .concat()
    }
}

register_factory!(Cloud);
register_credential_provider!("vault", |_| Ok(|_| async {
    Ok(Credentials::s3("id", "secret"))
}));

fn catalog_handle() -> StorageBuilder {
    let table = |key| {
        [
            ("s3.access-key-id", key),
            ("client.refresh-credentials-endpoint", "v1/renew"),
        ]
    };
    Storage::builder()
        .properties([
            ("uri", "https://catalog.example"),
            ("token", "catalog-token"),
        ])
        .properties([("s3.region", "r"), ("retry.max-attempts", "3")])
        .vended("cloud://b/t", table("key-of-t"))
        .vended("cloud://b/u", table("key-of-u"))
}

fn text(storage: &Storage) -> String {
    String::from_utf8(storage.to_bytes().unwrap()).unwrap()
}

#[test]
fn format_1_is_written_and_stays_readable() {
    let golden_json = include_str!("../golden/handle-1.json");
    let golden_postcard = include_bytes!("../golden/handle-1.postcard");
    let storage = catalog_handle().build().unwrap();
    assert_eq!(text(&storage), golden_json.trim_end());
    assert_eq!(
        serde_json::to_string(&storage).unwrap(),
        golden_json.trim_end()
    );
    assert_eq!(postcard::to_stdvec(&storage).unwrap(), golden_postcard);
    for received in [
        Storage::from_bytes(format!("\u{feff}{golden_json}\r\n").as_bytes()).unwrap(),
        serde_json::from_str(golden_json).unwrap(),
        postcard::from_bytes(golden_postcard).unwrap(),
    ] {
        let at_u = received.properties("cloud://b/u/k").unwrap();
        assert_eq!(
            (at_u.get("s3.access-key-id"), at_u.get("token")),
            (Some("key-of-u"), Some("catalog-token"))
        );
        let unmatched = received.capabilities("cloud://b/v/k").unwrap_err();
        assert_eq!(unmatched.kind(), ErrorKind::CredentialsMissing);
    }
}

#[tokio::test]
async fn a_scoped_handle_carries_no_other_prefixs_secrets_and_stays_scoped() {
    let storage = catalog_handle()
        .property("gcs.oauth2.token", "other-cloud")
        .build()
        .unwrap();
    let shipped = text(&storage.scoped("cloud://b/t").unwrap());
    assert!(shipped.contains("key-of-t") && shipped.contains("catalog-token"));
    assert!(
        !shipped.contains("key-of-u")
            && !shipped.contains("other-cloud")
            && !shipped.contains("foreign")
    );
    let worker = Storage::from_bytes(shipped.as_bytes()).unwrap();
    worker.write("cloud://b/t/k", "x").await.unwrap();
    assert_eq!(
        worker.stat("cloud://b/u/k").await.unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );
}

#[test]
fn the_catalogs_token_travels_only_where_it_is_used() {
    let with = |more: &[(&str, &str)]| {
        let builder = Storage::builder()
            .property("token", "catalog-token")
            .properties(more.to_vec());
        text(&builder.build().unwrap()).contains("catalog-token")
    };
    let renews = ("client.refresh-credentials-endpoint", "v1/renew");
    assert!(with(&[renews]) && with(&[("s3.remote-signing-enabled", "true")]));
    assert!(!with(&[]) && !with(&[("s3.remote-signing-enabled", "False")]));
    let provider = ("credentials.provider", "vault");
    assert!(!with(&[renews, provider]));
    assert!(with(&[("s3.remote-signing-enabled", "true"), provider]));
    for unused in [
        ("client.refresh-credentials-enabled", "no"),
        ("s3.allow-anonymous", "true"),
    ] {
        assert!(!with(&[renews, unused]), "{unused:?}");
    }
}

#[test]
fn without_secrets_keeps_only_settings_and_names() {
    let builder = catalog_handle().property("cloud.password", "third-party");
    let builder = builder.properties([
        ("credentials.provider", "vault"),
        ("credentials.provider.pin", "pin-code"),
    ]);
    let stripped = builder.build().unwrap().without_secrets();
    let held = format!(
        "{} {:?}",
        text(&stripped),
        Vec::from_iter(stripped.properties("cloud://b/t").unwrap())
    );
    for secret in [
        "key-of",
        "catalog-token",
        "foreign",
        "third-party",
        "pin-code",
    ] {
        assert!(!held.contains(secret), "{secret}");
    }
    assert!(held.contains("vault") && held.contains("retry.max-attempts"));
}

#[test]
fn what_cannot_travel_is_an_error() {
    let provider = |_| async { Ok(Credentials::gcs_token("t")) };
    let signer =
        |request: SignRequest| async { Ok(SignedRequest::new(request.uri, request.headers)) };
    for builder in [
        Storage::builder().layer(Claims::new()),
        Storage::builder().credential_provider(provider),
        Storage::builder().credential_provider_for("cloud://b/t", provider),
        Storage::builder().signer(signer),
    ] {
        let storage = builder.build().unwrap();
        assert_eq!(
            storage.to_bytes().unwrap_err().kind(),
            ErrorKind::Unsupported
        );
        assert!(serde_json::to_vec(&storage).is_err() && postcard::to_stdvec(&storage).is_err());
    }
}

#[test]
fn bad_bytes_are_typed_errors() {
    let kind = |bytes: &str| {
        let error = Storage::from_bytes(bytes.as_bytes()).unwrap_err();
        assert!(!format!("{error:?}").contains("canary"));
        error.kind()
    };
    let good = text(&catalog_handle().build().unwrap());
    assert!((0..good.len()).all(|end| kind(&good[..end]) == ErrorKind::Corrupt));
    let with = |properties| format!(r#"{{"format":1,"properties":{properties}}}"#);
    assert_eq!(kind(&with(r#""canary""#)), ErrorKind::Corrupt);
    assert_eq!(kind(r#"{"format":1}"#), ErrorKind::Corrupt);
    assert_eq!(kind(&"[".repeat(100_000)), ErrorKind::Corrupt);
    assert_eq!(
        kind(r#"{"format":2,"properties":["canary"]}"#),
        ErrorKind::Unsupported
    );
    assert_eq!(
        kind(&" ".repeat(Storage::MAX_SERIALIZED_SIZE + 1)),
        ErrorKind::TooLarge
    );
    assert_eq!(
        kind(&with(r#"{"io.allowed-prefix":"s3://b/t/"}"#)),
        ErrorKind::UnknownScheme
    );
    assert_eq!(
        kind(&with(r#"{"credentials.signer":"absent"}"#)),
        ErrorKind::InvalidConfig
    );
}

#[tokio::test]
async fn splits_that_carry_one_handle_share_it_on_the_worker() {
    let shipped = Storage::from_properties([("retry.budget", "1234")])
        .unwrap()
        .to_bytes()
        .unwrap();
    for _ in 0..1000 {
        Storage::from_bytes(&shipped)
            .unwrap()
            .exists("mem://splits/k")
            .await
            .unwrap();
    }
    assert_eq!(
        Storage::from_bytes(&shipped)
            .unwrap()
            .metrics()
            .total()
            .calls,
        1000
    );
}

#[test]
fn a_handle_of_too_many_properties_is_neither_written_nor_read() {
    let members = |count| (0..count).map(|n| (format!("commit.log.{n}"), "x"));
    let most = Storage::from_properties(members(250_000)).unwrap();
    let bytes = text(&most);
    Storage::from_bytes(bytes.as_bytes()).unwrap();

    let more = most.to_builder().property("io.hedge-reads", "no").build();
    assert_eq!(
        more.unwrap().to_bytes().unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    let more = bytes.replacen(r#""properties":{"#, r#""properties":{"a":"","#, 1);
    let error = Storage::from_bytes(more.as_bytes()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(serde_json::from_str::<Storage>(&more).is_err());
}

#[test]
fn a_received_handle_keeps_the_settings_of_a_backend_that_is_not_linked() {
    let sent = r#"{"format":1,"properties":{"other.endpoint":"http://h","scope.0.other.key":"k","scope.0.prefix":"other://b/","token":"t"}}"#;
    let relay = Storage::from_bytes(sent.as_bytes()).unwrap();
    assert_eq!(text(&relay), sent);
    assert_eq!(text(&relay.to_builder().build().unwrap()), sent);
    let public = text(&relay.without_secrets());
    assert!(public.contains("io.left-out.other.key") && !public.contains(r#""k""#));
}

#[test]
fn a_setting_that_the_sender_did_not_know_fails_its_backend_by_name() {
    let given = [("s3.endpoint", "http://h"), ("jdbc.password", "canary")];
    let sender = Storage::builder()
        .registry(Registry::new())
        .properties(given);
    let sent = text(&sender.build().unwrap());
    assert!(!sent.contains("canary"), "{sent}");

    let worker = Storage::from_bytes(sent.as_bytes()).unwrap();
    let error = worker.capabilities("cloud://b/k").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(
        error.to_string().contains("`s3.endpoint` was left out"),
        "{error}"
    );
    worker.capabilities("mem://b/k").unwrap();
    let repaired = worker.to_builder().property("s3.endpoint", "http://h");
    repaired
        .build()
        .unwrap()
        .capabilities("cloud://b/k")
        .unwrap();
}

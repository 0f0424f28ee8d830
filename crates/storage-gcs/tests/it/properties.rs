//! Settings as people and catalogs spell them.

use storage_io::{ErrorKind, Storage};
use storage_test_servers::{Reply, Scripted};

use crate::support::{AT, KEY, Pairs, handle, refused, server, settings, shown};

#[tokio::test]
async fn every_spelling_of_the_endpoint_reaches_the_bucket() {
    let server = Scripted::always(Reply::ok("abc"));
    for (name, end, path) in [
        ("gcs.service.host", "", "/b/k"),
        ("GCS.Service.Path", "/", "/b/k"),
        ("gcs.endpoint", "/storage/v1/", "/b/k"),
        ("gcs.endpoint", "/gateway", "/gateway/b/k"),
    ] {
        let storage = handle("", &[(name, &format!(" {}{end} ", server.url()))]);
        storage.read(AT).await.unwrap();
        assert_eq!(server.take_requests()[0].path(), path);
    }
}

#[tokio::test]
async fn requests_go_through_the_proxy_that_is_set() {
    let (target, proxy) = (
        Scripted::always(Reply::new(500)),
        Scripted::always(Reply::ok("abc")),
    );
    let storage = handle(&target.url(), &[("http.proxy-uri", &proxy.url())]);
    assert_eq!(storage.read(AT).await.unwrap(), "abc");
    assert_eq!(
        proxy.requests()[0].uri.to_string(),
        format!("{}/b/k", target.url())
    );
}

#[tokio::test]
async fn a_requester_pays_bucket_needs_the_project() {
    let gcs = server();
    gcs.make_requester_pay("b");
    gcs.insert("b", "k", "abc");
    let error = refused(
        handle(&gcs.url(), &[]).stat(AT).await,
        ErrorKind::InvalidConfig,
    );
    assert!(error.message().contains("gcs.user-project"), "{error}");
    let paying = handle(&gcs.url(), &[("gcs.user-project", "payer")]);
    assert_eq!(paying.read(AT).await.unwrap(), "abc");
}

#[tokio::test]
async fn a_bad_value_is_named_and_never_quoted() {
    const TOKEN: (&str, &str) = ("gcs.oauth2.token", "canary");
    const USER: (&str, &str) = (
        "gcs.credentials-json",
        r#"{"type": "service_account", "client_email": "e", "private_key": "canary", "token_uri": "none"}"#,
    );
    let server = Scripted::always(Reply::ok("abc"));
    let with_user = server.url().replace("//", "//u:canary@");
    let with_query = format!("{}?canary", server.url());
    // The last pair is the one to blame.
    let cases: &[Pairs] = &[
        &[TOKEN, ("gcs.service.host", "canary")],
        &[TOKEN, ("gcs.service.host", &with_user)],
        &[TOKEN, ("gcs.service.host", &with_query)],
        &[("gcs.no-auth", "nope")],
        &[TOKEN, ("gcs.no-auth", "true")],
        &[("gcs.oauth2.token", "Bearer canary")],
        &[TOKEN, ("gcs.oauth2.token-expires-at", "soon")],
        &[TOKEN, ("gcs.user-project", "a\nb")],
        &[TOKEN, ("gcs.encryption-key", "canary")],
        &[TOKEN, ("gcs.decryption-key", "canary00")],
        &[TOKEN, ("gcs.kms-key-name", "my-key")],
        &[
            TOKEN,
            ("gcs.encryption-key", KEY),
            ("gcs.kms-key-name", "projects/p/cryptoKeys/k"),
        ],
        &[("gcs.credentials-json", "canary")],
        &[("gcs.credentials-json", r#""canary""#)],
        &[("gcs.credentials-json", r#"{"type": "canary"}"#)],
        &[(
            "gcs.credentials-json",
            r#"{"type": "service_account", "private_key": "canary"}"#,
        )],
        &[USER, ("gcs.keypath", "key.json")],
        &[("gcs.keypath", USER.1)],
        &[("gcs.keypath", "/no/such/key.json")],
        &[
            USER,
            (
                "gcs.impersonate.service-account",
                "a/../b@c.gserviceaccount.com",
            ),
        ],
    ];
    for pairs in cases {
        let outcome = match Storage::from_properties(settings(&server.url(), pairs)) {
            Ok(storage) => storage.read(AT).await,
            Err(error) => Err(error),
        };
        let error = refused(outcome, ErrorKind::InvalidConfig);
        assert!(
            error.message().contains(pairs[pairs.len() - 1].0),
            "{pairs:?}: {error}"
        );
        assert!(!shown(&error).contains("canary"), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

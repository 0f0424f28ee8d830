//! Credentials given as properties, by a provider, or by a catalog.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::try_join_all;
use serde_json::{Value, json};
use storage_io::{Condition, Credentials, ErrorKind, Storage};
use storage_test_servers::{Fault, FaultProxy, GcsServer, Reply, Scripted};

use crate::support::{self, AT, PART, data, is_piece, refused, server, settings, without_token};

fn stocked() -> Arc<GcsServer> {
    let gcs = server();
    gcs.insert("b", "k", "abc");
    Arc::new(gcs)
}

/// A handle whose provider mints tokens that last `lifetime`, and the count of them.
fn provided(gcs: &Arc<GcsServer>, url: &str, lifetime: Duration) -> (Storage, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let (gcs, counter) = (gcs.clone(), calls.clone());
    let provider = move |_| {
        let token = format!("minted-{}", counter.fetch_add(1, Ordering::SeqCst));
        let expiry = SystemTime::now() + lifetime;
        gcs.allow_token(&token, Some(lifetime));
        std::future::ready(Ok(Credentials::gcs_token(token).expiring_at(expiry)))
    };
    let builder = Storage::builder().properties(settings(url, &[]));
    (
        builder.credential_provider(provider).build().unwrap(),
        calls,
    )
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_service_accounts_key_works_in_every_form() {
    let gcs = stocked();
    let key = gcs.service_account_json();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key.json");
    std::fs::write(&path, format!("\u{feff}{key}\r\n")).unwrap();
    for pair in [
        ("gcs.credentials-json", &*key),
        ("gcs.credentials-json", &BASE64_STANDARD.encode(&key)),
        ("gcs.jsonkey", &key),
        ("gcs.keypath", path.to_str().unwrap()),
    ] {
        assert_eq!(
            without_token(&gcs.url(), &[pair]).read(AT).await.unwrap(),
            "abc"
        );
    }
    assert_eq!(gcs.tokens_issued(), 4);
}

#[tokio::test]
async fn a_key_is_exchanged_once_for_all_buckets_and_again_on_a_refusal() {
    let gcs = stocked();
    gcs.insert("c", "k", "abc");
    let storage = without_token(&gcs.url(), &[("gcs.jsonkey", &gcs.service_account_json())]);
    for issued in [1, 2] {
        let reads = (0..40).map(|n| storage.read([AT, "gs://c/k"][n % 2]).into_future());
        try_join_all(reads).await.unwrap();
        assert_eq!(gcs.tokens_issued(), issued);
        gcs.revoke_tokens();
    }
}

#[tokio::test]
async fn a_key_that_is_refused_or_damaged_is_never_quoted() {
    let gcs = stocked();
    for (field, value, kind) in [
        (
            "client_email",
            "other@example.com",
            ErrorKind::CredentialsInvalid,
        ),
        ("private_key", "canary", ErrorKind::InvalidConfig),
    ] {
        let mut key: Value = serde_json::from_str(&gcs.service_account_json()).unwrap();
        key[field] = value.into();
        let storage = without_token(&gcs.url(), &[("gcs.jsonkey", &key.to_string())]);
        let error = refused(storage.read(AT).await, kind);
        assert!(!support::shown(&error).contains("canary"));
    }
}

#[tokio::test]
async fn a_token_wins_over_a_key_and_over_anonymous_access() {
    let gcs = stocked();
    let key = gcs.service_account_json();
    let more = [("gcs.jsonkey", &*key), ("gcs.allow-anonymous", "true")];
    assert_eq!(
        support::handle(&gcs.url(), &more).read(AT).await.unwrap(),
        "abc"
    );
    assert_eq!(gcs.tokens_issued(), 0);
}

#[tokio::test]
async fn anonymous_access_is_on_only_when_asked_for() {
    let gcs = stocked();
    gcs.make_public("b");
    for name in ["gcs.no-auth", "gcs.allow-anonymous"] {
        let storage = without_token(&gcs.url(), &[(name, " TRUE ")]);
        assert_eq!(storage.read(AT).await.unwrap(), "abc");
        refused(storage.write(AT, "x").await, ErrorKind::PermissionDenied);
        let storage = without_token(&gcs.url(), &[(name, "False")]);
        refused(storage.read(AT).await, ErrorKind::CredentialsMissing);
    }
}

#[tokio::test]
async fn a_key_impersonates_another_account() {
    let gcs = stocked();
    gcs.allow_token_within("impersonated", None, "b/k");
    let iam = Scripted::always(support::json(
        json!({"accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z"}),
    ));
    let more = [
        ("gcs.jsonkey", &*gcs.service_account_json()),
        ("gcs.iam-credentials-endpoint", &iam.url()),
        (
            "gcs.impersonate.service-account",
            "target@p.iam.gserviceaccount.com",
        ),
        ("gcs.impersonate.delegates", "via@p.iam.gserviceaccount.com"),
        (
            "gcs.impersonate.scopes",
            "devstorage.read_only, https://example.com/scope",
        ),
        ("gcs.impersonate.lifetime-seconds", "900"),
    ];
    let storage = without_token(&gcs.url(), &more);
    assert_eq!(storage.read(AT).await.unwrap(), "abc");
    refused(
        storage.read("gs://b/other").await,
        ErrorKind::PermissionDenied,
    );
    let [asked] = &iam.requests()[..] else {
        panic!("one exchange")
    };
    assert!(
        asked
            .decoded_path()
            .ends_with("/target@p.iam.gserviceaccount.com:generateAccessToken")
    );
    assert!(
        asked
            .header("authorization")
            .unwrap()
            .starts_with("Bearer ya29.")
    );
    let expected = json!({
        "scope": ["https://www.googleapis.com/auth/devstorage.read_only", "https://example.com/scope"],
        "delegates": ["projects/-/serviceAccounts/via@p.iam.gserviceaccount.com"],
        "lifetime": "900s",
    });
    assert_eq!(
        serde_json::from_slice::<Value>(&asked.body).unwrap(),
        expected
    );
}

#[tokio::test]
async fn concurrent_reads_share_one_call_of_the_provider() {
    let gcs = stocked();
    let (storage, calls) = provided(&gcs, &gcs.url(), HOUR);
    try_join_all((0..100).map(|_| storage.read(AT).into_future()))
        .await
        .unwrap();
    assert_eq!(calls.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_short_lived_token_is_replaced() {
    let gcs = stocked();
    let (storage, calls) = provided(&gcs, &gcs.url(), Duration::from_secs(1));
    storage.read(AT).await.unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(storage.read(AT).await.unwrap(), "abc");
    assert!(calls.load(Ordering::SeqCst) >= 2);
}

#[tokio::test]
async fn an_upload_outlives_its_token_without_starting_again() {
    for condition in [Condition::None, Condition::IfAbsent] {
        let gcs = stocked();
        let proxy = FaultProxy::start(&gcs.url());
        let (storage, _) = provided(&gcs, &proxy.url(), HOUR);
        let issuer = gcs.clone();
        proxy
            .set_rule(Fault::After(Box::pin(async move { issuer.revoke_tokens() })).once(is_piece));
        storage
            .write("gs://b/big", data(2 * PART + 1))
            .condition(condition)
            .await
            .unwrap();
        let starts =
            |r: &&storage_test_servers::Request| r.query("uploads").or(r.query("name")).is_some();
        assert_eq!(proxy.requests().iter().filter(starts).count(), 1);
        assert!(gcs.object("b", "big").unwrap() == data(2 * PART + 1));
    }
}

#[tokio::test]
async fn vended_tokens_renew_by_longest_prefix_also_on_a_worker() {
    let gcs = stocked();
    gcs.allow_token_within("for-t", None, "b/t/");
    gcs.allow_token_within("for-deep", None, "b/t/deep/");
    let expiry = (UNIX_EPOCH.elapsed().unwrap() + HOUR)
        .as_millis()
        .to_string();
    let vended = |prefix, token| {
        let config = json!({"gcs.oauth2.token": token, "gcs.oauth2.token-expires-at": expiry});
        json!({"prefix": prefix, "config": config})
    };
    let body = json!({"storage-credentials": [vended("gs://b/t", "for-t"), vended("gcs://b/t/deep", "for-deep")]});
    let catalog = Scripted::with(move |request| match request.header("authorization") {
        Some("Bearer catalog-token") => support::json(body.clone()),
        _ => Reply::new(401),
    });
    let proxy = FaultProxy::start(&gcs.url());
    let more = [
        ("uri", &*catalog.url()),
        ("token", "catalog-token"),
        ("gcs.oauth2.token", "stale"),
        ("gcs.oauth2.token-expires-at", "1700000000000"),
        (
            "gcs.oauth2.refresh-credentials-endpoint",
            "v1/namespaces/n/tables/t/credentials",
        ),
    ];
    let shipped = without_token(&proxy.url(), &more).to_bytes().unwrap();
    let worker = Storage::from_bytes(shipped.as_ref()).unwrap();
    for (key, token) in [("t/a", "Bearer for-t"), ("t/deep/a", "Bearer for-deep")] {
        worker.write(format!("gs://b/{key}"), "x").await.unwrap();
        assert_eq!(
            proxy.take_requests().pop().unwrap().header("authorization"),
            Some(token)
        );
    }
    refused(
        worker.read("gs://b/t2/a").await,
        ErrorKind::CredentialsMissing,
    );
    assert!(proxy.requests().is_empty());
    assert_eq!(
        catalog.requests()[0].path(),
        "/v1/namespaces/n/tables/t/credentials"
    );

    let off = [
        &more[..],
        &[("gcs.oauth2.refresh-credentials-enabled", "false")],
    ]
    .concat();
    refused(
        without_token(&gcs.url(), &off).read("gs://b/t/a").await,
        ErrorKind::CredentialsExpired,
    );
}

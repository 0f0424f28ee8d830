//! Each row of `errors.csv`, on each call, over HTTP.

use std::time::{Duration, SystemTime};

use storage_io::{Bytes, Effect, Error, ErrorKind, Storage, Version};
use storage_test_servers::{ErrorRow, Reply, Request, Scripted};

use crate::support::{AT, agreeable, batch, handle, on, refusal, two_parts};

const EVERY_CALL: &str =
    "read stat list write create swap block commit delete delete-if batch batch-key";
const READS: &[&str] = &[
    "read",
    "stat",
    "list",
    "pinned-read",
    "read-if-changed",
    "range",
];

async fn fail(storage: &Storage, call: &str, large: Bytes) -> Error {
    let seen = Version::new("0x1");
    let outcome = match call {
        "read" => storage.read(AT).await.map(drop),
        "pinned-read" => storage.read(AT).if_version(seen).await.map(drop),
        "read-if-changed" => storage.read(AT).if_changed(seen).await.map(drop),
        "range" => storage.read(AT).range(9..12).await.map(drop),
        "stat" => storage.stat(AT).await.map(drop),
        "list" => storage.list("az://c/d").await.map(drop),
        "write" => storage.write(AT, "x").await.map(drop),
        "create" => storage.write(AT, "x").if_absent().await.map(drop),
        "swap" => storage.write(AT, "x").if_version(seen).await.map(drop),
        "block" | "commit" => storage.write(AT, large).if_absent().await.map(drop),
        "delete" => storage.delete(AT).await,
        "delete-if" => storage.delete(AT).if_version(seen).await,
        "batch" | "batch-key" => {
            let report = storage
                .delete_many(["az://c/other", AT])
                .await
                .unwrap_or_else(storage_io::DeleteReport::from);
            assert_eq!(report.deleted, u64::from(call == "batch-key"));
            let ours = |error: &Error| error.location().unwrap().key() == "k";
            report.failed.into_iter().find(ours).map_or(Ok(()), Err)
        }
        _ => panic!("no such call: {call}"),
    };
    outcome.expect_err(call)
}

/// Refuses the request that `call` is about. A write's read-back finds nothing.
fn script(call: &'static str, status: u16, code: &'static str) -> impl FnMut(&Request) -> Reply {
    move |request| match (call, request.query("comp").as_deref()) {
        _ if request.method == "HEAD" && !READS.contains(&call) => refusal(404, "BlobNotFound"),
        ("commit", Some("block")) => agreeable(request),
        ("batch-key", _) => batch(&[(Some(1), status, code), (Some(0), 202, "")]),
        _ => refusal(status, code).header("retry-after", 7),
    }
}

/// Tries every row that applies to one of `calls`.
async fn check_rows(calls: &[&str]) {
    let mut tried = 0;
    let (server, large) = (Scripted::replies([]), two_parts());
    let storage = handle(&server, &[]);
    for row in ErrorRow::all(include_str!("errors.csv")) {
        let ErrorRow {
            status,
            kind,
            effect,
            ..
        } = row;
        let (code, wanted) = (row.code.unwrap_or_default(), row.only.unwrap_or(EVERY_CALL));
        for call in wanted.split(' ').filter(|call| calls.contains(call)) {
            server.set_handler(script(call, status, code));
            let error = fail(&storage, call, large.clone()).await;
            server.take_requests();
            // A block publishes nothing.
            let is_harmless = READS.contains(&call) || call == "block";
            let effect = if is_harmless { "not_applied" } else { effect };
            let wait = (call != "batch-key").then_some(Duration::from_secs(7));
            assert_eq!(
                (
                    error.kind().as_str(),
                    error.effect().as_str(),
                    error.status()
                ),
                (kind, effect, Some(status)),
                "{call} on {row:?}: {error}"
            );
            assert_eq!(
                (
                    error.code().unwrap_or_default(),
                    error.request_id(),
                    error.retry_after()
                ),
                (code, Some("id-1"), wait),
                "{call} on {row:?}"
            );
            tried += 1;
        }
    }
    assert!(tried >= 70, "only {tried} rows were tried");
}

#[tokio::test]
async fn reads_stats_and_listings() {
    check_rows(READS).await;
}

#[tokio::test]
async fn single_writes() {
    check_rows(&["write", "create", "swap"]).await;
}

#[tokio::test]
async fn blocks() {
    check_rows(&["block"]).await;
}

#[tokio::test]
async fn completions() {
    check_rows(&["commit"]).await;
}

#[tokio::test]
async fn deletes_batches_and_their_keys() {
    check_rows(&["delete", "delete-if", "batch", "batch-key"]).await;
}

#[tokio::test]
async fn a_missing_blob_costs_one_request() {
    let server = Scripted::always(refusal(404, "BlobNotFound"));
    let storage = handle(&server, &[("retry.max-attempts", "5")]);
    let errors = [
        storage.stat(AT).await.unwrap_err(),
        storage.read(AT).await.unwrap_err(),
        storage.read(AT).last(8).await.unwrap_err(),
    ];
    assert!(errors.iter().all(|e| e.kind() == ErrorKind::NotFound));
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_refused_signature_is_expired_only_past_its_time() {
    use ErrorKind::{CredentialsExpired, CredentialsInvalid};
    let server = Scripted::always(refusal(403, "AuthenticationFailed"));
    for (signed, given, kind) in [
        ("se=2020-01-01T00%3A00%3A00Z", "", CredentialsExpired),
        ("se=2020-01-01T00:00Z", "", CredentialsExpired),
        ("se=2020-01-01", "", CredentialsExpired),
        ("se=2999-01-01", "1000", CredentialsExpired),
        ("si=policy", "1000", CredentialsExpired),
        ("se=2999-01-01", "", CredentialsInvalid),
        ("si=policy", "", CredentialsInvalid),
    ] {
        let properties = [
            ("adls.sas-token.lake", &*format!("{signed}&sig=x")),
            ("adls.sas-token-expires-at-ms.lake", given),
            ("adls.sas-token-expires-at-ms.other", "1"),
        ];
        let storage = on(&server, &properties).build().unwrap();
        let error = storage.stat(AT).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{signed} {given}");
    }
}

#[tokio::test]
async fn a_refusal_from_another_hour_is_clock_skew() {
    let dated = |offset| {
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(offset));
        refusal(403, "AuthenticationFailed").header("date", date)
    };
    for (offset, kind) in [
        (3600, ErrorKind::ClockSkew),
        (60, ErrorKind::CredentialsInvalid),
    ] {
        let server = Scripted::always(dated(offset));
        let error = handle(&server, &[]).write(AT, "x").await.unwrap_err();
        assert_eq!((error.kind(), error.effect()), (kind, Effect::NotApplied));
    }
}

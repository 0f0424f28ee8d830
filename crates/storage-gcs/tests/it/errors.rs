//! Every row of `errors.csv`, as the answer to every sort of request.
//!
//! The rows are model-labelled, after Google's lists of status and error codes. Those that start
//! in lower case are the JSON API's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use storage_io::{Effect, Error, ErrorClass, ErrorKind, Result, Storage, Version};
use storage_test_servers::{ErrorRow, Reply, Request, Scripted};

use crate::support::{
    AT, PART, batch, data, googles, handle, is_piece, json, json_error, publishes, refused,
};

const ONE_ATTEMPT: &[(&str, &str)] = &[("retry.max-attempts", "1")];

#[derive(Debug, Clone, Copy)]
struct Row {
    status: u16,
    code: &'static str,
    kind: ErrorKind,
    effect: Effect,
}

fn rows() -> impl Iterator<Item = Row> {
    ErrorRow::all(include_str!("errors.csv")).map(|row| Row {
        status: row.status,
        code: row.code.unwrap_or_default(),
        kind: *ErrorKind::ALL
            .iter()
            .find(|k| k.as_str() == row.kind)
            .unwrap(),
        effect: *Effect::ALL
            .iter()
            .find(|e| e.as_str() == row.effect)
            .unwrap(),
    })
}

impl Row {
    fn reply(self) -> Reply {
        let reply = match self.code {
            "" => Reply::new(self.status),
            code if code.starts_with(char::is_lowercase) => json_error(self.status, code),
            code => Reply::xml_error(self.status, code),
        };
        googles(reply)
    }

    #[track_caller]
    fn check<T>(self, result: Result<T>, effect: Effect) -> Error {
        let error = result.err().unwrap_or_else(|| panic!("{self:?} succeeded"));
        // A 304 has no body.
        let code = Some(self.code).filter(|code| !code.is_empty() && self.status != 304);
        assert_eq!(
            (
                error.kind(),
                error.effect(),
                error.status(),
                error.code(),
                error.request_id()
            ),
            (
                self.kind,
                effect,
                Some(self.status),
                code,
                Some("request-7")
            ),
            "{self:?}: {error}"
        );
        error
    }

    /// Whether it can mean the same for any call, rather than answer a condition or a range.
    fn is_general(&self) -> bool {
        !matches!(
            self.kind.class(),
            ErrorClass::Precondition | ErrorClass::NotFound
        )
    }
}

/// A store that keeps nothing, and says yes to all but the requests that `fails` picks.
struct Stage {
    storage: Storage,
    failure: Arc<Mutex<Reply>>,
    server: Scripted,
}

impl Stage {
    fn new(fails: fn(&Request) -> bool) -> Self {
        let failure = Arc::new(Mutex::new(Reply::close()));
        let shared = failure.clone();
        let server = Scripted::with(move |request| match fails(request) {
            true => shared.lock().clone(),
            false => googles(agree(request)),
        });
        Self {
            storage: handle(&server.url(), ONE_ATTEMPT),
            failure,
            server,
        }
    }

    fn failing(&self, reply: Reply) -> &Storage {
        self.server.take_requests();
        *self.failure.lock() = reply;
        &self.storage
    }
}

fn agree(request: &Request) -> Reply {
    let last_byte = request
        .header("content-range")
        .and_then(|span| Some(span.strip_suffix("/*")?.split_once('-')?.1));
    match (request.method.as_str(), last_byte) {
        ("GET", _) => match request.path() {
            "/storage/v1/b/b/o" => json(json!({"kind": "storage#objects"})),
            "/storage/v1/b/b/o/source" => json(json!({"size": "3", "generation": "7"})),
            _ => json_error(404, "notFound"),
        },
        ("POST", _) if request.path().contains("/rewriteTo/") => json(json!({"rewriteToken": "t"})),
        ("POST", _) if request.query("uploads").is_some() => Reply::ok(
            "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>",
        ),
        ("POST", _) => Reply::new(201).header("location", "/b/k?upload_id=session"),
        (_, Some(last)) => Reply::new(308).header("range", format!("bytes=0-{last}")),
        _ => Reply::new(200).header("etag", "\"e\""),
    }
}

#[tokio::test]
async fn reads() {
    let stage = Stage::new(|_| true);
    for row in rows() {
        row.check(
            stage
                .failing(row.reply())
                .read(AT)
                .range(1..3)
                .if_version(Version::new("7"))
                .await,
            Effect::NotApplied,
        );
    }
}

#[tokio::test]
async fn stats() {
    let stage = Stage::new(|_| true);
    for row in rows().filter(|row| row.kind.class() != ErrorClass::Precondition) {
        row.check(
            stage.failing(row.reply()).stat(AT).await,
            Effect::NotApplied,
        );
    }
}

#[tokio::test]
async fn a_missing_object_costs_one_request_once_the_bucket_is_known() {
    let (_gcs, proxy, storage) = crate::support::proxied(&[]);
    for requests in [4, 3] {
        refused(storage.stat(AT).await, ErrorKind::NotFound);
        refused(storage.read(AT).await, ErrorKind::NotFound);
        storage.delete(AT).await.unwrap();
        assert_eq!(proxy.take_requests().len(), requests);
    }
}

#[tokio::test]
async fn listings() {
    let stage = Stage::new(|_| true);
    for row in rows().filter(Row::is_general) {
        row.check(
            stage.failing(row.reply()).list("gs://b/d").await,
            Effect::NotApplied,
        );
    }
}

#[tokio::test]
async fn writes_and_deletes() {
    let stage = Stage::new(|request| request.method != "GET");
    for row in rows().filter(Row::is_general) {
        let storage = stage.failing(row.reply());
        row.check(storage.write(AT, "x").await, row.effect);
        row.check(storage.write(AT, "x").if_absent().await, row.effect);
        row.check(storage.delete(AT).await, row.effect);
    }
}

#[tokio::test]
async fn copies() {
    let stage = Stage::new(publishes);
    // The others make the handle stream the object through.
    let stops = |row: &Row| !matches!(row.kind, ErrorKind::Unsupported | ErrorKind::TooLarge);
    for row in rows().filter(Row::is_general).filter(stops) {
        row.check(
            stage.failing(row.reply()).copy("gs://b/source", AT).await,
            row.effect,
        );
    }
}

async fn check_uploads(fails: fn(&Request) -> bool, may_land: bool) {
    let stage = Stage::new(fails);
    for row in rows().filter(Row::is_general) {
        let effect = if may_land {
            row.effect
        } else {
            Effect::NotApplied
        };
        let storage = stage.failing(row.reply());
        row.check(storage.write(AT, data(PART + 1)).await, effect);
        // Any other 404 from a session says that it is gone.
        if row.status != 404 || row.kind != ErrorKind::Unknown {
            row.check(storage.write(AT, data(PART + 1)).if_absent().await, effect);
        }
    }
}

#[tokio::test]
async fn starts_of_uploads() {
    check_uploads(|request| request.method == "POST", false).await;
}

#[tokio::test]
async fn parts_and_chunks() {
    check_uploads(is_piece, false).await;
}

#[tokio::test]
async fn completions() {
    check_uploads(publishes, true).await;
}

#[tokio::test]
async fn a_failed_condition_is_named_by_what_was_asked() {
    let stage = Stage::new(publishes);
    let version = Version::new("7");
    for body in [data(1), data(PART + 1)] {
        let storage = stage.failing(json_error(412, "conditionNotMet"));
        refused(
            storage.write(AT, body.clone()).if_absent().await,
            ErrorKind::AlreadyExists,
        );
        let swap = || storage.write(AT, body.clone()).if_version(&version);
        refused(swap().await, ErrorKind::VersionMismatch);
    }
    let storage = stage.failing(json_error(404, "notFound"));
    refused(
        storage.write(AT, "x").if_version(&version).await,
        ErrorKind::VersionMismatch,
    );
    let storage = stage.failing(json_error(412, "conditionNotMet"));
    refused(
        storage.copy("gs://b/source", AT).if_absent().await,
        ErrorKind::AlreadyExists,
    );
}

#[tokio::test]
async fn a_session_that_is_gone_is_no_conflict() {
    let stage = Stage::new(publishes);
    for status in [404, 410, 499] {
        let swap = stage.failing(Reply::new(status)).write(AT, data(PART + 1));
        let error = swap.if_version(Version::new("7")).await.unwrap_err();
        assert_ne!(error.class(), ErrorClass::Precondition, "{error}");
        assert_eq!(error.status(), Some(status), "{error}");
    }
}

#[tokio::test]
async fn each_key_of_a_batch_has_its_own_error() {
    let stage = Stage::new(|_| true);
    for (status, code, kind) in [
        (403, "forbidden", ErrorKind::PermissionDenied),
        (429, "rateLimitExceeded", ErrorKind::RateLimited),
        (503, "backendError", ErrorKind::Unavailable),
        (404, "neverHeardOfThis", ErrorKind::Unknown),
    ] {
        let body = json!({"error": {"errors": [{"reason": code}]}}).to_string();
        let report = stage
            .failing(batch(&[(204, ""), (status, &body)]))
            .delete_many(["gs://b/a", AT])
            .await
            .unwrap_or_else(storage_io::DeleteReport::from);
        let [error] = &report.failed[..] else {
            panic!("{report:?}")
        };
        assert_eq!(
            (report.deleted, error.kind(), error.code()),
            (1, kind, Some(code))
        );
        assert_eq!(error.location().unwrap().key(), "k");
    }
}

#[tokio::test]
async fn a_refused_token_has_expired_only_if_its_time_has_passed() {
    let server = Scripted::always(Reply::xml_error(401, "AuthenticationRequired"));
    for (expiry, kind) in [
        ("1700000000000", ErrorKind::CredentialsExpired),
        ("9700000000000", ErrorKind::CredentialsInvalid),
    ] {
        let storage = handle(&server.url(), &[("gcs.oauth2.token-expires-at", expiry)]);
        refused(storage.read(AT).await, kind);
        refused(storage.stat(AT).await, kind);
    }
}

#[tokio::test]
async fn retry_after_is_kept() {
    let server = Scripted::always(Reply::new(429).header("retry-after", 3));
    let error = refused(
        handle(&server.url(), ONE_ATTEMPT).read(AT).await,
        ErrorKind::RateLimited,
    );
    assert_eq!(error.retry_after(), Some(Duration::from_secs(3)));
}

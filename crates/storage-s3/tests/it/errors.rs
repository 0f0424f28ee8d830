//! Every row of the error table, for every sort of request.

use std::time::Duration;

use storage_io::{Effect, Error, ErrorKind};
use storage_test_servers::{ErrorRow, Reply, Request, Scripted};

use crate::support::*;

fn rows() -> impl Iterator<Item = ErrorRow> {
    ErrorRow::all(include_str!("errors.csv"))
}

fn reply(row: ErrorRow) -> Reply {
    let reply = row.reply().header("x-amz-request-id", "REQ1");
    reply.header("retry-after", 7)
}

/// Whether the handle deals with this reply by itself, as other tests show.
fn is_handled(row: ErrorRow, call: Call) -> bool {
    match (call, row.kind) {
        (Call::Delete, "not_found") | (Call::Batch, "not_found" | "unsupported") => true,
        (Call::Batch, "unknown") => matches!(row.status, 400 | 404),
        (Call::Copy, "unsupported" | "not_found" | "version_mismatch") => true,
        (Call::List, _) => row.code == Some("NoSuchKey"),
        (Call::Start, "unsupported") => true,
        _ => false,
    }
}

async fn check_table(call: Call) {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[ONE_ATTEMPT]);
    let mut wrong = Vec::new();
    for row in rows().filter(|row| !is_handled(*row, call)) {
        server.take_requests();
        server.set_handler(answering(call, reply(row)));
        let error = call.make(&storage).await.expect_err(&format!("{row:?}"));
        let effect = if call.publishes() {
            row.effect
        } else {
            "not_applied"
        };
        let kind = match (call, row.kind) {
            // What is gone is the upload, not the object: the caller should write again.
            (Call::Part | Call::Complete, "not_found") => "contended",
            // The caller named no version, so the object changed under the read.
            (Call::Get, "version_mismatch") => "contended",
            (_, kind) => kind,
        };
        let wait = Some(Duration::from_secs(7));
        let expected = (kind, effect, Some(row.status), row.code, Some("REQ1"), wait);
        let found = (
            error.kind().as_str(),
            error.effect().as_str(),
            error.status(),
            error.code(),
            error.request_id(),
            error.retry_after(),
        );
        if found != expected {
            wrong.push(format!("{row:?}: {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{call:?}:\n{}", wrong.join("\n"));
}

macro_rules! table_tests {
    ($($name:ident: $call:ident,)*) => {$(
        #[tokio::test]
        async fn $name() {
            check_table(Call::$call).await;
        }
    )*};
}

table_tests! {
    table_holds_for_reads: Get,
    table_holds_for_writes: Put,
    table_holds_for_listings: List,
    table_holds_for_deletes: Delete,
    table_holds_for_whole_batches: Batch,
    table_holds_for_copies: Copy,
    table_holds_for_starting_uploads: Start,
    table_holds_for_parts: Part,
    table_holds_for_completions: Complete,
}

#[tokio::test]
async fn table_holds_for_stat_although_head_has_no_body() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[ONE_ATTEMPT]);
    let mut wrong = Vec::new();
    for row in rows().filter(|row| row.status != 404) {
        server.set_handler(move |_| reply(row));
        let error = storage.stat("s3://b/k").await.unwrap_err();
        let found = (error.kind().as_str(), error.status(), error.request_id());
        if found != (row.kind, Some(row.status), Some("REQ1")) {
            wrong.push(format!("{row:?}: {found:?}"));
        }
        assert_eq!(error.effect(), Effect::NotApplied);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn table_holds_for_one_key_of_a_batch() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[ONE_ATTEMPT]);
    for row in rows() {
        // A signature is refused for a whole request, never for one key.
        let Some(code) = row.code.filter(|&c| c != "AuthorizationHeaderMalformed") else {
            continue;
        };
        let failure = format!("<Error><Key>k2</Key><Code>{code}</Code></Error>");
        let reply = xml("DeleteResult", &failure).header("x-amz-request-id", "REQ1");
        server.set_handler(answering(Call::Batch, reply));
        let report = storage
            .delete_many(["s3://b/k1", "s3://b/k2", "s3://b/k3"])
            .await
            .unwrap_or_else(storage_io::DeleteReport::from);
        if row.kind == "not_found" {
            assert_eq!((report.deleted, report.failed.len()), (3, 0), "{row:?}");
            continue;
        }
        assert_eq!((report.deleted, report.failed.len()), (2, 1), "{row:?}");
        let error = &report.failed[0];
        assert_eq!(error.kind().as_str(), row.kind, "{row:?}");
        assert_eq!(
            (error.code(), error.request_id()),
            (Some(code), Some("REQ1"))
        );
        assert_eq!(error.location().unwrap().key(), "k2");
        if row.effect == "unknown" {
            assert_eq!(error.effect(), Effect::Unknown, "{row:?}");
        }
    }
}

#[tokio::test]
async fn a_missing_object_costs_one_request() {
    let server = Scripted::always(Reply::new(404));
    let storage = handle(&server, &[]);
    let stat = storage.stat("s3://b/k").await.unwrap_err();
    let read = storage.read("s3://b/k").await.unwrap_err();
    assert_eq!([stat.kind(), read.kind()], [ErrorKind::NotFound; 2]);
    assert!(!storage.exists("s3://b/k").await.unwrap());
    assert_eq!(calls(&server), [Call::Head, Call::Get, Call::Head]);
}

#[tokio::test]
async fn an_error_document_in_a_200_is_that_error() {
    for call in [Call::Complete, Call::Copy, Call::Put, Call::Batch] {
        // S3 keeps a slow completion alive with spaces, and only then knows how it ended.
        let body = "  \n <Error><Code>InternalError</Code></Error>";
        let server = Scripted::with(answering(call, Reply::ok(body)));
        let error = call
            .make(&handle(&server, &[ONE_ATTEMPT]))
            .await
            .unwrap_err();
        let found = (error.kind(), error.effect(), error.status(), error.code());
        let code = Some("InternalError");
        let expected = (ErrorKind::Unavailable, Effect::Unknown, Some(200), code);
        assert_eq!(found, expected, "{call:?}");
    }
}

#[tokio::test]
async fn error_words_in_a_key_or_a_message_decide_nothing() {
    let server = Scripted::with(|request: &Request| match Call::of(request) {
        Call::Complete => xml(
            "CompleteMultipartUploadResult",
            "<Key>InternalError/SlowDown</Key><ETag>v9</ETag>",
        ),
        Call::Get => Reply::new(400)
            .body("<Error><Code>Odd</Code><Message>NoSuchKey SlowDown timeout</Message></Error>"),
        _ => agreeable(request),
    });
    let storage = handle(&server, &[]);
    let written = storage.write("s3://b/k", two_parts()).await.unwrap();
    assert_eq!(written.version.unwrap().as_str(), "v9");
    let error = storage.read("s3://b/k").await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (ErrorKind::Unknown, 1));
}

#[tokio::test]
async fn no_error_shows_a_secret() {
    const SSE_KEY: &str = "Q0FOQVJZQ0FOQVJZQ0FOQVJZQ0FOQVJZQ0FOQVJZQ0E=";
    let secrets = [
        ("s3.secret-access-key", "CANARY-secret"),
        ("s3.session-token", "CANARY-token"),
        ("s3.sse.type", "custom"),
        ("s3.sse.key", SSE_KEY),
        ONE_ATTEMPT,
    ];
    // S3 quotes the request that it checked, token and key included.
    let echo = |request: &Request| {
        Reply::new(403).body(format!(
            "<Error><Code>SignatureDoesNotMatch</Code><Message>no</Message>\
             <CanonicalRequest>{:?}</CanonicalRequest></Error>",
            request.headers
        ))
    };
    let servers = [
        Scripted::with(echo),
        Scripted::always(Reply::close()),
        Scripted::always(Reply::xml_error(404, "NoSuchBucket")),
    ];
    for server in &servers {
        let storage = handle(server, &secrets);
        for call in Call::ALL {
            let error = call.make(&storage).await.unwrap_err();
            let shown = format!("{} {storage:?}", whole_chain(&error));
            assert!(
                !shown.contains("CANARY") && !shown.contains(SSE_KEY),
                "{shown}"
            );
        }
        assert_eq!(
            server.requests()[0].header("x-amz-security-token"),
            Some("CANARY-token")
        );
    }
}

fn whole_chain(error: &Error) -> String {
    std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source())
        .map(|link| format!("{link} {link:?} "))
        .collect()
}

//! `s3`, `gs`, `az`, `oauth` or `sign`, and then what a catalog answers. See [`script`] for the
//! form.
//!
//! A catalog is trusted to name files and servers, so [`confine`] takes those out of its replies.

#![no_main]

use std::sync::LazyLock;

use serde_json::Value;
use storage_fuzz::{check_error, check_hides, run, script};
use storage_io::{Effect, Storage};
use storage_test_servers::{Reply, Request, Scripted};
use {storage_azure as _, storage_gcs as _, storage_s3 as _};

/// The catalog's own token. Its digit keeps it from passing for an error's code.
const TOKEN: &str = "canary1token";

/// The properties that are a credential themselves, and name no place to get one from.
const INERT: &[&str] = &[
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.session-token",
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token",
    "gcs.oauth2.token-expires-at",
    "adls.account-key",
    "adls.token",
    "adls.sas-token",
    "adls.sas-token.account",
    "adls.sas-token-expires-at-ms.account",
];

static SERVER: LazyLock<Scripted> = LazyLock::new(|| Scripted::replies([]));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((mode, replies)) = script::parse(input) else {
        return;
    };
    let (scheme, name, value) = match mode {
        "s3" => ("s3", "client.refresh-credentials-endpoint", "renew"),
        "gs" | "oauth" => ("gs", "gcs.oauth2.refresh-credentials-endpoint", "renew"),
        "az" => ("az", "adls.refresh-credentials-endpoint", "renew"),
        "sign" => ("s3", "s3.remote-signing-enabled", "true"),
        _ => return,
    };
    let storage = Storage::builder()
        .properties(script::confined_to(&SERVER))
        .property("uri", format!("{}/catalog", SERVER.url()))
        .property(
            if mode == "oauth" {
                "credential"
            } else {
                "token"
            },
            TOKEN,
        )
        .property(name, value)
        .build()
        .unwrap();

    let replies: Vec<_> = replies.into_iter().map(confine).collect();
    let mut queue = replies.clone().into_iter();
    SERVER.set_handler(move |request| match is_for_catalog(request) {
        true => queue.next().unwrap_or_else(|| Reply::new(418)),
        false => Reply::ok("data").header("etag", "\"1\""),
    });
    let outcome = run(storage.stat(format!("{scheme}://bucket/t/a")));
    if let Err(error) = &outcome {
        check_error(error);
        check_hides(error, TOKEN);
        assert_eq!(error.effect(), Effect::NotApplied);
    }

    let mut requests = SERVER.take_requests();
    requests.retain(|request| !is_for_catalog(request));
    assert!(outcome.is_err() || !requests.is_empty());
    let was_vended = |reply: &Reply| String::from_utf8_lossy(&reply.body).contains(TOKEN);
    for request in requests {
        assert!(replies.iter().any(|reply| reply.status.is_success()));
        let values = request.headers.values().map(|v| v.as_bytes());
        let leaks = values
            .map(String::from_utf8_lossy)
            .any(|v| v.contains(TOKEN));
        let is_ours = |reply: &Reply| !was_vended(reply);
        assert!(!leaks || !replies.iter().all(is_ours), "{request:?}");
        if mode != "sign" {
            let path = request.path();
            assert_eq!(path.strip_prefix("/account").unwrap_or(path), "/bucket/t/a");
            assert!(request.headers.contains_key("authorization") || request.uri.query().is_some());
        }
        if scheme == "gs" {
            check_token_covers_object(&request, &replies);
        }
    }
});

fn is_for_catalog(request: &Request) -> bool {
    request.path().starts_with("/catalog/")
}

/// The token that was sent came with a prefix that holds the object.
fn check_token_covers_object(request: &Request, replies: &[Reply]) {
    let sent = String::from_utf8_lossy(request.headers["authorization"].as_bytes());
    let sent = sent.strip_prefix("Bearer").unwrap().trim();
    let documents = replies
        .iter()
        .map(|reply| serde_json::from_slice(&reply.body));
    let documents: Vec<Value> = documents.flatten().collect();
    let entries = documents
        .iter()
        .map(|d| d["storage-credentials"].as_array());
    let mut holders = entries.flatten().flatten().filter(|entry| {
        let token = entry["config"]["gcs.oauth2.token"].as_str();
        token.is_some_and(|token| token.trim() == sent)
    });
    let covers = |entry: &Value| {
        let prefix = entry["prefix"].as_str().unwrap_or_default();
        let (_, place) = prefix.split_once("://").unwrap_or_default();
        let is_scheme = place.trim_matches([':', '/']).is_empty();
        let place = place.strip_suffix('/').unwrap_or(place);
        is_scheme || matches!(place, "bucket" | "bucket/t" | "bucket/t/a")
    };
    assert!(holders.clone().next().is_none() || holders.any(covers));
}

/// Keeps a reply from naming a file, a command or another server.
fn confine(mut reply: Reply) -> Reply {
    reply.body = match serde_json::from_slice::<Value>(&reply.body) {
        Ok(mut document) => {
            keep_inert(&mut document);
            // A signed URL is the field `uri`, or the first item of the same as an array.
            for pointer in ["/uri", "/0"] {
                if let Some(Value::String(uri)) = document.pointer_mut(pointer) {
                    *uri = format!("{}/bucket/{uri}", SERVER.url());
                }
            }
            document.to_string().into()
        }
        // A laxer parser might still read it. Without these it holds no property and no URL.
        Err(_) => {
            let kept = reply.body.iter().filter(|byte| !b"./\\".contains(byte));
            kept.copied().collect()
        }
    };
    reply
}

fn keep_inert(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !name.contains('.') || INERT.contains(&name.as_str()));
            fields.values_mut().for_each(keep_inert);
        }
        Value::Array(items) => items.iter_mut().for_each(keep_inert),
        _ => {}
    }
}

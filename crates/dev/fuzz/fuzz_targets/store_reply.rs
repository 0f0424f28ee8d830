//! `SCHEME CALL KEY`, and then what S3, GCS or Azure answers. See [`script`] for the form.

#![no_main]

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use storage_fuzz::{check_error, check_hides, run, script};
use storage_io::{DeleteReport, Effect, Error, Location, Result, Storage};
use storage_test_servers::{Reply, Request, Scripted};
use {storage_azure as _, storage_gcs as _, storage_s3 as _};

/// Every request carries it, so a store can quote it.
const SECRET: &str = "canarysecret";

static SERVER: LazyLock<Scripted> = LazyLock::new(|| Scripted::replies([]));
static STORAGE: LazyLock<Storage> = LazyLock::new(|| {
    let builder = Storage::builder()
        .properties(script::confined_to(&SERVER))
        .property("s3.access-key-id", "AKIATEST")
        .property("s3.secret-access-key", "unsent")
        .property("s3.session-token", SECRET)
        .property("gcs.oauth2.token", SECRET)
        .property("adls.sas-token", format!("sv=2023-11-03&sig={SECRET}"));
    builder.build().unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((line, replies)) = script::parse(input) else {
        return;
    };
    let words: Vec<_> = line.splitn(3, ' ').collect();
    let [scheme @ ("s3" | "gs" | "az"), call, key] = words[..] else {
        return;
    };
    let Ok(at) = Location::parse(&format!("{scheme}://bucket/t/{key}")) else {
        return;
    };
    let mut queue = replies.clone().into_iter();
    SERVER.set_handler(move |_| queue.next().unwrap_or_else(|| Reply::new(418)));
    let errors = run(make(call, &at, &replies)).unwrap_or_else(|error| vec![error]);
    for error in &errors {
        check_error(error);
        if !key.contains(SECRET) {
            check_hides(error, SECRET);
        }
        if matches!(call, "read" | "last" | "stat" | "list" | "tree") {
            assert_eq!(error.effect(), Effect::NotApplied, "{error:?}");
        }
    }
    for request in SERVER.take_requests() {
        check_names_nothing_else(&request, call, &at);
    }
});

/// Makes the call, checks a success against the replies, and gives the failures of a batch.
async fn make(call: &str, at: &Location, replies: &[Reply]) -> Result<Vec<Error>> {
    let successes = || replies.iter().filter(|reply| reply.status.is_success());
    match call {
        "read" => {
            let (bytes, metadata) = STORAGE.read(at).range(2..6).with_metadata().await?;
            assert_eq!(bytes.len() as u64, metadata.size.min(6) - 2);
            check_bytes_were_sent(2, &bytes, replies);
        }
        "last" => {
            let (bytes, metadata) = STORAGE.read(at).last(4).with_metadata().await?;
            assert_eq!(bytes.len() as u64, metadata.size.min(4));
            check_bytes_were_sent(metadata.size.saturating_sub(4), &bytes, replies);
        }
        "stat" => drop(STORAGE.stat(at).await?),
        "write" => drop(STORAGE.write(at, "data").if_absent().await?),
        "copy" => drop(STORAGE.copy(at, at.join("other")).await?),
        "list" | "tree" => {
            let list = STORAGE.list(at);
            let list = if call == "tree" {
                list.recursive()
            } else {
                list
            };
            for entry in list.await? {
                let below = entry.location.key().strip_prefix(at.to_prefix().key());
                let below = below.expect("a listed key is inside the prefix");
                let name = below.strip_suffix('/').unwrap_or(below);
                assert!(call == "tree" || !name.contains('/'), "{entry:?}");
                assert_eq!(entry.is_prefix(), entry.location.is_prefix());
            }
            return Ok(Vec::new());
        }
        "batch" => {
            let report = STORAGE.delete_many([at.join("a"), at.join("b")]).await;
            let report = report.unwrap_or_else(DeleteReport::from);
            assert_eq!(report.deleted + report.failed.len() as u64, 2);
            return Ok(report.failed);
        }
        "clear" => {
            let report = STORAGE.delete_prefix(at).await;
            return Ok(report.unwrap_or_else(DeleteReport::from).failed);
        }
        _ => return Ok(Vec::new()),
    }
    assert!(successes().count() > 0, "success from refusals alone");
    Ok(Vec::new())
}

/// Each byte was sent in some reply, as the byte at that offset.
fn check_bytes_were_sent(start: u64, bytes: &[u8], replies: &[Reply]) {
    let byte_of = |reply: &Reply, offset: u64| {
        let range = reply.headers.get("content-range");
        let range = String::from_utf8_lossy(range.map_or(&[][..], |value| value.as_bytes()));
        let mut numbers = range.split(|c: char| !c.is_ascii_digit());
        let first: u64 = numbers.find_map(|n| n.parse().ok()).unwrap_or(0);
        let index = usize::try_from(offset.checked_sub(first)?).ok()?;
        reply
            .body
            .get(index)
            .filter(|_| reply.status.is_success())
            .copied()
    };
    for (index, &byte) in bytes.iter().enumerate() {
        let offset = start + index as u64;
        assert!(replies.iter().any(|r| byte_of(r, offset) == Some(byte)));
    }
}

/// A request is for the bucket, the object or what is below it, whatever the store has listed.
fn check_names_nothing_else(request: &Request, call: &str, at: &Location) {
    assert_eq!(request.header("host"), Some(&*SERVER.address().to_string()));
    // Only a batch names objects in its body. That of a `PUT` is whatever a copy has read.
    let is_insert = request.query("uploadType").is_some();
    let body = (request.method == "POST" && !is_insert).then(|| request.text());
    let (body, folder) = (body.unwrap_or_default(), at.to_prefix());
    let is_ours = |key: &str| match call {
        "read" | "last" | "stat" | "write" => key == at.key(),
        _ => key.starts_with(folder.key()) || folder.key().strip_suffix('/') == Some(key),
    };
    let batched = body.lines().filter_map(|line| line.strip_prefix("DELETE "));
    let targets = batched.filter_map(|target| target.split(['?', ' ']).next());
    let paths = targets.chain([request.path()]);
    let paths = paths.filter(|path| *path != "/batch/storage/v1");
    for path in paths.flat_map(|path| match path.starts_with("/storage/v1/") {
        true => path.splitn(2, "/rewriteTo/b/bucket/o").collect(),
        false => vec![path],
    }) {
        let decoded = percent_decode_str(path).decode_utf8().unwrap();
        let starts = [
            "/account/bucket",
            "/bucket",
            "/storage/v1/b/bucket/o",
            "/upload/storage/v1/b/bucket/o",
            // What a rewrite's path has after its source.
            "",
        ];
        let key = starts.iter().find_map(|start| decoded.strip_prefix(start));
        let key = key.unwrap();
        if !matches!(key, "" | "/") {
            assert!(key.strip_prefix('/').is_some_and(is_ours), "{request:?}");
            // Escaped slashes keep a name in one piece.
            assert!(path.split('/').all(|name| !matches!(name, "." | "..")));
        }
    }
    assert!(request.query("name").is_none_or(|key| is_ours(&key)));
    // The folder is known here only as text, so one that XML escapes is passed over.
    if folder
        .key()
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b == b'/')
    {
        for element in body.split("<Key>").skip(1) {
            assert!(is_ours(element.split_once("</Key>").unwrap().0), "{body:?}");
        }
    }
}

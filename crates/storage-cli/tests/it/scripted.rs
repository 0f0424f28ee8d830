//! What only a store that misbehaves on cue can show.

use std::io::Write;
use std::time::Duration;

use serde_json::json;
use storage_test_servers::{Reply, Request, Scripted};

use crate::shell::{MIB, Run, Shell, json_lines, signal, text, wait_until};

fn shell(server: &Scripted) -> Shell {
    Shell::with([
        ("s3.endpoint", &*server.url()),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "canary-secret"),
        ("s3.session-token", "canary-token"),
        ("io.part-size", "5MiB"),
        ("retry.max-attempts", "2"),
    ])
}

fn listing(keys: &[String]) -> Reply {
    listing_page(keys, None)
}

fn listing_page(keys: &[String], next: Option<usize>) -> Reply {
    let row = |key| format!("<Contents><Key>{key}</Key><Size>1</Size></Contents>");
    let rows: String = keys.iter().map(row).collect();
    let token = next.map(|next| format!("<NextContinuationToken>{next}</NextContinuationToken>"));
    let (is_cut, token) = (token.is_some(), token.unwrap_or_default());
    Reply::ok(format!(
        "<ListBucketResult><IsTruncated>{is_cut}</IsTruncated>{token}{rows}</ListBucketResult>"
    ))
}

fn is_listing(request: &Request) -> bool {
    request.query("list-type").is_some()
}

#[test]
fn the_failure_line_carries_the_stores_evidence_and_logs_no_secret() {
    let server = Scripted::always(Reply::xml_error(403, "AccessDenied"));
    let shell = shell(&server);
    let mut command = shell.command(&["--json", "cat", "s3://b/k"]);
    let run = Run::of(command.env("RUST_LOG", "trace").spawn().unwrap());
    let line = run.fails(6, "permission_denied");
    assert_eq!(
        json!([
            line["class"],
            line["effect"],
            line["operation"],
            line["location"],
            line["status"],
            line["code"]
        ]),
        json!([
            "configuration",
            "not_applied",
            "read",
            "s3://b/k",
            403,
            "AccessDenied"
        ])
    );
    assert!(run.stderr.lines().count() > 1, "RUST_LOG was not followed");
    assert!(!run.stderr.contains("canary"), "{}", run.stderr);

    server.set_handler(|_| Reply::xml_error(503, "SlowDown"));
    shell.json(&["cat", "s3://b/k"]).fails(5, "rate_limited");
}

#[test]
fn a_reply_that_is_no_listing_is_damaged_data() {
    let server = Scripted::always(Reply::ok("<html>Please sign in</html>"));
    shell(&server).json(&["ls", "s3://b/t"]).fails(7, "corrupt");
}

#[test]
fn no_key_leads_out_of_the_destination() {
    let server = Scripted::always(Reply::new(500));
    let shell = shell(&server);
    let absolute = shell.path("absolute").display().to_string();
    let names = [
        "../up",
        "a/../../up",
        "..",
        "./dot",
        "a//b",
        &absolute,
        "fine",
    ];
    let keys = names.map(|name| format!("t/{name}"));
    server.set_handler(move |request| match is_listing(request) {
        true => listing(&keys),
        false => Reply::ok("x").header("etag", "\"1\""),
    });
    let run = shell.json(&["cp", "-r", "s3://b/t", "deep/to"]);
    run.fails(6, "invalid_location");
    assert_eq!(run.rows(), [json!({"copied": 1, "bytes": 1, "failed": 6})]);
    shell
        .json(&["cp", "s3://b/t/..", "deep/to/"])
        .fails(6, "invalid_location");
    assert_eq!(shell.files("."), ["deep/to/fine"]);
}

#[test]
fn a_folder_is_copied_many_objects_at_a_time() {
    let server = Scripted::with(|request| match request.method.as_str() {
        "HEAD" => Reply::new(404),
        _ => Reply::never(),
    });
    let shell = shell(&server);
    for index in 0..100 {
        shell.write(&format!("from/{index}"), "x");
    }
    let child = shell.spawn(&["--json", "cp", "-r", "from", "s3://b/t"]);
    wait_until(|| {
        server
            .requests()
            .iter()
            .filter(|it| it.method == "PUT")
            .count()
            == 64
    });
    signal(&child, "INT");
    assert_eq!(
        Run::of(child).fails(130, "interrupted")["effect"],
        "unknown"
    );
}

#[test]
fn a_missing_bucket_stops_a_copy_early() {
    let server = Scripted::always(Reply::xml_error(404, "NoSuchBucket"));
    let shell = shell(&server);
    for index in 0..50 {
        shell.write(&format!("from/{index}"), "x");
    }
    let run = shell.json(&["cp", "-r", "--jobs", "2", "from", "s3://b/t"]);
    run.fails(6, "bucket_not_found");
    assert_eq!(
        server
            .requests()
            .iter()
            .filter(|it| it.method == "PUT")
            .count(),
        2
    );
}

#[test]
fn each_key_that_a_batch_delete_refuses_is_reported() {
    let server = Scripted::with(|request| match is_listing(request) {
        true => listing(&["t/a", "t/b", "t/c"].map(str::to_owned)),
        false => Reply::ok(
            "<DeleteResult><Deleted><Key>t/b</Key></Deleted>\
             <Error><Key>t/a</Key><Code>AccessDenied</Code></Error>\
             <Error><Key>t/c</Key><Code>AccessDenied</Code></Error></DeleteResult>",
        ),
    });
    let run = shell(&server).json(&["rm", "-r", "s3://b/t"]);
    run.fails(6, "permission_denied");
    assert_eq!(run.rows(), [json!({"deleted": 1, "failed": 2})]);
    let each = json_lines(&run.stderr);
    assert_eq!(
        json!([each[0]["location"], each[1]["location"]]),
        json!(["s3://b/t/a", "s3://b/t/c"])
    );
}

#[test]
fn an_interrupt_aborts_an_upload_even_while_it_is_starting() {
    const STARTED: &str =
        "<InitiateMultipartUploadResult><UploadId>u1</UploadId></InitiateMultipartUploadResult>";
    for (interrupt_at, signals, code) in [
        ("POST", &["INT"][..], 130),
        ("PUT", &["INT"], 130),
        ("POST", &["HUP", "HUP"], 129),
    ] {
        let server = Scripted::with(|request| match request.method.as_str() {
            "POST" => Reply::ok(STARTED).after(Duration::from_secs(1)),
            "PUT" => Reply::never(),
            _ => Reply::new(204),
        });
        let shell = shell(&server);
        let mut child = shell.spawn(&["--json", "put", "s3://b/k"]);
        let mut input = child.stdin.take().unwrap();
        input.write_all(&vec![0; 7 * MIB]).unwrap();
        wait_until(|| {
            server
                .requests()
                .iter()
                .any(|request| request.method == interrupt_at)
        });
        signals.iter().for_each(|name| signal(&child, name));
        assert_eq!(
            Run::of(child).fails(code, "interrupted")["effect"],
            "not_applied"
        );
        let requests = server.requests();
        let ends = requests
            .iter()
            .filter(|r| r.method != "PUT" && r.query("uploadId").is_some());
        assert_eq!(
            ends.map(|r| r.method.as_str()).collect::<Vec<_>>(),
            ["DELETE"]
        );
    }
}

#[test]
fn an_interrupt_during_the_publishing_request_gives_its_id() {
    let server = Scripted::always(Reply::never());
    let shell = shell(&server);
    let mut child = shell.spawn(&["--json", "put", "--if-absent", "s3://b/it's"]);
    drop(child.stdin.take());
    wait_until(|| !server.requests().is_empty());
    signal(&child, "INT");
    let line = Run::of(child).fails(130, "interrupted");
    assert_eq!(line["effect"], "unknown");
    let sent = &server.requests()[0];
    assert!(
        sent.header("x-amz-meta-storagewritemark")
            .unwrap()
            .contains(text(&line["id"]))
    );
    assert!(text(&line["advice"]).contains(r"storage settle --if-absent 's3://b/it'\''s' "));
}

#[test]
fn large_objects_are_copied_few_at_a_time_and_small_ones_beside_them() {
    let server = Scripted::always(Reply::never());
    let shell = shell(&server);
    for index in 0..30 {
        shell.write(&format!("from/large-{index}"), "");
        let file = std::fs::File::create(shell.path(&format!("from/large-{index}")));
        file.unwrap().set_len(100 * MIB as u64).unwrap();
        shell.write(&format!("from/small-{index}"), "x");
    }
    let mut child = shell.spawn(&["cp", "-r", "from", "s3://b/t"]);
    let started = |name| {
        let requests = server.requests();
        let paths = requests.iter().map(|request| request.path().to_owned());
        paths
            .filter(|path| path.contains(name))
            .collect::<std::collections::BTreeSet<_>>()
            .len()
    };
    wait_until(|| started("small") == 30 && started("large") >= 4);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(started("large"), 4);
}

#[test]
fn a_recursive_listing_of_a_cloud_store_is_printed_in_key_order() {
    let server = Scripted::always(listing(&["t/b", "t/a/x", "t/a"].map(str::to_owned)));
    let listed = shell(&server)
        .json(&["ls", "-r", "s3a://b/t"])
        .column("location");
    assert_eq!(listed, ["s3a://b/t/a", "s3a://b/t/a/x", "s3a://b/t/b"]);
}

#[test]
fn only_the_first_200_000_rows_of_a_parallel_listing_are_sorted() {
    const ROWS: usize = 200_002;
    let keys: Vec<_> = (0..ROWS).rev().map(|n| format!("t/{n:06}")).collect();
    let pages: Vec<_> = keys.chunks(50_000).map(<[_]>::to_vec).collect();
    let server = Scripted::with(move |request| {
        let page = request
            .query("continuation-token")
            .map_or(0, |n| n.parse().unwrap());
        listing_page(
            &pages[page],
            Some(page + 1).filter(|next| *next < pages.len()),
        )
    });
    let run = shell(&server).run(&["ls", "-r", "s3://b/t"]);
    let lines = run.succeeds().text().lines();
    let listed = lines.map(|line| line.rsplit_once('/').unwrap().1.parse::<usize>().unwrap());
    assert!(listed.eq((2..ROWS).chain([1, 0])));
}

#[test]
fn an_empty_object_with_a_folders_name_does_not_keep_the_folder_off_the_disk() {
    let server = Scripted::with(|request| match request.query("prefix") {
        Some(prefix) => {
            let keys = ["t/d", "t/d/f", "t/e"]
                .into_iter()
                .filter(|key| key.starts_with(&prefix));
            let row = |key| format!("<Contents><Key>{key}</Key><Size>0</Size></Contents>");
            let rows: String = keys.map(row).collect();
            Reply::ok(format!("<ListBucketResult>{rows}</ListBucketResult>"))
        }
        None => Reply::ok(""),
    });
    let shell = shell(&server);
    shell.json(&["cp", "-r", "s3://b/t", "down"]).succeeds();
    assert_eq!(shell.files("down"), ["d/f", "e"]);
}

#[test]
fn no_proxy_is_followed_in_each_form_for_clouds_and_web_servers() {
    let (store, proxy) = (
        Scripted::always(Reply::ok("direct")),
        Scripted::always(Reply::ok("proxied")),
    );
    let (shell, address) = (shell(&store), store.address().to_string());
    let web = cfg!(feature = "http").then(|| format!("{}/k", store.url()));
    for at in ["s3://b/k".to_owned()].into_iter().chain(web) {
        for (list, expected) in [
            ("*", "direct"),
            (&address, "direct"),
            ("a.test, 127.0.0.0/8", "direct"),
            ("127.0.0.1:1", "proxied"),
        ] {
            let set = format!("--set=http.no-proxy={list}");
            let mut by_variable = shell.command(&["cat", &at]);
            by_variable.env("NO_PROXY", list);
            for mut command in [by_variable, shell.command(&[&set, "cat", &at])] {
                let run = Run::of(command.env("HTTP_PROXY", proxy.url()).spawn().unwrap());
                assert_eq!(run.succeeds().text(), expected, "{at} with {list}");
            }
        }
    }
}

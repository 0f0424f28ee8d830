//! The `storage` binary against moto, Azurite and WebDAV.

use crate::shell;

use serde_json::{Value, json};
use shell::{MIB, Shell, pattern, text};
use storage_test_servers::external::{azurite, moto, python, webdav};
use storage_test_servers::{Fault, FaultProxy, GcsServer, Reply};

#[tokio::test]
async fn a_folder_travels_through_three_clouds_and_back() {
    let (s3, azure, gcs) = (
        moto().bucket().await,
        azurite().bucket().await,
        GcsServer::start(),
    );
    let shell = Shell::with([s3.properties, azure.properties, gcs.properties()].concat());
    for name in ["a", "d/ä %41#?+", "d/e/f"] {
        shell.write(&format!("from/{name}"), name);
    }
    shell.write("from/empty", "");
    shell.write("from/large", pattern(18 * MIB));
    let stops = [
        "from",
        &(s3.url + "t"),
        &(azure.url + "t"),
        &(gcs.bucket("lake") + "t"),
        "to",
    ];
    for hop in stops.windows(2) {
        assert_eq!(
            shell.json(&["cp", "-r", hop[0], hop[1]]).row()["copied"],
            5,
            "{hop:?}"
        );
    }
    assert_eq!(shell.files("to"), shell.files("from"));
    for file in shell.files("from") {
        assert!(shell.read(&format!("to/{file}")) == shell.read(&format!("from/{file}")));
    }
    for stop in &stops[1..4] {
        assert_eq!(shell.json(&["ls", stop]).succeeds().rows().len(), 4);
        shell.json(&["rm", stop]).fails(6, "invalid_location");
        assert_eq!(shell.json(&["rm", "-r", stop]).row()["deleted"], 5);
        assert_eq!(shell.json(&["ls", "-r", stop]).succeeds().text(), "");
    }
}

#[tokio::test]
async fn a_second_process_needs_only_the_handle() {
    let bucket = moto().bucket().await;
    let (driver, worker) = (Shell::with(bucket.properties), Shell::new());
    let url = bucket.url + "t/k";
    let put = driver
        .feed(&["put", "--content-type", "text/csv", &url], "a,b")
        .row();
    worker.write("h", &driver.run(&["handle"]).succeeds().stdout);
    let stat = worker.json(&["--handle", "h", "stat", &url]).row();
    assert_eq!(stat["version"], put["version"]);
    assert_eq!(stat["attributes"]["content_type"], "text/csv");

    let presigned = worker.run(&["--handle", "h", "presign", "--expires", "5m", &url]);
    let presigned = presigned.succeeds().text().trim();
    assert!(presigned.contains("X-Amz-Expires=300"));
    let fetch = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())";
    assert_eq!(
        python()
            .args(["-c", fetch, presigned])
            .output()
            .unwrap()
            .stdout,
        b"a,b\n"
    );
}

/// A shell whose first PUT lands, and which hears nothing from the store after that.
fn cut_off_after_a_put() -> (FaultProxy, Shell) {
    let proxy = FaultProxy::start(&moto().endpoint());
    let mut landed = false;
    let prepares_log = |path: &str| path.contains("/_log/") && !path.contains("/entries/");
    proxy.set_rule(move |request| {
        match (
            landed,
            request.method == "PUT" && !prepares_log(request.path()),
        ) {
            (true, _) => Fault::Answer(Reply::xml_error(500, "InternalError")),
            (false, false) => Fault::None,
            (false, true) => {
                landed = true;
                Fault::LoseReply
            }
        }
    });
    let mut properties = moto().properties();
    properties.extend(
        [
            ("s3.endpoint", &*proxy.url()),
            ("retry.max-attempts", "2"),
            ("commit.status-check.num-retries", "1"),
            ("commit.status-check.min-wait-ms", "1"),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned())),
    );
    (proxy, Shell::with(properties))
}

fn settle(shell: &Shell, failure: &Value) -> shell::Run {
    assert_eq!(failure["effect"], "unknown");
    let arguments: Vec<_> = failure["settle"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    assert_eq!(arguments.last(), Some(&text(&failure["id"])));
    shell.json(&arguments)
}

#[tokio::test]
async fn an_unknown_write_is_settled_by_its_id() {
    let url = moto().bucket().await.url + "k";
    let (proxy, shell) = cut_off_after_a_put();
    let failure = shell
        .feed(&["put", "--if-absent", &url], "x")
        .fails(8, "unavailable");
    assert_eq!(settle(&shell, &failure).code, Some(8));
    proxy.heal().await;
    assert_eq!(settle(&shell, &failure).row()["outcome"], "landed");

    let rival = [
        "settle",
        "--if-absent",
        &url,
        "0f8fad5bd9cb469fa16570867728950e",
    ];
    assert_eq!(shell.json(&rival).row()["outcome"], "not_applied");
    shell.feed(&["put", &url], "y").succeeds();
    settle(&shell, &failure).fails(8, "unsettled");
}

#[tokio::test]
async fn an_unknown_commit_is_settled_by_its_id() {
    let url = moto().bucket().await.url + "t";
    let (proxy, shell) = cut_off_after_a_put();
    let failure = shell
        .json(&["table", "commit", &url, "--add", "a"])
        .fails(8, "unavailable");
    proxy.heal().await;
    let row = settle(&shell, &failure).row();
    assert_eq!(
        json!([row["outcome"], row["version"]]),
        json!(["landed", 1])
    );
    assert_eq!(shell.json(&["table", "files", &url]).column("path"), ["a"]);
}

#[tokio::test]
async fn check_fails_a_store_that_takes_every_create_and_cleans_up() {
    let bucket = moto().bucket().await;
    let shell = Shell::with(bucket.properties.clone());
    shell
        .json(&["check", "s3://no-such-bucket/"])
        .fails(6, "bucket_not_found");

    let proxy = FaultProxy::start(&moto().endpoint());
    proxy.set_rule(|request| match request.header("if-none-match") {
        Some("*") => Fault::Answer(Reply::ok("").header("etag", "\"1\"")),
        _ => Fault::None,
    });
    let endpoint = format!("s3.endpoint={}", proxy.url());
    shell
        .json(&["--set", &endpoint, "check", &bucket.url])
        .fails(9, "guarantee_broken");
    assert_eq!(shell.json(&["ls", "-r", &bucket.url]).succeeds().text(), "");
}

#[test]
fn an_opendal_scheme_is_served_by_feature() {
    let (server, shell) = (webdav(), Shell::new());
    let name = format!("command-{}", std::process::id());
    std::fs::write(server.root.join(&name), "served").unwrap();
    let url = format!("{}/{name}", server.public_endpoint.trim_end_matches('/'));
    assert_eq!(shell.run(&["cat", &url]).succeeds().text(), "served");
}

/// Python makes the terminal.
#[test]
fn a_progress_bar_shows_on_a_terminal_only() {
    let shell = Shell::new();
    shell.write("from/a", pattern(MIB));
    let on_a_terminal = python()
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .args([env!("CARGO_BIN_EXE_storage"), "cp", "-r", "from", "to"])
        .current_dir(shell.path("."))
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .output();
    let screen = String::from_utf8(on_a_terminal.unwrap().stdout).unwrap();
    assert!(
        screen.contains("/1.00 MiB") && screen.contains("copied 1 object"),
        "{screen}"
    );
    assert_eq!(shell.run(&["cp", "-r", "from", "to"]).succeeds().stderr, "");
}

/// No signal is sent: the command must notice by itself, and has nowhere to print.
#[test]
fn a_terminal_that_hangs_up_is_not_the_end_of_the_input() {
    const HANG_UP: &str = "
import os, pty, subprocess, sys
ours, its = pty.openpty()
put = subprocess.Popen(sys.argv[1:], stdin=its, stdout=its, stderr=its)
os.write(ours, b'half of it\\n')
seen = b''
while seen.count(b'B/s') < 3:
    seen += os.read(ours, 4096)
os.close(ours)
print(put.wait())";
    let shell = Shell::new();
    let output = python()
        .args(["-c", HANG_UP, env!("CARGO_BIN_EXE_storage"), "put", "k"])
        .current_dir(shell.path("."))
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .output();
    let code = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_eq!(code.trim(), "5");
    assert_eq!(shell.files("."), [""; 0]);
}

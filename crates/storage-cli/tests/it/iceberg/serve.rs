use std::io::{BufRead, BufReader};
use std::process::Child;

use super::*;
use crate::shell::{json_lines, signal, text};

/// Ends the server if a test fails first.
struct Serving(Child);

impl Drop for Serving {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn serve(shell: &Shell, options: &str) -> (Serving, String) {
    let line = format!("serve new/lake --json --listen 127.0.0.1:0{options}");
    let (mut server, mut first) = (Serving(shell.spawn(&words(&line))), String::new());
    BufReader::new(server.0.stdout.take().unwrap())
        .read_line(&mut first)
        .unwrap();
    (server, text(&json_lines(&first)[0]["uri"]).to_owned())
}

#[test]
fn a_new_warehouse_is_served_until_a_signal() {
    let shell = with_table(Shell::new(), "");
    let (mut server, uri) = serve(&shell, "");
    assert!(shell.path("new/lake/_catalog").is_dir());
    iceberg(&shell, &format!("create {uri} db.t a --partition day")).succeeds();
    iceberg(&shell, &format!("append {uri} db.t a")).succeeds();
    iceberg(&shell, "append new/lake db.t b").succeeds();
    iceberg(&shell, &format!("compact {uri} db.t")).succeeds();
    assert_eq!(ids(&shell, &format!("{uri} db.t")), [1, 2, 3]);
    assert_eq!(
        iceberg(&shell, &format!("ls {uri}")).rows(),
        iceberg(&shell, "ls new/lake").rows()
    );
    signal(&server.0, "TERM");
    assert_eq!(server.0.wait().unwrap().code(), Some(0));
}

#[test]
fn tokens_come_from_files_as_people_save_them() {
    let shell = with_table(Shell::new(), "");
    shell.write("full", "\u{feff}# the loader\r\n loader \r\n\r\n");
    shell.write("read", "reader");
    let (_server, uri) = serve(&shell, " --token-file full --read-only-token-file read");
    let run = |token: &str, line: String| {
        shell.json(&[&["--set", &format!("token={token}")], &*words(&line)].concat())
    };
    for (token, code) in [("other", 6), ("reader", 6), ("loader", 0)] {
        assert_eq!(run(token, format!("create {uri} db.t a")).code, Some(code));
    }
    run("reader", format!("history {uri} db.t")).succeeds();
}

#[test]
fn what_would_be_unsafe_or_cannot_work_is_refused_before_anything_is_written() {
    let shell = Shell::new();
    shell.write("empty", "\n");
    for (options, why) in [
        ("--listen 0.0.0.0:0", "needs a token"),
        ("--listen 8181", "HOST:PORT"),
        ("--token-file empty", "no token"),
        ("--tls-cert empty --tls-key empty", "PEM"),
    ] {
        let run = iceberg(&shell, &format!("serve lake {options}"));
        assert!(
            run.code == Some(6) && run.stderr.contains(why),
            "{:?} {}",
            run.code,
            run.stderr
        );
    }
    assert!(!shell.path("lake").exists());
}

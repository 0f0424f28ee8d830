//! The one process of `engines.py` that all tests share. It ends when they do.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use storage_test_servers::external::python;

static ENGINES: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/engines.py");
    let mut python = python();
    python.args(["-B", script]);
    let child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    Mutex::new(child.expect("Python starts"))
});

/// Calls a function of the script. An error is its traceback.
pub(crate) fn call<T: DeserializeOwned>(function: &str, arguments: Value) -> Result<T, String> {
    let gone = "the engines have stopped: use `cargo xtask release-check iceberg-engines`";
    let (mut engines, mut reply) = (ENGINES.lock(), String::new());
    let request = format!("{}\n", json!([function, arguments]));
    let requests = engines.stdin.as_mut().unwrap();
    requests.write_all(request.as_bytes()).expect(gone);
    let mut replies = BufReader::new(engines.stdout.as_mut().unwrap());
    replies.read_line(&mut reply).expect(gone);
    assert!(!reply.is_empty(), "{gone}");
    serde_json::from_str(&reply).unwrap()
}

/// As [`call`], for a function that must not fail.
pub(crate) fn run<T: DeserializeOwned>(function: &str, arguments: Value) -> T {
    call(function, arguments).unwrap_or_else(|traceback| panic!("{traceback}"))
}

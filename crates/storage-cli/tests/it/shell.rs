//! Runs the real binary in a scratch folder, with an empty environment.

#![cfg_attr(not(feature = "servers"), allow(dead_code))]

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const MIB: usize = 1 << 20;

pub(crate) struct Shell {
    folder: TempDir,
    settings: Vec<String>,
}

impl Shell {
    pub(crate) fn new() -> Self {
        Self::with([] as [(&str, &str); 0])
    }

    /// Every command gets `properties`, through `--set`.
    pub(crate) fn with(
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let properties = properties.into_iter();
        let settings = properties.map(|(k, v)| format!("--set={}={}", k.as_ref(), v.as_ref()));
        Self {
            folder: tempfile::tempdir().unwrap(),
            settings: settings.collect(),
        }
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, relative: &str) -> Vec<u8> {
        std::fs::read(self.path(relative)).unwrap()
    }

    pub(crate) fn mode(&self, relative: &str) -> u32 {
        std::fs::metadata(self.path(relative)).unwrap().mode() & 0o777
    }

    /// Every file under `relative`, hidden ones too, sorted.
    pub(crate) fn files(&self, relative: &str) -> Vec<String> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir(self.path(relative)).into_iter().flatten() {
            let entry = entry.unwrap();
            let name = entry.file_name().into_string().unwrap();
            if entry.file_type().unwrap().is_dir() {
                let inner = self.files(&format!("{relative}/{name}"));
                found.extend(inner.iter().map(|file| format!("{name}/{file}")));
            } else {
                found.push(name);
            }
        }
        found.sort();
        found
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.prepare(Command::new(env!("CARGO_BIN_EXE_storage")), arguments)
    }

    /// Starts it from a shell that has run `setup`, such as `ulimit -n 64`.
    pub(crate) fn spawn_after(&self, setup: &str, arguments: &[&str]) -> Child {
        let mut shell = Command::new("/bin/sh");
        let script = format!(r#"{setup} && exec "$0" "$@""#);
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_storage")]);
        self.prepare(shell, arguments).spawn().unwrap()
    }

    fn prepare(&self, mut command: Command, arguments: &[&str]) -> Command {
        command
            .args(&self.settings)
            .args(arguments)
            .current_dir(self.path("."))
            .env_clear()
            .env("HOME", self.path("."))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.spawn(arguments))
    }

    /// Runs with `--json`.
    pub(crate) fn json(&self, arguments: &[&str]) -> Run {
        self.feed(arguments, "")
    }

    /// Runs with `--json`, and with `input` as standard input.
    pub(crate) fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut child = self.spawn(&[&["--json"], arguments].concat());
        // A command that fails early reads none of it.
        child.stdin.take().unwrap().write_all(input.as_ref()).ok();
        Run::of(child)
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn succeeds(&self) -> &Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    pub(crate) fn text(&self) -> &str {
        std::str::from_utf8(&self.stdout).unwrap()
    }

    pub(crate) fn rows(&self) -> Vec<Value> {
        json_lines(self.text())
    }

    /// The one row of a command that succeeded.
    #[track_caller]
    pub(crate) fn row(&self) -> Value {
        let [row] = self.succeeds().rows().try_into().unwrap();
        row
    }

    /// One text field of each row of a command that succeeded.
    #[track_caller]
    pub(crate) fn column(&self, name: &str) -> Vec<String> {
        let rows = self.succeeds().rows();
        rows.iter().map(|row| text(&row[name]).to_owned()).collect()
    }

    /// The last line of standard error, once it is known to have every promised field.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, kind: &str) -> Value {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        let line: Value = serde_json::from_str(self.stderr.lines().last().unwrap()).unwrap();
        for field in "kind class effect operation location status code message".split(' ') {
            assert!(line.get(field).is_some(), "{field} is not in {line}");
        }
        assert_eq!(line["kind"], kind, "{line}");
        line
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    let rows = text.lines().map(serde_json::from_str);
    rows.collect::<Result<_, _>>().unwrap()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Bytes in which no two blocks are alike.
pub(crate) fn pattern(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for (index, block) in bytes.chunks_mut(4093).enumerate() {
        block.fill(index as u8);
        block[0] = (index >> 8) as u8;
    }
    bytes
}

pub(crate) fn signal(child: &Child, name: &str) {
    let script = format!("kill -{name} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
}

#[track_caller]
pub(crate) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

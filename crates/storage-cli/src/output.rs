//! All that the command prints. Text from a key or a server never reaches a terminal unescaped.

use std::cell::{Cell, RefCell};
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use indicatif::ProgressBar;
use serde::Serialize;
use storage_bundle::Printable;
use tracing::subscriber::set_global_default;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::failure::Failure;

pub(crate) struct Output {
    json: bool,
    stdout: RefCell<BufWriter<Stdout>>,
    is_terminal: bool,
    /// Why standard output takes no more.
    broken: RefCell<Option<io::Error>>,
    changed_the_store: Cell<bool>,
    bar: RefCell<ProgressBar>,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self {
            json,
            stdout: RefCell::new(BufWriter::with_capacity(64 << 10, io::stdout())),
            is_terminal: io::stdout().is_terminal(),
            broken: RefCell::default(),
            changed_the_store: Cell::new(false),
            bar: RefCell::new(ProgressBar::hidden()),
        }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.json
    }

    /// Whether printing more is of any use.
    pub(crate) fn is_open(&self) -> bool {
        self.broken.borrow().is_none()
    }

    /// One line: `row` under `--json`, and `text` otherwise.
    pub(crate) fn row(&self, row: &impl Serialize, text: impl Display) {
        self.bytes(self.format(row, text).as_bytes());
    }

    /// What [`row`](Self::row) would print.
    pub(crate) fn format(&self, row: &impl Serialize, text: impl Display) -> String {
        match self.json {
            true => json_line(row),
            false => format!("{}\n", Printable(text)),
        }
    }

    /// The row that reports a change. Failing to print it does not undo the change.
    pub(crate) fn outcome(&self, row: &impl Serialize, text: impl Display) {
        self.changed_the_store.set(true);
        self.bar.borrow().finish_and_clear();
        self.row(row, text);
    }

    pub(crate) fn line(&self, text: impl Display) {
        self.bytes(format!("{}\n", Printable(text)).as_bytes());
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) {
        self.attempt(|stdout| stdout.write_all(bytes));
        if self.is_terminal {
            self.attempt(Write::flush);
        }
    }

    /// If standard output is a file, leaves it to its owner alone.
    pub(crate) fn make_private(&self) -> Result<(), Failure> {
        #[cfg(unix)]
        {
            use std::fs::{File, Permissions};
            use std::os::fd::AsFd;
            use std::os::unix::fs::PermissionsExt;
            let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let metadata = file.metadata()?;
            let mode = metadata.permissions().mode();
            if metadata.is_file() && mode & 0o077 != 0 {
                let closed = file.set_permissions(Permissions::from_mode(mode & 0o700));
                let why = "standard output is a file that cannot be closed to other users";
                closed.map_err(|error| Failure::from(error).context(why))?;
            }
        }
        Ok(())
    }

    fn attempt(&self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if self.is_open() {
            self.broken
                .replace(write(&mut self.stdout.borrow_mut()).err());
        }
    }

    /// A reader that has seen enough, as `head` does, is no failure. A full disk is.
    pub(crate) fn flush(&self) -> Result<(), Failure> {
        self.attempt(Write::flush);
        let broken = self.broken.take();
        let Some(error) = broken.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) else {
            return Ok(());
        };
        let failure = Failure::from(error).context("standard output");
        Err(match self.changed_the_store.get() {
            true => failure
                .with_unknown_effect()
                .advising("the store was changed; only the report of it was lost"),
            false => failure,
        })
    }

    pub(crate) fn failure(&self, failure: &Failure) {
        let line = match self.json {
            true => json_line(failure),
            false => format!("error: {failure}\n"),
        };
        // With standard error gone too, the exit code is all that is left.
        let print = || io::stderr().write_all(line.as_bytes()).ok();
        self.bar.borrow().suspend(print);
    }

    /// Keeps `bar` and what is printed from overwriting each other.
    pub(crate) fn share_with(&self, bar: ProgressBar) {
        self.bar.replace(bar);
    }
}

fn json_line(row: &impl Serialize) -> String {
    let json = serde_json::to_string(row).expect("rows have text keys, and cannot fail to print");
    escape_json(&json) + "\n"
}

/// JSON lets DEL, the C1 controls and direction overrides stand bare in a string. The one line
/// that this gives has the same value without them.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        let is_safe = c < '\x7f' || Printable(c).to_string().starts_with(c);
        if is_safe {
            escaped.push(c);
        } else {
            for unit in c.encode_utf16(&mut [0; 2]) {
                write!(escaped, "\\u{unit:04x}").ok();
            }
        }
    }
    escaped
}

/// Shows warnings, or what `RUST_LOG` asks for. The `log` records of dependencies are left out on
/// purpose: those of the signers hold whole requests.
pub(crate) fn start_logging() {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::WARN.into())
        .from_env_lossy();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .log_internal_errors(false)
        .with_writer(|| LogLine);
    let installed = match std::env::var_os(EnvFilter::DEFAULT_ENV) {
        Some(_) => set_global_default(subscriber.finish()),
        None => set_global_default(subscriber.without_time().with_target(false).finish()),
    };
    installed.ok();
}

/// Takes one whole event per write.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", Printable(String::from_utf8_lossy(event).trim_end()));
        io::stderr().write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

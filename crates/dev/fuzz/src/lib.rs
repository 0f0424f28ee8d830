//! What the fuzz targets share.
//!
//! This names no backend but memory, so a target links a cloud only if it names one itself.

pub mod script;

use std::sync::LazyLock;
use std::time::Duration;

use storage_io::{Effect, Error, ErrorClass, ErrorKind, Registry, Storage};
use storage_mem::MemFactory;
use tokio::runtime::{Builder, Runtime};

/// Checks what every error promises, whatever input caused it.
#[track_caller]
pub fn check_error(error: &Error) {
    let shown = error.to_string();
    assert!(!shown.contains(char::is_control), "{shown:?}");
    let invites_cleanup = error.class() == ErrorClass::Precondition;
    assert!(
        !invites_cleanup || error.effect() == Effect::NotApplied,
        "{error:?}"
    );
}

/// Checks that input was refused with one of `kinds`.
#[track_caller]
pub fn check_refusal(error: &Error, kinds: &[ErrorKind]) {
    check_error(error);
    assert!(kinds.contains(&error.kind()), "{error:?}");
}

/// Checks that neither an error nor its sources show `secret`. A location is no secret.
#[track_caller]
pub fn check_hides(error: &Error, secret: &str) {
    let sources = std::iter::successors(std::error::Error::source(error), |&e| e.source());
    let fields = [Some(error.message()), error.code(), error.request_id()];
    let mut texts = (fields.into_iter().flatten().map(str::to_owned))
        .chain(sources.map(|source| source.to_string()));
    assert!(texts.all(|text| !text.contains(secret)), "{error:?}");
}

/// Stops a target whose input is a handle's settings if those could reach a disk or a network.
pub fn require_memory_alone() {
    assert_eq!(Registry::global().schemes(), ["mem", "memory"]);
}

/// A registry with empty memory stores of its own.
pub fn fresh_memory() -> Registry {
    let registry = Registry::new();
    registry.register(MemFactory::isolated());
    registry
}

/// A handle on [`fresh_memory`].
pub fn memory_handle() -> Storage {
    Storage::builder().registry(fresh_memory()).build().unwrap()
}

/// Runs work that needs no socket, on a clock that skips every wait.
pub fn run_paused<T>(work: impl Future<Output = T>) -> T {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(work)
}

/// Runs work that talks to a loopback server, and must end.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
    let bounded = async { tokio::time::timeout(Duration::from_secs(60), work).await };
    RUNTIME.block_on(bounded).expect("the call ends")
}

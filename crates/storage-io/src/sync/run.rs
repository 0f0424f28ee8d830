//! A job while it runs.

use std::sync::Arc;

use storage_core::{Error, ErrorKind, Location, Result};
use tokio::sync::mpsc;

use super::Event;
use super::job::Options;
use crate::request::{Target, label};

#[derive(Clone)]
pub(super) struct Run {
    pub(super) options: Arc<Options>,
    events: mpsc::Sender<Result<Event>>,
    pub(super) has_failed: bool,
    /// Whether every other object would fail as one has.
    pub(super) is_hopeless: bool,
}

impl Run {
    pub(super) fn new(options: Options, events: mpsc::Sender<Result<Event>>) -> Self {
        Self {
            options: Arc::new(options),
            events,
            has_failed: false,
            is_hopeless: false,
        }
    }

    pub(super) async fn tell(&self, event: Event) {
        // The receiver is dropped only together with this run.
        self.events.send(Ok(event)).await.ok();
    }

    pub(super) async fn fail(&mut self, error: Error) {
        use ErrorKind::*;
        self.has_failed = true;
        self.is_hopeless |= matches!(
            error.kind(),
            BucketNotFound
                | CredentialsMissing
                | CredentialsExpired
                | CredentialsInvalid
                | ClockSkew
                | WrongRegion
        );
        self.tell(Event::Failed(label(error, self.options.operation, None)))
            .await;
    }
}

impl Options {
    pub(super) fn folder(&self, at: &Location) -> Result<Target> {
        self.storage.call(self.operation, at).folder()
    }

    pub(super) fn object(&self, at: &Location) -> Result<Target> {
        self.storage.call(self.operation, at).object()
    }
}

pub(super) fn refusal(at: &Location, why: &str) -> Error {
    Error::new(ErrorKind::InvalidLocation, why).at(at)
}

/// Runs work that sorts or uses local files off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    crate::request::joined(tokio::task::spawn_blocking(work).await)
}

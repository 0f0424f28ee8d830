//! One call on the handle: its routing, its span, its counters, and the labels on its error.

use std::fmt;
use std::sync::Arc;

use storage_core::{Error, ErrorKind, Location, Operation, Printable, Result};
use tokio::time::Instant;
use tracing::{Instrument, Span};

use crate::request::{Target, label};
use crate::router::Router;

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) router: Arc<Router>,
    pub(crate) operation: Operation,
    /// A malformed location is reported when the call is awaited.
    pub(crate) location: Result<Location>,
}

impl Call {
    /// The object that the call names.
    pub(crate) fn object(&self) -> Result<Target> {
        let target = self.target(self.location.clone()?)?;
        if target.location.is_prefix() {
            let why = "this names a folder; the key of an object is not empty and has no last `/`";
            return Err(self.label(Error::new(ErrorKind::InvalidLocation, why)));
        }
        Ok(target)
    }

    /// The folder that the call names.
    pub(crate) fn folder(&self) -> Result<Target> {
        self.target(self.location.clone()?.to_prefix())
    }

    fn target(&self, location: Location) -> Result<Target> {
        let store = self.router.store(&location);
        Ok(Target {
            store: store.map_err(|error| self.label(error.not_applied()))?,
            location,
            operation: self.operation,
        })
    }

    pub(crate) async fn on_object<T, F>(self, work: impl FnOnce(Target) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let connections = &self.router.resources.connections;
        // Boxed at once: a call's state is large, and each future around it would copy it.
        let call = async { connections.run_call(Box::pin(work(self.object()?))).await };
        self.observe(call).await
    }

    pub(crate) async fn observe<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let result = work.instrument(self.span()).await;
        self.finished(started, result.as_ref().err());
        result.map_err(|error| self.label(error))
    }

    pub(crate) fn span(&self) -> Span {
        let location = self.location.as_ref().ok();
        let location = location.map(|at| tracing::field::display(Printable(at)));
        tracing::info_span!("storage", operation = self.operation.as_str(), location)
    }

    pub(crate) fn finished(&self, started: Instant, error: Option<&Error>) {
        let (latency, meter) = (started.elapsed(), &self.router.resources.meter);
        meter.count(self.operation, error.map(Error::kind), |row| {
            (row.calls, row.latency, row.max_latency) = (1, latency, latency);
        });
    }

    pub(crate) fn label(&self, error: Error) -> Error {
        label(error, self.operation, self.location.as_ref().ok())
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

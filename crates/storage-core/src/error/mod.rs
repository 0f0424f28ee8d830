//! The one error type.

mod classify;
mod kind;
mod wire;

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub use classify::{Classification, MAX_CHAIN_DEPTH, causes, classify};
pub use kind::{Effect, ErrorClass, ErrorKind, Operation};

use crate::{Location, PendingWrite, Printable};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed storage call.
///
/// [`kind`](Self::kind) says what went wrong, [`class`](Self::class) its broad sort, and
/// [`effect`](Self::effect) whether the call may have changed the store all the same. An unknown
/// effect never comes with the class `Precondition`.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// Also the first link of the source chain. `io::Error`, `Arc` and transparent enums skip the
/// error that they wrap and go on to its source, so `classify` looks for this link instead.
#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    effect: Effect,
    message: String,
    operation: Option<Operation>,
    location: Option<Location>,
    status: Option<u16>,
    code: Option<String>,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    attempts: u32,
    pending: Option<PendingWrite>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of `kind`. The message gives the cause and repeats neither the kind, the
    /// operation nor the location; it may be empty.
    ///
    /// The effect starts as `Unknown` for `Unavailable`, `Timeout`, `Connection`, `Corrupt`,
    /// `Unsettled` and `Unknown`, and as `NotApplied` for the rest.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            effect: kind.assumed_effect(),
            message: message.into(),
            operation: None,
            location: None,
            status: None,
            code: None,
            request_id: None,
            retry_after: None,
            attempts: 1,
            pending: None,
            source: None,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broad sort of the failure.
    pub fn class(&self) -> ErrorClass {
        self.0.kind.class()
    }

    /// Whether the call may have changed the store.
    pub fn effect(&self) -> Effect {
        self.0.effect
    }

    /// The cause in words, for people. Programs match on the kind.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What a person should do next.
    pub fn advice(&self) -> &'static str {
        self.0.advice()
    }

    /// What was being done.
    pub fn operation(&self) -> Option<Operation> {
        self.0.operation
    }

    /// Where it was being done.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The HTTP status of the reply.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The provider's error code, such as `SlowDown`.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The provider's id for the request.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// How long the store asked callers to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// How many times the failed request was made.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// For a marked write whose effect is unknown, what is needed to settle it later.
    pub fn pending_write(&self) -> Option<&PendingWrite> {
        self.0.pending.as_ref()
    }

    /// Changes the kind, and keeps everything else.
    #[must_use]
    pub fn with_kind(self, kind: ErrorKind) -> Self {
        let effect = self.effect();
        self.edit(|d| d.kind = kind).with_effect(effect)
    }

    /// Sets the effect. A `Precondition` kind with an unknown effect becomes `Unsettled`, since
    /// callers take a conflict as leave to clean up.
    #[must_use]
    pub fn with_effect(self, effect: Effect) -> Self {
        self.edit(|d| {
            d.effect = effect;
            match effect {
                Effect::NotApplied => d.pending = None,
                Effect::Unknown if d.kind.class() == ErrorClass::Precondition => {
                    d.kind = ErrorKind::Unsettled;
                }
                Effect::Unknown => {}
            }
        })
    }

    /// Says that the call changed nothing: short for `with_effect(Effect::NotApplied)`.
    #[must_use]
    pub fn not_applied(self) -> Self {
        self.with_effect(Effect::NotApplied)
    }

    /// Puts `context` before the message, and keeps everything else.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        self.edit(|d| {
            d.message = match d.message.as_str() {
                "" => context.to_string(),
                message => format!("{context}: {message}"),
            };
        })
    }

    /// Sets the operation.
    #[must_use]
    pub fn during(self, operation: Operation) -> Self {
        self.edit(|d| d.operation = Some(operation))
    }

    /// Sets the location.
    #[must_use]
    pub fn at(self, location: &Location) -> Self {
        self.edit(|d| d.location = Some(location.clone()))
    }

    /// Sets the HTTP status.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        self.edit(|d| d.status = Some(status))
    }

    /// Sets the provider's error code.
    #[must_use]
    pub fn with_code(self, code: impl Into<String>) -> Self {
        self.edit(|d| d.code = Some(code.into()))
    }

    /// Sets the provider's id for the request.
    #[must_use]
    pub fn with_request_id(self, id: impl Into<String>) -> Self {
        self.edit(|d| d.request_id = Some(id.into()))
    }

    /// Sets how long the store asked callers to wait.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        self.edit(|d| d.retry_after = Some(wait))
    }

    /// Sets the attempt count.
    #[must_use]
    pub fn with_attempts(self, attempts: u32) -> Self {
        self.edit(|d| d.attempts = attempts)
    }

    /// Says that `write` may have landed, which makes the effect unknown.
    #[must_use]
    pub fn with_pending_write(self, write: PendingWrite) -> Self {
        self.edit(|d| d.pending = Some(write))
            .with_effect(Effect::Unknown)
    }

    /// Sets the underlying error. Neither its `Display` nor its `Debug` may show a secret.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.edit(|d| d.source = Some(source.into().into()))
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(&mut self.0);
        self
    }
}

impl Details {
    fn advice(&self) -> &'static str {
        match self.effect {
            Effect::NotApplied => self.kind.advice(),
            Effect::Unknown => "find out whether it landed before you repeat it or clean up",
        }
    }

    /// The provider's evidence and the attempt count, each as a short phrase.
    fn notes(&self) -> Vec<String> {
        let notes = [
            self.status.map(|status| format!("HTTP {status}")),
            self.code.clone(),
            self.request_id.as_ref().map(|id| format!("request {id}")),
            self.retry_after.map(|wait| format!("retry after {wait:?}")),
            (self.attempts > 1).then(|| format!("{} attempts", self.attempts)),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let d = &*self.0;
        match (d.operation, &d.location) {
            (Some(operation), Some(at)) => write!(f, "{operation} {}: ", Printable(at))?,
            (Some(operation), None) => write!(f, "{operation}: ")?,
            (None, Some(at)) => write!(f, "{}: ", Printable(at))?,
            (None, None) => {}
        }
        f.write_str(&d.kind.as_str().replace('_', " "))?;
        if !d.message.is_empty() {
            write!(f, ": {}", Printable(&d.message))?;
        }
        let notes = d.notes();
        if !notes.is_empty() {
            write!(f, " ({})", Printable(notes.join(", ")))?;
        }
        match (d.effect, &d.pending) {
            (Effect::NotApplied, _) => Ok(()),
            (Effect::Unknown, None) => f.write_str("; it may have taken effect"),
            (Effect::Unknown, Some(write)) => write!(f, "; it may have landed, as {}", write.id),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hint: {}", self.advice())
    }
}

impl fmt::Debug for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("effect", &self.effect)
            .field("operation", &self.operation)
            .field("location", &self.location)
            .field("message", &self.message)
            .field("notes", &self.notes())
            .field("pending", &self.pending)
            .field("source", &self.source)
            .finish()
    }
}

impl StdError for Details {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// An error whose kind says it all, as in `found.ok_or(ErrorKind::NotFound)?`.
impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self::new(kind, "")
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind().into(), error)
    }
}

impl From<io::Error> for Error {
    /// Gives back a storage error that the `io::Error` wraps. Any other takes its kind from
    /// [`io::ErrorKind`], and the effect that [`Error::new`] assumes for that kind.
    fn from(error: io::Error) -> Self {
        Self::find_in(&error).unwrap_or_else(|| Self::new((&error).into(), "").with_source(error))
    }
}

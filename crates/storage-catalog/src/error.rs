//! Failures as the protocol's error replies.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use storage_iceberg::{EntryKind, pending_commit};
use storage_io::{Effect, ErrorKind, Printable, causes};

pub(crate) type Result<T = Response> = std::result::Result<T, ErrorReply>;

/// Clients take a 4xx as proof that nothing was applied, and delete their files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ErrorReply {
    message: String,
    #[serde(rename = "type")]
    exception: String,
    code: u16,
}

impl ErrorReply {
    pub(crate) fn new(code: u16, exception: &str, message: impl ToString) -> Self {
        Self {
            message: format!("{:.2000}", message.to_string()),
            exception: exception.to_owned(),
            code,
        }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(400, "BadRequestException", message)
    }

    pub(crate) fn forbidden(message: &str) -> Self {
        Self::new(403, "ForbiddenException", message)
    }

    /// The cause is only logged, as it may tell of the store and its credentials.
    pub(crate) fn unknown(message: &str, cause: impl ToString) -> Self {
        tracing::error!(cause = %Printable(cause.to_string()), "{message}");
        Self::new(500, "CommitStateUnknownException", message)
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.code < 500
    }

    /// The catalog has one kind of error for a missing table and a missing view.
    pub(crate) fn about(mut self, kind: EntryKind) -> Self {
        if kind == EntryKind::View && self.exception == "NoSuchTableException" {
            self.exception = "NoSuchViewException".to_owned();
        }
        self
    }
}

impl From<iceberg::Error> for ErrorReply {
    fn from(error: iceberg::Error) -> Self {
        use iceberg::ErrorKind::*;
        let of_store = storage_io::Error::find_in(&error);
        if pending_commit(&error).is_some()
            || of_store
                .as_ref()
                .is_some_and(|it| it.effect() == Effect::Unknown)
        {
            return Self::unknown("the change may have been applied; delete no file", error);
        }
        let (code, exception) = match (error.kind(), of_store.map(|it| it.kind())) {
            (CatalogCommitConflicts, _) => (409, "CommitFailedException"),
            (_, Some(ErrorKind::InvalidLocation | ErrorKind::TooLarge)) => {
                (400, "BadRequestException")
            }
            (_, Some(kind)) => {
                tracing::error!(cause = %Printable(&error), "the warehouse's store failed");
                let why = format!("the store failed ({}); see the server's log", kind.as_str());
                return Self::new(503, "ServiceUnavailableException", why);
            }
            (NamespaceNotFound, _) => (404, "NoSuchNamespaceException"),
            (TableNotFound, _) => (404, "NoSuchTableException"),
            (NamespaceAlreadyExists | TableAlreadyExists, _) => (409, "AlreadyExistsException"),
            (PreconditionFailed, _) => (409, "NamespaceNotEmptyException"),
            (FeatureUnsupported, _) => (406, "UnsupportedOperationException"),
            // The store has no part in it, so iceberg-rust has refused what was asked.
            _ => (400, "BadRequestException"),
        };
        Self::new(code, exception, in_words(&error))
    }
}

/// The first message in the chain. The layers above it only mark it.
fn in_words(error: &iceberg::Error) -> String {
    let layers = causes(error).filter_map(|cause| cause.downcast_ref::<iceberg::Error>());
    let message = layers
        .map(iceberg::Error::message)
        .find(|it| !it.is_empty());
    message.map_or_else(|| error.to_string(), str::to_owned)
}

impl IntoResponse for ErrorReply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (self.code == 401).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(json!({"error": self}))).into_response()
    }
}

pub(crate) async fn no_such_route() -> ErrorReply {
    let why = "there is no such route; `/v1/config` lists them";
    ErrorReply::new(404, "NotFoundException", why)
}

pub(crate) async fn wrong_method() -> ErrorReply {
    let why = "this route does not take that method";
    ErrorReply::new(405, "UnsupportedOperationException", why)
}

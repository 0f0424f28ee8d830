//! Iceberg's errors as the command's failures.

use std::error::Error as StdError;
use std::sync::Arc;

use iceberg::ErrorKind::*;
use storage_bundle::{Effect, Error, ErrorClass, ErrorKind, causes, classify};
use storage_iceberg::WriteError;

use crate::failure::Failure;

fn conflict(message: impl std::fmt::Display) -> Failure {
    Failure::new("conflict", ErrorClass::Precondition, message)
        .advising("nothing was committed; see `storage iceberg history`, and decide again")
}

pub(super) fn invalid_input(message: impl std::fmt::Display) -> Failure {
    Failure::new("invalid_input", ErrorClass::Configuration, message)
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Conflict(why) => conflict(why),
            WriteError::Failed(error) => Self::from(error).not_applied(),
            WriteError::Unknown { cause, .. } => Self::from(cause)
                .context("the commit's outcome is unknown")
                .with_unknown_effect(),
            other => Self::new("unknown", ErrorClass::Unknown, other).with_unknown_effect(),
        }
    }
}

impl From<iceberg::Error> for Failure {
    fn from(error: iceberg::Error) -> Self {
        let (message, cause) = (in_words(&error), Error::find_in(&error));
        let of = |kind: ErrorKind| Self::new(kind.as_str(), kind.class(), &message);
        let is_in_doubt = classify(&error).is_some_and(|it| it.effect() == Effect::Unknown);
        match (error.kind(), cause) {
            (_, Some(cause)) if is_in_doubt => Self::from(cause).with_unknown_effect(),
            (TableNotFound | NamespaceNotFound, _) => {
                of(ErrorKind::NotFound).advising("`storage iceberg ls WAREHOUSE` lists the tables")
            }
            (TableAlreadyExists | NamespaceAlreadyExists, _) => of(ErrorKind::AlreadyExists),
            (_, Some(cause)) => Self::from(cause).saying(message),
            (CatalogCommitConflicts, None) => conflict(message),
            (FeatureUnsupported, None) => of(ErrorKind::Unsupported),
            (PreconditionFailed, None) => of(ErrorKind::InvalidConfig),
            (DataInvalid, None) => invalid_input(message),
            _ => of(ErrorKind::Unknown),
        }
    }
}

/// An Iceberg error prints its kind and its layers, most of which say nothing. This gives their
/// messages, and the cause below the last of them.
fn in_words(error: &iceberg::Error) -> String {
    fn message<'a>(link: &'a (dyn StdError + 'static)) -> Option<&'a str> {
        let shared = || link.downcast_ref::<Arc<iceberg::Error>>().map(|it| &**it);
        link.downcast_ref()
            .or_else(shared)
            .map(iceberg::Error::message)
    }
    let (mut parts, mut below) = (Vec::new(), None);
    for link in causes(error) {
        match message(link) {
            Some(text) => {
                parts.push(text.to_owned());
                below = None;
            }
            None => below = below.or(Some(link)),
        }
    }
    parts.extend(below.map(ToString::to_string));
    parts.retain(|part| !part.is_empty());
    match parts.is_empty() {
        true => error.to_string(),
        false => parts.join(": "),
    }
}

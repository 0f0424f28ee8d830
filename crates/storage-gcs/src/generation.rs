//! Generations as versions, and conditions on them.

use storage_cloud::{Reply, Request};
use storage_core::{Condition, Error, ErrorKind, Result, Version};

/// Whether `text` is a generation as the service prints one. In a condition it would take `0`
/// for "no object", and `07` for `7`.
pub(crate) fn is_valid(text: &str) -> bool {
    text.starts_with(|c| matches!(c, '1'..='9')) && text.parse::<i64>().is_ok()
}

pub(crate) fn parse(text: Option<&str>) -> Option<Version> {
    text.map(str::trim)
        .filter(|text| is_valid(text))
        .map(Version::new)
}

pub(crate) fn of(reply: &Reply) -> Option<Version> {
    parse(reply.header("x-goog-generation"))
}

/// Makes `request` apply only under `condition`.
pub(crate) fn require(request: Request, condition: &Condition) -> Result<Request> {
    Ok(add_parameter(request, condition)?.condition(condition))
}

/// Like [`require`], but leaves the meaning of a refusal to the caller.
pub(crate) fn add_parameter(request: Request, condition: &Condition) -> Result<Request> {
    match condition {
        Condition::None => Ok(request),
        Condition::IfAbsent => Ok(request.query("ifGenerationMatch", "0")),
        Condition::IfVersion(version) if is_valid(version.as_str()) => {
            Ok(request.query("ifGenerationMatch", version.as_str()))
        }
        Condition::IfVersion(_) => Err(Error::new(
            ErrorKind::VersionMismatch,
            "the version is not a GCS generation, so no object has it",
        )),
    }
}

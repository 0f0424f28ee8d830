//! From a status and a provider's code to a kind and an effect.

use storage_core::{Condition, Effect, Error, ErrorKind};
use storage_http::kind_of_status;

/// How one service's refusals map to kinds.
///
/// The code decides if it is listed, whatever its case. Failing that the status does, by the
/// service's own [statuses](Self::with_statuses) and then by its meaning in HTTP. A 404 with a code
/// that is not listed is `Unknown`, as callers take `NotFound` for proof of absence.
#[derive(Debug, Clone, Copy)]
pub struct ErrorTable {
    pub(crate) request_id_header: &'static str,
    pub(super) code_header: Option<&'static str>,
    codes: &'static [(&'static str, ErrorKind)],
    statuses: &'static [(u16, ErrorKind)],
    upload_gone: &'static [&'static str],
}

impl ErrorTable {
    /// A table with the kind of each code, and the header that holds the id of a request.
    pub const fn new(
        codes: &'static [(&'static str, ErrorKind)],
        request_id_header: &'static str,
    ) -> Self {
        Self {
            request_id_header,
            code_header: None,
            codes,
            statuses: &[],
            upload_gone: &[],
        }
    }

    /// Names a header that holds the code, also when there is no body.
    #[must_use]
    pub const fn with_code_header(mut self, name: &'static str) -> Self {
        self.code_header = Some(name);
        self
    }

    /// Sets the statuses that have a meaning of their own on this service.
    #[must_use]
    pub const fn with_statuses(mut self, statuses: &'static [(u16, ErrorKind)]) -> Self {
        self.statuses = statuses;
        self
    }

    /// Sets the codes that say that an upload or its parts are gone. They are `NotFound` under
    /// any condition.
    #[must_use]
    pub const fn with_upload_gone(mut self, codes: &'static [&'static str]) -> Self {
        self.upload_gone = codes;
        self
    }

    pub(super) fn lists(&self, code: &str) -> bool {
        self.upload_gone.contains(&code) || self.kind_of(code).is_some()
    }

    fn kind_of(&self, code: &str) -> Option<ErrorKind> {
        let mut rows = self.codes.iter();
        Some(rows.find(|(known, _)| known.eq_ignore_ascii_case(code))?.1)
    }

    pub(super) fn classify(
        &self,
        status: Option<u16>,
        code: Option<&str>,
        message: &str,
        condition: &Condition,
    ) -> Error {
        let code = code.map(str::trim).filter(|code| !code.is_empty());
        let kind = match code {
            Some(code) if self.upload_gone.contains(&code) => ErrorKind::NotFound,
            _ => under(condition, self.kind(status, code)),
        };
        // A store that rejects a credential tends to quote it.
        let message = match is_about_credentials(kind) {
            true => "",
            false => message.lines().next().unwrap_or_default().trim(),
        };
        let mut error = Error::new(kind, format!("{message:.300}"));
        if let Some(code) = code {
            error = error.with_code(format!("{code:.100}"));
        }
        match status {
            Some(status) => {
                let effect = effect(status, kind).unwrap_or(error.effect());
                error.with_status(status).with_effect(effect)
            }
            None => error,
        }
    }

    fn kind(&self, status: Option<u16>, code: Option<&str>) -> ErrorKind {
        if let Some(kind) = code.and_then(|code| self.kind_of(code)) {
            return kind;
        }
        match status {
            Some(404) if code.is_some() => ErrorKind::Unknown,
            Some(status) => match self.statuses.iter().find(|(known, _)| *known == status) {
                Some((_, kind)) => *kind,
                None => kind_of_status(status),
            },
            None => ErrorKind::Unknown,
        }
    }
}

/// Stores report a failed condition in several ways; what was asked says which failure it is.
fn under(condition: &Condition, kind: ErrorKind) -> ErrorKind {
    use ErrorKind::{AlreadyExists, NotFound, NotModified, VersionMismatch};
    match (kind, condition) {
        (VersionMismatch | AlreadyExists | NotModified, _) => condition.refusal().unwrap_or(kind),
        (NotFound, Condition::IfVersion(_)) => VersionMismatch,
        _ => kind,
    }
}

/// `None` where the status says nothing, as for an error inside a 200.
fn effect(status: u16, kind: ErrorKind) -> Option<Effect> {
    use ErrorKind::{RateLimited, StorageFull, Timeout, Unsupported};
    match (status, kind) {
        (_, Timeout) => Some(Effect::Unknown),
        (300..500, _) | (_, RateLimited | StorageFull | Unsupported) => Some(Effect::NotApplied),
        (500.., _) => Some(Effect::Unknown),
        _ => None,
    }
}

pub(super) fn is_about_credentials(kind: ErrorKind) -> bool {
    use ErrorKind::{CredentialsExpired, CredentialsInvalid};
    matches!(kind, CredentialsExpired | CredentialsInvalid)
}

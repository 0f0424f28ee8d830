//! Storage failures as Iceberg's errors.

use storage_io::{ErrorClass, ErrorKind, Printable, classify};

/// Keeps `error` as the source. The result is never retryable: the handle has retried already,
/// and Iceberg would run a whole commit again.
pub(crate) fn to_iceberg(error: storage_io::Error) -> iceberg::Error {
    use ErrorKind::*;
    let kind = match error.kind() {
        Unsupported => iceberg::ErrorKind::FeatureUnsupported,
        InvalidLocation | InvalidConfig | UnknownScheme | Corrupt => {
            iceberg::ErrorKind::DataInvalid
        }
        _ if error.class() == ErrorClass::Precondition => iceberg::ErrorKind::PreconditionFailed,
        _ => iceberg::ErrorKind::Unexpected,
    };
    iceberg::Error::new(kind, "").with_source(error)
}

/// `error`, as that of a step which changed nothing.
pub(crate) fn not_applied(error: iceberg::Error) -> iceberg::Error {
    iceberg::Error::new(error.kind(), "").with_source(to_storage(error).not_applied())
}

/// The storage failure in `error`, or else one that has `error` as its source.
pub(crate) fn to_storage(error: iceberg::Error) -> storage_io::Error {
    storage_io::Error::find_in(&error).unwrap_or_else(|| {
        storage_io::Error::new(ErrorKind::Unknown, error.to_string()).with_source(error)
    })
}

/// Whether `error` is that of a file which is not there.
pub(crate) fn is_not_found(error: &iceberg::Error) -> bool {
    classify(error).is_some_and(|found| found.kind() == ErrorKind::NotFound)
}

/// Input that cannot be used.
pub(crate) fn invalid(why: impl AsRef<str>) -> iceberg::Error {
    let why = Printable(why.as_ref()).to_string();
    iceberg::Error::new(iceberg::ErrorKind::DataInvalid, why)
}

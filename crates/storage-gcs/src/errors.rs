//! What the error codes of the XML API and the reasons of the JSON API mean.
//! `tests/it/errors.csv` has a row for each.

use storage_cloud::ErrorTable;
use storage_core::{Effect, Error, ErrorKind};

use ErrorKind::*;

pub(crate) const REQUEST_ID: &str = "x-guploader-uploadid";

pub(crate) const ERRORS: ErrorTable = ErrorTable::new(CODES, REQUEST_ID)
    .with_statuses(&[(301, WrongRegion), (307, WrongRegion), (405, Unsupported)])
    .with_upload_gone(&["NoSuchUpload"]);

/// A reason that differs from a code only in case, or that says no more than its status, has no
/// row. Nor have `InvalidArgument`, `invalid` and `required`: only the message tells their many
/// causes apart.
const CODES: &[(&str, ErrorKind)] = &[
    ("NoSuchKey", NotFound),
    ("notFound", NotFound),
    // fake-gcs-server's.
    ("Not Found", NotFound),
    ("NoSuchUpload", NotFound),
    ("NoSuchBucket", BucketNotFound),
    ("InvalidRange", RangeNotSatisfiable),
    ("OperationAborted", Contended),
    ("conflict", Contended),
    ("RateLimitExceeded", RateLimited),
    ("SlowDown", RateLimited),
    ("InternalError", Unavailable),
    ("RequestTimeout", Timeout),
    ("IncompleteBody", Connection),
    ("ExpiredToken", CredentialsExpired),
    ("TokenRefreshRequired", CredentialsExpired),
    ("AuthenticationRequired", CredentialsInvalid),
    ("CredentialsNotSupported", CredentialsInvalid),
    ("InvalidAccessKeyId", CredentialsInvalid),
    ("InvalidAuthentication", CredentialsInvalid),
    ("InvalidSecurity", CredentialsInvalid),
    ("InvalidToken", CredentialsInvalid),
    ("SignatureDoesNotMatch", CredentialsInvalid),
    ("AuthenticationRequiredRequesterPays", CredentialsMissing),
    ("MissingSecurityHeader", CredentialsMissing),
    ("AccessDenied", PermissionDenied),
    ("AccountProblem", PermissionDenied),
    ("InvalidPayer", PermissionDenied),
    ("ObjectUnderActiveHold", PermissionDenied),
    ("orgPolicyConstraintFailed", PermissionDenied),
    ("RetentionPolicyNotMet", PermissionDenied),
    ("UserProjectAccountProblem", PermissionDenied),
    ("RequestTimeTooSkewed", ClockSkew),
    ("PermanentRedirect", WrongRegion),
    ("Redirect", WrongRegion),
    ("TemporaryRedirect", WrongRegion),
    ("EntityTooLarge", TooLarge),
    ("InlineDataTooLarge", TooLarge),
    ("MaxMessageLengthExceeded", TooLarge),
    ("MetadataTooLarge", TooLarge),
    ("InvalidBucketName", InvalidLocation),
    ("InvalidDotfulBucketName", InvalidLocation),
    ("InvalidObjectName", InvalidLocation),
    ("InvalidURI", InvalidLocation),
    ("KeyTooLong", InvalidLocation),
    ("CloudKmsBadKey", InvalidConfig),
    ("CloudKmsCannotChangeKeyName", InvalidConfig),
    ("CloudKmsDecryptionKeyNotFound", InvalidConfig),
    ("CloudKmsDisabledKey", InvalidConfig),
    ("CloudKmsEncryptionKeyNotFound", InvalidConfig),
    ("CloudKmsKeyLocationNotAllowed", InvalidConfig),
    ("CustomerEncryptionAlgorithmIsInvalid", InvalidConfig),
    ("CustomerEncryptionKeyFormatIsInvalid", InvalidConfig),
    ("CustomerEncryptionKeyIsIncorrect", InvalidConfig),
    ("CustomerEncryptionKeySha256IsInvalid", InvalidConfig),
    ("EntityTooSmall", InvalidConfig),
    ("IllegalEndpoint", InvalidConfig),
    ("MalformedHeaderValue", InvalidConfig),
    (
        "ResourceIsEncryptedWithCustomerEncryptionKey",
        InvalidConfig,
    ),
    (
        "ResourceNotEncryptedWithCustomerEncryptionKey",
        InvalidConfig,
    ),
    ("SecureConnectionRequired", InvalidConfig),
    ("sslRequired", InvalidConfig),
    ("UserProjectInvalid", InvalidConfig),
    ("UserProjectMissing", InvalidConfig),
    ("BadDigest", Corrupt),
    ("CrcMismatch", Corrupt),
    ("InvalidCrc", Corrupt),
    ("InvalidDigest", Corrupt),
    ("InvalidHash", Corrupt),
    ("InvalidPart", Corrupt),
    ("MethodNotAllowed", Unsupported),
    ("NotImplemented", Unsupported),
];

/// Settles the codes whose meaning depends on the status, and names the property to set.
pub(crate) fn refine(error: Error) -> Error {
    let code = error.code().unwrap_or_default().to_ascii_lowercase();
    match (error.status(), code.as_str()) {
        (Some(401), "invalidauthentication") => error.with_kind(CredentialsExpired),
        (Some(403), "insufficientquota") => error.with_kind(StorageFull),
        // Google throttles with 429. It documents this one as an outage, which proves nothing.
        (Some(503), "slowdown") => error.with_effect(Effect::Unknown),
        (_, "userprojectmissing") => error.context("set `gcs.user-project`"),
        (
            _,
            "customerencryptionkeyisincorrect"
            | "resourceisencryptedwithcustomerencryptionkey"
            | "resourcenotencryptedwithcustomerencryptionkey",
        ) => error.context("check `gcs.encryption-key` and `gcs.decryption-key`"),
        _ => error,
    }
}

pub(crate) fn invalid_config(why: impl Into<String>) -> Error {
    Error::new(InvalidConfig, why)
}

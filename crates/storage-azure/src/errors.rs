//! What Azure's error codes mean.

use std::time::{Duration, SystemTime};

use storage_cloud::{ErrorResponse, ErrorTable, wire};
use storage_core::Error;
use storage_core::ErrorKind::{self, *};

/// How far a shared-key request's date may be from Azure's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);

/// `ConditionNotMet` is left to its status: 304 on a read that need not be repeated, else 412.
const CODES: &[(&str, ErrorKind)] = &[
    ("BlobNotFound", NotFound),
    ("PathNotFound", NotFound),
    ("ContainerNotFound", BucketNotFound),
    ("ContainerBeingDeleted", BucketNotFound),
    ("FilesystemNotFound", BucketNotFound),
    // What a private container tells an anonymous caller, whatever the blob.
    ("ResourceNotFound", BucketNotFound),
    ("BlobAlreadyExists", AlreadyExists),
    ("PathAlreadyExists", AlreadyExists),
    ("InvalidRange", RangeNotSatisfiable),
    ("ServerBusy", RateLimited),
    ("InternalError", Unavailable),
    ("AccountBeingCreated", Unavailable),
    ("OperationTimedOut", Timeout),
    ("PendingCopyOperation", Contended),
    ("SystemInUse", Contended),
    ("DestinationPathIsBeingDeleted", Contended),
    ("NoAuthenticationInformation", CredentialsMissing),
    ("AuthenticationFailed", CredentialsInvalid),
    ("InvalidAuthenticationInfo", CredentialsInvalid),
    ("KeyBasedAuthenticationNotPermitted", CredentialsInvalid),
    ("AccountIsDisabled", PermissionDenied),
    ("AuthorizationFailure", PermissionDenied),
    ("AuthorizationPermissionMismatch", PermissionDenied),
    ("AuthorizationProtocolMismatch", PermissionDenied),
    ("AuthorizationResourceTypeMismatch", PermissionDenied),
    ("AuthorizationServiceMismatch", PermissionDenied),
    ("AuthorizationSourceIPMismatch", PermissionDenied),
    ("BlobImmutableDueToLegalHold", PermissionDenied),
    ("BlobImmutableDueToPolicy", PermissionDenied),
    ("ContainerDisabled", PermissionDenied),
    ("InsufficientAccountPermissions", PermissionDenied),
    ("PublicAccessNotPermitted", PermissionDenied),
    ("SnapshotsPresent", PermissionDenied),
    ("UnauthorizedBlobOverwrite", PermissionDenied),
    // These come with 412, but say nothing of the caller's condition.
    ("LeaseIdMissing", PermissionDenied),
    ("LeaseIdMismatchWithBlobOperation", PermissionDenied),
    ("LeaseLost", PermissionDenied),
    ("LeaseNotPresentWithBlobOperation", PermissionDenied),
    ("BlobArchived", Archived),
    ("BlobBeingRehydrated", Archived),
    ("BlobTierInadequateForContentLength", TooLarge),
    ("BlockCountExceedsLimit", TooLarge),
    ("BlockListTooLong", TooLarge),
    ("ContentLengthLargerThanTierLimit", TooLarge),
    ("MetadataTooLarge", TooLarge),
    ("RequestBodyTooLarge", TooLarge),
    ("InvalidResourceName", InvalidLocation),
    ("InvalidUri", InvalidLocation),
    ("OperationNotSupportedOnDirectory", InvalidLocation),
    ("PathConflict", InvalidLocation),
    ("PathIsTooDeep", InvalidLocation),
    ("RequestUrlFailedToParse", InvalidLocation),
    ("ResourceTypeMismatch", InvalidLocation),
    ("AccountRequiresHttps", InvalidConfig),
    ("BlobCustomerSpecifiedEncryptionMismatch", InvalidConfig),
    ("BlobDoesNotUseCustomerSpecifiedEncryption", InvalidConfig),
    ("BlobUsesCustomerSpecifiedEncryption", InvalidConfig),
    ("EmptyMetadataKey", InvalidConfig),
    ("InvalidHeaderValue", InvalidConfig),
    ("InvalidMetadata", InvalidConfig),
    ("InvalidTag", InvalidConfig),
    ("APINotImplemented", Unsupported),
    ("BlobOperationNotSupported", Unsupported),
    ("ConditionHeadersNotSupported", Unsupported),
    (
        "FeatureNotYetSupportedForHierarchicalNamespaceAccounts",
        Unsupported,
    ),
    ("FeatureNotSupported", Unsupported),
    ("FeatureVersionMismatch", Unsupported),
    ("InvalidBlobOrBlock", Unsupported),
    ("InvalidBlobType", Unsupported),
    ("InvalidSourceBlobType", Unsupported),
    ("UnsupportedHeader", Unsupported),
    ("UnsupportedHttpVerb", Unsupported),
    ("UnsupportedQueryParameter", Unsupported),
    ("Crc64Mismatch", Corrupt),
    ("InvalidMd5", Corrupt),
    ("Md5Mismatch", Corrupt),
];

pub(crate) const REQUEST_ID_HEADER: &str = "x-ms-request-id";
pub(crate) const CODE_HEADER: &str = "x-ms-error-code";

pub(crate) const ERRORS: ErrorTable = ErrorTable::new(CODES, REQUEST_ID_HEADER)
    .with_code_header(CODE_HEADER)
    .with_upload_gone(&["InvalidBlockList"]);

/// Azure has no code for a wrong clock, so only the reply's date tells it from a wrong key.
pub(crate) fn from_refusal(refusal: ErrorResponse) -> Error {
    let skew = refusal.header("date").and_then(wire::time).map(|theirs| {
        let ahead = SystemTime::now().duration_since(theirs);
        ahead.unwrap_or_else(|behind| behind.duration())
    });
    let error = refusal.error;
    let is_refused =
        error.kind() == CredentialsInvalid && error.code() == Some("AuthenticationFailed");
    match skew {
        Some(skew) if is_refused && skew > MAX_CLOCK_SKEW => error.with_kind(ClockSkew),
        _ => error,
    }
}

pub(crate) fn invalid_config(why: impl Into<String>) -> Error {
    Error::new(InvalidConfig, why)
}

/// The handle answers this by doing the same job in simpler steps, where it can.
pub(crate) fn unsupported(why: &str) -> Error {
    Error::new(Unsupported, why)
}

//! The three questions that an error answers.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Defines an enum whose variants print and serialize as names, so that the order of variants
/// is no part of any format. A name from a later release reads as `$fallback`.
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        $name:ident or $fallback:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// Every variant.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in snake case.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let name = String::deserialize(from)?;
                let known = Self::ALL.iter().find(|variant| variant.as_str() == name);
                Ok(known.copied().unwrap_or(Self::$fallback))
            }
        }
    };
}

named_enum! {
    /// The broad sort of a failure. This enum is closed: a `match` on it stays complete.
    ErrorClass or Unknown {
        /// The object does not exist.
        NotFound = "not_found",
        /// A condition of the call did not hold. The call changed nothing.
        Precondition = "precondition",
        /// The same call may succeed later.
        Transient = "transient",
        /// Someone must change a setting, a permission or the input.
        Configuration = "configuration",
        /// Data or a reply is damaged.
        Permanent = "permanent",
        /// The evidence does not say.
        Unknown = "unknown",
    }
}

named_enum! {
    /// Whether a failed call may have changed the store, over all of its attempts.
    Effect or Unknown {
        /// It changed nothing, and never will.
        NotApplied = "not_applied",
        /// It may have landed, or may still land.
        Unknown = "unknown",
    }
}

named_enum! {
    /// What was being done.
    #[non_exhaustive]
    Operation or Other {
        /// Reading bytes.
        Read = "read",
        /// Writing an object, in one request or in parts.
        Write = "write",
        /// Reading metadata.
        Stat = "stat",
        /// Listing a prefix.
        List = "list",
        /// Deleting one object or many.
        Delete = "delete",
        /// Copying an object.
        Copy = "copy",
        /// Renaming an object.
        Rename = "rename",
        /// Making a presigned URL.
        Presign = "presign",
        /// Learning whether an earlier write landed.
        Settle = "settle",
        /// An operation that this release has no name for.
        Other = "other",
    }
}

named_enum! {
    /// What went wrong, as finely as callers act on it.
    #[non_exhaustive]
    ErrorKind or Unknown {
        /// There is no such object.
        NotFound = "not_found",
        /// A create-only write found an object there.
        AlreadyExists = "already_exists",
        /// The object does not have the expected version, or is gone.
        VersionMismatch = "version_mismatch",
        /// The object still has the version that the caller holds.
        NotModified = "not_modified",
        /// The range starts at or past the end.
        RangeNotSatisfiable = "range_not_satisfiable",
        /// The store is throttling, or this process is out of file descriptors.
        RateLimited = "rate_limited",
        /// The store failed or is down.
        Unavailable = "unavailable",
        /// Nothing moved for too long.
        Timeout = "timeout",
        /// A connection was refused or cut.
        Connection = "connection",
        /// Another operation on the same object got in the way.
        Contended = "contended",
        /// There is no such bucket or container.
        BucketNotFound = "bucket_not_found",
        /// No credentials were given or found.
        CredentialsMissing = "credentials_missing",
        /// The credentials have run out, and could not be renewed.
        CredentialsExpired = "credentials_expired",
        /// The store does not accept the credentials.
        CredentialsInvalid = "credentials_invalid",
        /// The caller is known, and may not do this.
        PermissionDenied = "permission_denied",
        /// This machine's clock is too far from the store's.
        ClockSkew = "clock_skew",
        /// The bucket is in a region that could not be followed.
        WrongRegion = "wrong_region",
        /// The object is in cold storage.
        Archived = "archived",
        /// A disk or quota is full.
        StorageFull = "storage_full",
        /// The input is past a limit of size.
        TooLarge = "too_large",
        /// The location is malformed, or the backend cannot hold its key.
        InvalidLocation = "invalid_location",
        /// A property or option has a bad value.
        InvalidConfig = "invalid_config",
        /// No backend is registered for the scheme.
        UnknownScheme = "unknown_scheme",
        /// The backend cannot do this.
        Unsupported = "unsupported",
        /// A checksum failed, or a reply or stored data is malformed.
        Corrupt = "corrupt",
        /// A refusal that may be the echo of this very write.
        Unsettled = "unsettled",
        /// There is no evidence for any other kind.
        Unknown = "unknown",
    }
}

impl ErrorKind {
    /// The class that this kind belongs to.
    pub fn class(self) -> ErrorClass {
        use ErrorKind::*;
        match self {
            NotFound => ErrorClass::NotFound,
            AlreadyExists | VersionMismatch | NotModified | RangeNotSatisfiable => {
                ErrorClass::Precondition
            }
            RateLimited | Unavailable | Timeout | Connection | Contended => ErrorClass::Transient,
            BucketNotFound | CredentialsMissing | CredentialsExpired | CredentialsInvalid
            | PermissionDenied | ClockSkew | WrongRegion | Archived | StorageFull | TooLarge
            | InvalidLocation | InvalidConfig | UnknownScheme | Unsupported => {
                ErrorClass::Configuration
            }
            Corrupt => ErrorClass::Permanent,
            Unsettled | Unknown => ErrorClass::Unknown,
        }
    }

    /// The effect to assume of a mutating attempt whose backend says no more than the kind.
    pub(super) fn assumed_effect(self) -> Effect {
        use ErrorKind::*;
        match self {
            Unavailable | Timeout | Connection | Corrupt | Unsettled | Unknown => Effect::Unknown,
            _ => Effect::NotApplied,
        }
    }

    /// What a person should do next.
    pub(super) fn advice(self) -> &'static str {
        use ErrorKind::*;
        match self {
            NotFound => "check the location; keys are literal and case-sensitive",
            AlreadyExists => "read the object that is there, or choose another key",
            VersionMismatch => "read the object again, and decide on its current version",
            NotModified => "keep using the copy that you have",
            RangeNotSatisfiable => "ask for a range that starts inside the object",
            RateLimited => "slow down, and try again later",
            Unavailable | Contended => "try again later",
            Timeout => "check the network, or raise `io.stall-timeout`",
            Connection => "check the endpoint, the proxy and the network",
            BucketNotFound => "check the bucket's name and the endpoint",
            CredentialsMissing => "give credentials as properties, or allow anonymous access",
            CredentialsExpired => "get new credentials, or give a source that renews them",
            CredentialsInvalid => "check the key or token, and that it is for this store",
            PermissionDenied => "ask for access to this location",
            ClockSkew => "set this machine's clock",
            WrongRegion => "set the bucket's region or endpoint",
            Archived => "restore the object from cold storage first",
            StorageFull => "free some space, or raise the quota",
            TooLarge => "stay within the limit",
            InvalidLocation => "correct the location",
            InvalidConfig => "correct the setting",
            UnknownScheme => "correct the scheme, or link its backend",
            Unsupported => "do without this, or use a store that has it",
            Corrupt => "check the stored data, and any proxy on the way to it",
            Unsettled => "find out whose write is there",
            Unknown => "look at the status, the code and the cause",
        }
    }
}

impl From<&io::Error> for ErrorKind {
    /// Also knows a lack of file descriptors, which has no [`io::ErrorKind`].
    fn from(error: &io::Error) -> Self {
        // The same on every Unix.
        const ENFILE: i32 = 23;
        const EMFILE: i32 = 24;
        match error.raw_os_error() {
            Some(ENFILE | EMFILE) if cfg!(unix) => Self::RateLimited,
            _ => error.kind().into(),
        }
    }
}

impl From<io::ErrorKind> for ErrorKind {
    fn from(kind: io::ErrorKind) -> Self {
        use io::ErrorKind as Io;
        match kind {
            Io::NotFound => Self::NotFound,
            Io::AlreadyExists => Self::AlreadyExists,
            Io::PermissionDenied | Io::ReadOnlyFilesystem => Self::PermissionDenied,
            Io::StorageFull | Io::QuotaExceeded => Self::StorageFull,
            Io::FileTooLarge => Self::TooLarge,
            Io::InvalidFilename => Self::InvalidLocation,
            Io::TimedOut => Self::Timeout,
            Io::ResourceBusy => Self::Contended,
            Io::Unsupported => Self::Unsupported,
            Io::ConnectionRefused
            | Io::ConnectionReset
            | Io::ConnectionAborted
            | Io::NotConnected
            | Io::BrokenPipe
            | Io::HostUnreachable
            | Io::NetworkUnreachable
            | Io::NetworkDown => Self::Connection,
            _ => Self::Unknown,
        }
    }
}

impl From<ErrorKind> for io::ErrorKind {
    fn from(kind: ErrorKind) -> Self {
        use ErrorKind::*;
        match kind {
            NotFound => Self::NotFound,
            AlreadyExists => Self::AlreadyExists,
            PermissionDenied | CredentialsMissing | CredentialsExpired | CredentialsInvalid => {
                Self::PermissionDenied
            }
            Timeout => Self::TimedOut,
            StorageFull => Self::StorageFull,
            TooLarge => Self::FileTooLarge,
            InvalidLocation | InvalidConfig | RangeNotSatisfiable => Self::InvalidInput,
            Unsupported => Self::Unsupported,
            Corrupt => Self::InvalidData,
            _ => Self::Other,
        }
    }
}

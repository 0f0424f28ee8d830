//! How the commit loop fails.

use storage_io::Error;

use crate::OutOfRetries;

/// Why an [`Operation`](crate::Operation) was not acknowledged. Only after
/// [`Unknown`](Self::Unknown) can it have landed. In every other case it has been cleaned up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperationError<P, E> {
    /// The operation's own error from loading or preparing, such as a conflict.
    #[error(transparent)]
    Aborted(E),
    /// Publishing was refused for good.
    #[error(transparent)]
    Failed(Error),
    /// It kept losing the race.
    #[error(transparent)]
    OutOfRetries(OutOfRetries),
    /// It may have landed, or may still land.
    #[error("the commit may have landed")]
    Unknown {
        /// The one attempt that is in doubt, to look for later.
        prepared: P,
        /// The failure that left it in doubt. Its kind is never that of a failed condition.
        #[source]
        cause: Error,
    },
}

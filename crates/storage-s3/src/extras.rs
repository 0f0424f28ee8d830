//! What a request can do without, and some look-alikes refuse.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use storage_core::{Error, ErrorKind, Result};

#[derive(Debug, Default)]
pub(crate) struct Extras {
    /// CRC-32C on writes, in place of MD5.
    pub(crate) crc32c: Extra,
    /// Asking a read for the stored checksum.
    pub(crate) checksum_mode: Extra,
    /// Telling a copy to leave the source's tags behind. R2 has none, and refuses the very header.
    pub(crate) tagging_directive: Extra,
    /// A condition on the start of an upload, besides the one on its completion.
    pub(crate) early_condition: Extra,
    pub(crate) list_version_2: Extra,
}

#[derive(Debug, Default)]
pub(crate) struct Extra {
    is_lacking: AtomicBool,
}

impl Extra {
    /// Calls `send(true)`, and `send(false)` if the store may have refused the extra. Once that has
    /// helped, the extra is left out for good.
    pub(crate) async fn try_with<T, F>(&self, send: impl Fn(bool) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut has_extra = !self.is_lacking.load(Relaxed);
        loop {
            match send(has_extra).await {
                Err(error) if has_extra && may_be_about_an_extra(&error) => has_extra = false,
                Ok(done) if !has_extra => {
                    self.is_lacking.store(true, Relaxed);
                    return Ok(done);
                }
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn may_be_about_an_extra(error: &Error) -> bool {
    matches!(error.status(), Some(400 | 501))
        && matches!(error.kind(), ErrorKind::Unknown | ErrorKind::Unsupported)
}

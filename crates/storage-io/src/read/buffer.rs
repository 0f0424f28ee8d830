//! The one buffer that a whole read gives.

use std::ops::Range;

use bytes::BytesMut;
use storage_core::{Error, ErrorKind, Result};

/// The size is a server's word, so it is tried in a way that fails instead of aborting.
pub(super) fn allocate(range: &Range<u64>) -> Result<BytesMut> {
    const ALWAYS_FITS: usize = 64 << 20;
    let len = range.end - range.start;
    let fits = |&len: &usize| len <= ALWAYS_FITS || Vec::<u8>::new().try_reserve_exact(len).is_ok();
    match usize::try_from(len).ok().filter(fits) {
        Some(len) => Ok(BytesMut::with_capacity(len)),
        None => {
            let why = format!("{len} bytes do not fit in memory; read them as a stream");
            Err(Error::new(ErrorKind::TooLarge, why))
        }
    }
}

/// Most of the cost is the new pages, and Linux makes them a third faster if it is asked for many.
pub(super) fn append(buffer: &mut BytesMut, bytes: &[u8]) {
    #[cfg(target_os = "linux")]
    if bytes.len() >= 16 << 10
        && let Some(room) = buffer.spare_capacity_mut().get_mut(..bytes.len())
        && let skipped = room.as_ptr().align_offset(rustix::param::page_size())
        && let Some(pages) = room.get_mut(skipped..)
    {
        use rustix::mm::{Advice, madvise};
        #[allow(unsafe_code)]
        // SAFETY: the pages are mapped, and this advice changes none of their bytes.
        unsafe {
            madvise(
                pages.as_mut_ptr().cast(),
                pages.len(),
                Advice::LinuxPopulateWrite,
            )
            .ok();
        }
    }
    buffer.extend_from_slice(bytes);
}

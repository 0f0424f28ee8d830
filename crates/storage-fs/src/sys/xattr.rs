//! The one extended attribute that we keep on a file, and the one in which Linux keeps its ACL.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{self, XattrFlags};
use rustix::io::Errno;

const NAME: &str = "user.storage";
const ACL: &str = "system.posix_acl_access";

#[cfg(target_vendor = "apple")]
const NOT_SET: Errno = Errno::NOATTR;
#[cfg(not(target_vendor = "apple"))]
const NOT_SET: Errno = Errno::NODATA;

/// Reads the value into `buffer`, and gives its length: 0 if there is none.
pub(crate) fn get(file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    length(fs::fgetxattr(file, NAME, buffer))
}

pub(crate) fn set(file: &File, value: &[u8]) -> io::Result<()> {
    fs::fsetxattr(file, NAME, value, XattrFlags::empty()).map_err(explain)
}

pub(crate) fn acl(path: &Path) -> Option<Vec<u8>> {
    const LARGEST_VALUE: usize = 64 << 10;
    let mut acl = Vec::with_capacity(LARGEST_VALUE);
    fs::getxattr(path, ACL, rustix::buffer::spare_capacity(&mut acl)).ok()?;
    acl.shrink_to_fit();
    Some(acl)
}

/// With `None`, removes the ACL that the file may have got from its directory.
pub(crate) fn set_acl(file: &File, acl: Option<&[u8]>) -> io::Result<()> {
    match acl {
        Some(acl) => Ok(fs::fsetxattr(file, ACL, acl, XattrFlags::empty())?),
        None => length(fs::fremovexattr(file, ACL).map(|()| 0)).map(drop),
    }
}

fn explain(errno: Errno) -> io::Error {
    match errno {
        _ if is_lacking(errno) => io::Error::new(io::ErrorKind::Unsupported, errno),
        Errno::TOOBIG | Errno::RANGE => io::Error::new(io::ErrorKind::FileTooLarge, errno),
        _ => errno.into(),
    }
}

fn length(result: rustix::io::Result<usize>) -> io::Result<usize> {
    match result {
        // A value that is too long for the buffer is not ours.
        Err(NOT_SET | Errno::RANGE) => Ok(0),
        Err(errno) if is_lacking(errno) => Ok(0),
        other => Ok(other?),
    }
}

fn is_lacking(errno: Errno) -> bool {
    [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS].contains(&errno)
}

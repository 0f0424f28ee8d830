//! Systems whose extended attributes we do not use.

use std::fs::File;
use std::io;
use std::path::Path;

pub(crate) fn get(_: &File, _: &mut [u8]) -> io::Result<usize> {
    Ok(0)
}

pub(crate) fn set(_: &File, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn acl(_: &Path) -> Option<Vec<u8>> {
    None
}

pub(crate) fn set_acl(_: &File, _: Option<&[u8]>) -> io::Result<()> {
    Ok(())
}

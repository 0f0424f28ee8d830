//! Reads and stat. An open file stays one version, since writers replace and never edit.

use std::fs::File;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, stream};
use snafu::ResultExt;
use storage_core::{Error, ErrorKind, Metadata, ReadReply, ReadRequest, Result, Version};

use crate::backend::blocking;
use crate::errors::{cannot, invalid_key, none_if_absent, not_found};
use crate::key_path::KeyPath;
use crate::sys::{self, Kind};
use crate::{attributes, descriptors, version};

/// Large enough to hide the hop to a blocking thread, and small enough to stay in a core's cache.
const CHUNK: u64 = 2 << 20;

pub(crate) fn open(key_path: &KeyPath) -> Result<(File, Metadata)> {
    let file = none_if_absent(sys::open(key_path.path())).context(cannot("open the file"))?;
    let file = file.ok_or_else(not_found)?;
    let stat = sys::stat_file(&file).context(cannot("look at the file"))?;
    match stat.kind {
        Kind::File => {}
        Kind::Special => return Err(invalid_key("this is a pipe, socket or device, not a file")),
        _ => return Err(not_found()),
    }
    let metadata = version::metadata(&stat).with_attributes(attributes::load(&file)?);
    Ok((file, metadata))
}

pub(crate) fn stat(key_path: &KeyPath) -> Result<Metadata> {
    match open(key_path) {
        // A file that may not be read still has a size and a version, as in a listing.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            match sys::stat(key_path.path()) {
                Ok(stat) if stat.kind == Kind::File => Ok(version::metadata(&stat)),
                Ok(_) => Err(not_found()),
                Err(_) => Err(error),
            }
        }
        other => other.map(|(_, metadata)| metadata),
    }
}

/// Opens the file and reads its first chunk, so that a small read is one hop.
pub(crate) fn start(key_path: &KeyPath, request: &ReadRequest) -> Result<ReadReply> {
    let (file, metadata) = open(key_path)?;
    let range = request.resolve(&metadata)?;
    let mut rest = Remainder {
        key_path: key_path.clone(),
        file: None,
        range: range.clone(),
        version: metadata.version.clone(),
    };
    let first = rest.take(&file, if request.buffered { u64::MAX } else { CHUNK })?;
    if rest.range.is_empty() {
        return Ok(ReadReply::from_bytes(metadata, range.start, first));
    }
    rest.file = Some(file).filter(descriptors::may_keep_for_read);
    let later = stream::try_unfold(rest, |mut rest| async move {
        if rest.range.is_empty() {
            return Ok(None);
        }
        blocking(move || Ok(Some((rest.take_checked(CHUNK)?, rest)))).await
    });
    let body = stream::iter([Ok(first)]).chain(later).boxed();
    Ok(ReadReply::new(metadata, range, body))
}

pub(crate) fn is_unchanged(file: &File, version: Option<&Version>) -> Result<bool> {
    let stat = sys::stat_file(file).context(cannot("look at the file"))?;
    Ok(version == Some(&version::of(&stat)))
}

/// What is left of a read.
struct Remainder {
    key_path: KeyPath,
    /// `None` while file descriptors are short.
    file: Option<File>,
    range: Range<u64>,
    version: Option<Version>,
}

impl Remainder {
    fn take(&mut self, file: &File, most: u64) -> Result<Bytes> {
        let wanted = most.min(self.range.end - self.range.start);
        let len = usize::try_from(wanted).unwrap_or(usize::MAX);
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(len).map_err(|_| {
            let why = format!("{wanted} bytes do not fit in memory; read them as a stream");
            Error::new(ErrorKind::TooLarge, why)
        })?;
        while buffer.len() < len {
            let offset = self.range.start + buffer.len() as u64;
            if sys::read_at(file, &mut buffer, offset).context(cannot("read the file"))? == 0 {
                return Err(edited());
            }
        }
        buffer.truncate(len);
        self.range.start += wanted;
        Ok(buffer.into())
    }

    /// A stream can last long enough for another program to edit the file in place.
    fn take_checked(&mut self, most: u64) -> Result<Bytes> {
        let file = match self.file.take() {
            Some(file) => file,
            None => none_if_absent(sys::open(self.key_path.path()))
                .context(cannot("open the file"))?
                .ok_or_else(edited)?,
        };
        let chunk = self.take(&file, most);
        if !is_unchanged(&file, self.version.as_ref())? {
            return Err(edited());
        }
        self.file = Some(file).filter(descriptors::may_keep_for_read);
        chunk
    }
}

fn edited() -> Error {
    let why = "the file changed while it was being read";
    Error::new(ErrorKind::VersionMismatch, why)
}

//! Attributes, stored in one extended attribute of the file.
//!
//! Format 1 is the line `1`, then a line `NAME=VALUE` for each attribute. The names of user
//! metadata start with `+`. It is terse so that a lone mark fits inside an ext4 inode.

use std::fs::File;
use std::io;
use std::path::Path;

use snafu::ResultExt;
use storage_core::{Attributes, Error, ErrorKind, Mark, Result};

use crate::access;
use crate::errors::{cannot, failed, unless_transient};
use crate::sys::{self, xattr};

/// What ext4 fits in its one block, with room left for a security label.
const MAX_STORED: usize = 3800;

/// Attributes in their stored form.
#[derive(Debug)]
pub(crate) struct Encoded {
    text: String,
    /// Whether the user asked for any. A mark alone only helps to settle, and may be left out.
    is_required: bool,
}

impl Encoded {
    /// `None` if there is nothing to store.
    pub(crate) fn new(attributes: &Attributes) -> Result<Option<Self>> {
        if attributes.is_empty() {
            return Ok(None);
        }
        let mut unmarked = attributes.clone();
        Mark::take(&mut unmarked);
        Ok(Some(Self {
            text: encode(attributes.clone())?,
            is_required: !unmarked.is_empty(),
        }))
    }

    pub(crate) fn store(&self, file: &File) -> Result<()> {
        match xattr::set(file, self.text.as_bytes()) {
            Err(error) if self.is_required && error.kind() == io::ErrorKind::Unsupported => {
                let action = "store attributes: this file system has no extended attributes";
                Err(failed(action, error))
            }
            other if self.is_required => Ok(other.context(cannot("store the attributes"))?),
            _ => Ok(()),
        }
    }
}

/// A value that is damaged, or of a later format, reads as no attributes: the bytes are still good.
pub(crate) fn load(file: &File) -> Result<Attributes> {
    let mut buffer = [0; MAX_STORED];
    let len = xattr::get(file, &mut buffer).context(cannot("read the attributes"))?;
    Ok(decode(&buffer[..len]).unwrap_or_default())
}

/// Removes the mark of a file that is about to move, since a mark speaks of a race for the key
/// that it was written to. Like storing one, this is best effort.
pub(crate) fn unmark(path: &Path) -> Result<()> {
    if let Some(file) = unless_transient(sys::open(path).context(cannot("open the file")))?
        && let Ok(mut attributes) = load(&file)
        && Mark::take(&mut attributes).is_some()
        && let Ok(text) = encode(attributes)
    {
        let store = || drop(xattr::set(&file, text.as_bytes()));
        access::while_writable(&file, store).context(cannot("keep the file's permissions"))?;
    }
    Ok(())
}

fn standard(attributes: &mut Attributes) -> [(&'static str, &mut Option<String>); 5] {
    [
        ("content-type", &mut attributes.content_type),
        ("content-encoding", &mut attributes.content_encoding),
        ("content-disposition", &mut attributes.content_disposition),
        ("content-language", &mut attributes.content_language),
        ("cache-control", &mut attributes.cache_control),
    ]
}

fn encode(mut attributes: Attributes) -> Result<String> {
    let user = std::mem::take(&mut attributes.user).into_iter();
    let standard = standard(&mut attributes).into_iter();
    let pairs = standard
        .filter_map(|(name, value)| Some((name.to_owned(), value.take()?)))
        .chain(user.map(|(name, value)| (format!("+{name}"), value)));
    let mut text = "1".to_owned();
    for (name, value) in pairs {
        if name.contains(['=', '\n']) || value.contains('\n') {
            let why = "an attribute holds a line break, or its name holds `=`";
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        text.extend(["\n", &name, "=", &value]);
    }
    if text.len() > MAX_STORED {
        let why = format!("a file's attributes take at most {MAX_STORED} bytes");
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    Ok(text)
}

fn decode(stored: &[u8]) -> Option<Attributes> {
    let lines = str::from_utf8(stored).ok()?.strip_prefix("1\n")?;
    let mut attributes = Attributes::default();
    for line in lines.split('\n') {
        let (name, value) = line.split_once('=')?;
        if let Some(name) = name.strip_prefix('+') {
            attributes.user.insert(name.to_owned(), value.to_owned());
        } else if let Some((_, slot)) = standard(&mut attributes).iter_mut().find(|s| s.0 == name) {
            **slot = Some(value.to_owned());
        }
    }
    Some(attributes)
}

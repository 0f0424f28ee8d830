//! How far a store can be trusted to start a listing after a key.

/// A key that sorts after any real one.
pub(crate) const PAST_ALL_KEYS: &str = "\u{10ffff}";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartAfter {
    ByteOrder,
    /// It compares paths name by name, so that `a/1` comes before `a` ends, and before `a-1`.
    FolderOrder,
    /// It skips to the key in an order of its own, as rclone does by time, or refuses to.
    Unreliable,
}

impl StartAfter {
    /// What a reply's `Server` header shows. `None` is a store that claims to be AWS elsewhere.
    pub(crate) fn of_server(name: Option<&str>) -> Option<Self> {
        match name {
            Some("AmazonS3") => None,
            Some(name) if name.starts_with("SeaweedFS") => Some(Self::FolderOrder),
            _ => Some(Self::ByteOrder),
        }
    }

    /// Where to start, so that no key after `key` is lost. The handle drops any before it.
    pub(crate) fn bound<'a>(self, prefix: &str, key: &'a str) -> Option<&'a str> {
        match self {
            Self::ByteOrder => Some(key),
            Self::Unreliable => None,
            Self::FolderOrder => {
                // Any name that ends here, or before a character below `/`, may be a folder.
                let name = key.strip_prefix(prefix)?;
                let head = &key[..prefix.len() + name.find(|c| c < '/').unwrap_or(name.len())];
                let shorter = head.strip_suffix(|c| c != '/').unwrap_or(head);
                Some(shorter).filter(|shorter| shorter.len() > prefix.len())
            }
        }
    }
}

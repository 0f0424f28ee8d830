//! The place of a namespace or a table in the catalog's URLs.

use iceberg::{NamespaceIdent, Result, TableIdent};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use storage_io::Properties;

use crate::error::invalid;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const RESERVED_BUT_ESCAPES: &AsciiSet = &RESERVED.remove(b'%');

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// How one catalog spells its paths, which are relative to its `uri`.
pub(super) struct Paths {
    /// `v1/`, and the server's prefix.
    pub(super) root: String,
    /// Escaped as the server gave it, since some look for that very spelling.
    separator: String,
}

impl Paths {
    pub(super) fn new(properties: &Properties) -> Self {
        let one_segment = |text| utf8_percent_encode(text, RESERVED_BUT_ESCAPES).to_string();
        // A prefix is part of a URL already, and may have several segments. An ARN is always one.
        let root = match properties.get("prefix").map(|it| it.trim_matches('/')) {
            Some(arn) if arn.starts_with("arn:") => format!("v1/{}/", one_segment(arn)),
            None | Some("") => "v1/".to_owned(),
            Some(prefix) => format!("v1/{prefix}/"),
        };
        let separator = one_segment(properties.get("namespace-separator").unwrap_or("%1F"));
        Self { root, separator }
    }

    /// A namespace as one segment of a path, or as the value of a parameter.
    pub(super) fn levels(&self, namespace: &NamespaceIdent) -> Result<String> {
        let separator = percent_decode_str(&self.separator).decode_utf8_lossy();
        if let Some(level) = namespace.iter().find(|level| level.contains(&*separator)) {
            return Err(invalid(format!(
                "the name `{level:.120}` holds the catalog's `namespace-separator`"
            )));
        }
        let levels: Result<Vec<_>> = namespace.iter().map(|level| segment(level)).collect();
        Ok(levels?.join(&self.separator))
    }

    pub(super) fn namespace(&self, namespace: &NamespaceIdent) -> Result<String> {
        let levels = self.levels(namespace)?;
        Ok(format!("{}namespaces/{levels}", self.root))
    }

    pub(super) fn table(&self, table: &TableIdent) -> Result<String> {
        let namespace = self.namespace(&table.namespace)?;
        Ok(format!("{namespace}/tables/{}", segment(&table.name)?))
    }
}

/// Some servers and proxies decode a path before they route it, so that even an escaped `a#b`
/// would drop `a`.
pub(super) fn segment(name: &str) -> Result<String> {
    let has_meaning = |c: char| c.is_control() || "/\\?#%".contains(c);
    if name.contains(has_meaning) || name.ends_with(' ') || matches!(name, "" | "." | "..") {
        return Err(invalid(format!(
            "the name `{name:.120}` would not reach a REST catalog as it is written"
        )));
    }
    Ok(escaped(name))
}

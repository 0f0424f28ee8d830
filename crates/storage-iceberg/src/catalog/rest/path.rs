//! The place of a namespace or a table in the catalog's URLs.

use iceberg::{NamespaceIdent, Result, TableIdent};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::invalid;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A namespace as one segment of a path, or as the value of a parameter.
pub(super) fn levels(namespace: &NamespaceIdent) -> Result<String> {
    let levels: Result<Vec<_>> = namespace.iter().map(|level| segment(level)).collect();
    Ok(levels?.join("%1F"))
}

pub(super) fn namespace_path(namespace: &NamespaceIdent) -> Result<String> {
    Ok(format!("namespaces/{}", levels(namespace)?))
}

pub(super) fn table_path(table: &TableIdent) -> Result<String> {
    let namespace = namespace_path(&table.namespace)?;
    Ok(format!("{namespace}/tables/{}", segment(&table.name)?))
}

/// Some servers and proxies decode a path before they route it, so that even an escaped `a#b`
/// would drop `a`.
fn segment(name: &str) -> Result<String> {
    let has_meaning = |c: char| c.is_control() || "/\\?#%".contains(c);
    if name.contains(has_meaning) || name.ends_with(' ') || matches!(name, "" | "." | "..") {
        return Err(invalid(format!(
            "the name `{name:.120}` would not reach a REST catalog as it is written"
        )));
    }
    Ok(escaped(name))
}

//! Reading a table's properties, in any letter case and with spaces around them.

use iceberg::Result;
use iceberg::spec::TableMetadata;
use storage_commit::Retries;
use storage_io::{Key, Properties};

use crate::error::{invalid, to_iceberg};

fn only(table: &TableMetadata, wanted: impl Fn(&str) -> bool) -> Properties {
    let all = table.properties().iter();
    all.filter(|(name, _)| wanted(name)).collect()
}

pub(crate) fn flag(table: &TableMetadata, name: &'static str, default: bool) -> Result<bool> {
    let value = only(table, |set| set == name).flag(&Key::flag(name));
    Ok(value.map_err(to_iceberg)?.unwrap_or(default))
}

pub(crate) fn number(table: &TableMetadata, name: &'static str, default: u64) -> Result<u64> {
    let value = only(table, |set| set == name).number(&Key::number(name));
    Ok(value.map_err(to_iceberg)?.unwrap_or(default))
}

/// The one of `choices` that the property names. The first is the default.
pub(crate) fn choice<T: Copy>(
    table: &TableMetadata,
    name: &str,
    choices: [(&str, T); 2],
) -> Result<T> {
    let [(first, _), (second, _)] = choices;
    let value = table.properties().get(name).map_or(first, |set| set.trim());
    let found = choices.iter().find(|c| c.0.eq_ignore_ascii_case(value));
    found.map(|choice| choice.1).ok_or_else(|| {
        invalid(format!(
            "the table's `{name}` must be `{first}` or `{second}`, not `{value:.80}`"
        ))
    })
}

/// Unless the table sets `commit.retry.num-retries`, only the time limits them.
pub(crate) fn retries(table: &TableMetadata) -> Result<Retries> {
    let prefixes = ["commit.retry.", "commit.status-check."];
    let own = only(table, |name| prefixes.iter().any(|p| name.starts_with(p)));
    Retries::from_properties(&own).map_err(to_iceberg)
}

/// The size at which a manifest is full.
pub(super) fn manifest_size(table: &TableMetadata) -> Result<u64> {
    number(table, "commit.manifest.target-size-bytes", 8 << 20)
}

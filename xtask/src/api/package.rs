//! What a crate promises beside its items: features, the releases of the crates whose types it
//! shows, and the golden files of the formats that it stores.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;

use super::difference::Line;
use super::items::ends_a_path;
use crate::workspace::{Package, files_under};

pub(super) fn lines(package: &Package, items: &[Line]) -> Result<Vec<Line>> {
    let all = [features(package), exposed(package, items), golden(package)?];
    Ok(all.concat().into_iter().map(Line::new).collect())
}

fn features(package: &Package) -> Vec<String> {
    let mut lines = Vec::new();
    for feature in package.public_features() {
        lines.push(format!("feature {feature}"));
        let implied = package.features[feature].iter();
        let own = implied.filter(|other| package.features.contains_key(*other));
        lines.extend(own.map(|other| format!("feature {feature} turns on {other}")));
    }
    lines
}

/// A new major version of one of these breaks the programs that name its types.
fn exposed(package: &Package, items: &[Line]) -> Vec<String> {
    let paths = items.iter().flat_map(|line| line.text.split(ends_a_path));
    let mut crates: HashSet<_> = paths.filter_map(|p| Some(p.split_once("::")?.0)).collect();
    let reexports = items
        .iter()
        .filter(|line| line.text.starts_with("pub use "));
    crates.extend(reexports.filter_map(|line| line.text.rsplit("::").next()));
    let is_shown = |name: &str| {
        // Such as `futures_core`, which `futures` re-exports.
        let name = name.replace('-', "_");
        let is_part = |rest: &str| rest.is_empty() || rest.starts_with('_');
        crates
            .iter()
            .any(|c| c.strip_prefix(&name).is_some_and(is_part))
    };
    let dependencies = package.dependencies.iter();
    let shown = dependencies.filter(|d| d.kind.is_none() && d.path.is_none() && is_shown(&d.name));
    shown
        .map(|d| format!("exposes {} {}", d.name, major(&d.req)))
        .collect()
}

/// The part of a requirement that compatible versions share.
fn major(requirement: &str) -> &str {
    let version = requirement.trim_start_matches(|c: char| !c.is_ascii_digit());
    let skipped = if version.starts_with("0.") { 2 } else { 0 };
    let end = version[skipped..].find(|c: char| !c.is_ascii_digit());
    end.map_or(version, |end| &version[..skipped + end])
}

/// Tests prove that these still open. The checksum keeps them from being rewritten to pass.
fn golden(package: &Package) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for file in files_under(package.folder())? {
        let parts = file.strip_prefix(package.folder())?.iter();
        let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
        if let [folders @ .., name] = &parts[..]
            && folders.iter().any(|folder| folder == "golden")
            && !name.starts_with('.')
        {
            let checksum = crc_fast::crc32_iscsi(&fs::read(&file)?);
            lines.push(format!(
                "opens {} with CRC-32C {checksum:08x}",
                parts.join("/")
            ));
        }
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn features_exposed_crates_and_golden_files_are_listed() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("tests/golden")).unwrap();
        fs::write(folder.path().join("tests/golden/v1"), "123456789").unwrap();
        fs::write(folder.path().join("tests/main.rs"), "").unwrap();
        let package = serde_json::from_value(json!({
            "manifest_path": folder.path().join("Cargo.toml"),
            "features": {"default": ["s3"], "s3": ["dep:signer"], "servers": ["s3"]},
            "dependencies": [
                {"name": "bytes", "req": "^1.5"},
                {"name": "futures", "req": "^0.3.31"},
                {"name": "signer", "req": "^4"},
            ],
        }));
        let items = [Line::new(
            "pub fn a::f(bytes::Bytes) -> futures_core::Stream".into(),
        )];
        let lines = lines(&package.unwrap(), &items).unwrap();
        assert_eq!(
            lines.iter().map(|line| &line.text).collect::<Vec<_>>(),
            [
                "feature default",
                "feature default turns on s3",
                "feature s3",
                "exposes bytes 1",
                "exposes futures 0.3",
                "opens tests/golden/v1 with CRC-32C e3069283",
            ]
        );
    }
}

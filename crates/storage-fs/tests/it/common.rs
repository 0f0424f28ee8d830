//! What the test programs share.

use std::fs;
use std::path::Path;

use storage_fs as _;

/// Every path below `root`, hidden ones too, sorted. A directory's ends in `/`.
pub(crate) fn on_disk(root: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().unwrap().is_dir() {
            found.extend(on_disk(&entry.path()).iter().map(|p| format!("{name}/{p}")));
            found.push(name + "/");
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}

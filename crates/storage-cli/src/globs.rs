//! From `--include` and `--exclude` to a filter.

use storage_bundle::sync::Filter;
use storage_bundle::{Location, Printable};

use crate::args::Globs;
use crate::failure::Failure;

impl Globs {
    pub(crate) fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub(crate) fn filter(&self, folders: &[Location]) -> Result<Filter, Failure> {
        let mut all = self.include.iter().chain(&self.exclude);
        if let Some(why) = all.find_map(|glob| misplaced(glob, folders)) {
            return Err(Failure::usage(Printable(why)));
        }
        let [include, exclude] =
            [&self.include, &self.exclude].map(|all| all.iter().map(String::as_str));
        Filter::new(include, exclude).map_err(|error| Failure::usage(Printable(error.message())))
    }
}

/// A glob that repeats its folder's path, as a shell completes it, would spare nothing.
fn misplaced(glob: &str, folders: &[Location]) -> Option<String> {
    let names: Vec<_> = segments(glob).collect();
    if names.contains(&"..") {
        return Some(format!(
            "a glob is relative to its folder, so `{glob}` can have no `..`"
        ));
    }
    let literal = names
        .iter()
        .take_while(|name| !name.contains(['*', '?', '[', '{']));
    let literal = Vec::from_iter(literal.copied()).join("/");
    if folders
        .iter()
        .any(|at| at.to_path().is_ok_and(|path| path.join(&literal).exists()))
    {
        return None;
    }
    folders.iter().find_map(|at| {
        let path: Vec<_> = segments(at.authority()).chain(segments(at.key())).collect();
        // From the top of the folder, a glob can only be mistaken for a whole path on disk.
        let starts = match glob.starts_with('/') {
            true => usize::from(at.to_path().is_ok()).min(path.len()),
            false => path.len(),
        };
        let mut rests = (0..starts).filter_map(|start| names.strip_prefix(&path[start..]));
        let (rest, whole) = (rests.find(|rest| !rest.is_empty())?.join("/"), names.join("/"));
        let folder = at.to_prefix();
        Some(format!(
            "a glob is relative to its folder; type `/{rest}` for {folder}{rest}, or `/{whole}` for \
             {folder}{whole}"
        ))
    })
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

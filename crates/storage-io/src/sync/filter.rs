//! Choosing objects by glob.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use storage_core::{Error, ErrorKind, Result};

/// Which objects of a folder a job takes: those that a glob includes, or all if none does the
/// including, less those that a glob excludes. The default admits all.
///
/// A glob is matched against an object's path in the folder, and against each folder on that
/// path. With no `/` it matches a name at any depth, and otherwise from the top. One that ends in
/// `/` matches only folders. It may hold `*`, `?`, `[a-z]`, `{a,b}` and `\`, and only `**` crosses
/// a `/`.
///
/// ```
/// # use storage_io::sync::Filter;
/// let filter = Filter::new(["*.csv"], ["tmp", "/raw/*.csv"])?;
/// assert!(filter.admits("2026/raw/a.csv"));
/// assert!(!filter.admits("2026/tmp/a.csv") && !filter.admits("raw/a.csv"));
/// # Ok::<(), storage_io::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Filter {
    included: GlobSet,
    excluded: GlobSet,
    /// Folders that are left out whatever the globs say. Each ends in `/`.
    pub(super) hidden: Vec<String>,
}

impl Filter {
    /// A filter of these globs. A malformed or empty one is `InvalidConfig`.
    pub fn new<'a>(
        include: impl IntoIterator<Item = &'a str>,
        exclude: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        Ok(Self {
            included: compile(include)?,
            excluded: compile(exclude)?,
            hidden: Vec::new(),
        })
    }

    /// Whether it takes the object at `path`, which is relative to the folder.
    pub fn admits(&self, path: &str) -> bool {
        (self.included.is_empty() || self.included.is_match(path)) && !self.excludes(path)
    }

    /// Whether it includes some objects by their names, as `*` does not.
    pub(super) fn is_selective(&self) -> bool {
        !self.included.is_empty() && !self.included.is_match("\0/\0")
    }

    /// For a `path` that ends in `/`, whether all below it is excluded.
    pub(super) fn excludes(&self, path: &str) -> bool {
        self.hidden.iter().any(|folder| path.starts_with(folder))
            || !self.excluded.is_empty() && self.excluded.is_match(path)
    }
}

fn compile<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for text in globs {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::InvalidConfig,
                format!("the glob `{text}` is malformed: {why}"),
            )
        };
        let name = text.trim_end_matches('/');
        let path = match name.strip_prefix("./").or(name.strip_prefix('/')) {
            _ if name.is_empty() => return Err(invalid(&"it names nothing")),
            _ if name.contains("://") => return Err(invalid(&"write it relative to the folder")),
            Some(from_the_top) => from_the_top.to_owned(),
            None if name.contains('/') => name.to_owned(),
            None => format!("**/{name}"),
        };
        let below = format!("{path}/**");
        for glob in (name == text).then_some(path).into_iter().chain([below]) {
            let mut glob = GlobBuilder::new(&glob);
            let glob = glob.literal_separator(true).backslash_escape(true);
            set.add(
                glob.empty_alternates(true)
                    .build()
                    .map_err(|error| invalid(error.kind()))?,
            );
        }
    }
    set.build()
        .map_err(|error| Error::new(ErrorKind::InvalidConfig, error.to_string()))
}

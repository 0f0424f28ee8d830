//! The properties `cache.*`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use storage_core::{Error, ErrorKind, Key, Printable, Properties, Result, keys};

pub(crate) struct CacheSettings {
    pub(super) dir: PathBuf,
    pub(super) max_size: u64,
    pub(super) memory_size: u64,
    pub(super) immutable: GlobSet,
}

impl CacheSettings {
    /// `None` if the cache is off. A bad value is refused even then.
    pub(crate) fn new(properties: &Properties) -> Result<Option<Self>> {
        let immutable = globs(properties.text(&keys::CACHE_IMMUTABLE)?.unwrap_or_default())?;
        let Some(dir) = properties.text(&keys::CACHE_DIR)? else {
            return Ok(None);
        };
        let size = |key: &Key, default| Ok::<_, Error>(properties.size(key)?.unwrap_or(default));
        Ok(Some(Self {
            dir: folder(dir)?,
            max_size: size(&keys::CACHE_MAX_SIZE, 10 << 30)?,
            memory_size: size(&keys::CACHE_MEMORY_SIZE, 256 << 20)?,
            immutable,
        }))
    }
}

fn folder(text: &str) -> Result<PathBuf> {
    let bad = |why: &str| invalid(&keys::CACHE_DIR, why);
    let is_switch = ["true", "false", "on", "off"].contains(&&*text.to_ascii_lowercase());
    if text.contains("://") || text.starts_with('$') || is_switch {
        return Err(bad(
            "must be the path of a local folder, and no URL, variable or switch",
        ));
    }
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().map(|home| home.join(rest)),
        Err(_) => Some(text.into()),
    };
    let path = path.ok_or_else(|| bad("starts with `~`, but there is no home folder"))?;
    std::path::absolute(path).map_err(|error| bad("cannot be resolved").with_source(error))
}

/// Commas part the globs, but for those in braces.
fn globs(list: &str) -> Result<GlobSet> {
    let bad = |why: String| invalid(&keys::CACHE_IMMUTABLE, &Printable(why).to_string());
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i64::from(c == '{') - i64::from(c == '}');
        c == ',' && depth == 0
    };
    let mut set = GlobSetBuilder::new();
    for text in list.split(is_separator).map(str::trim) {
        if text.contains("://") || text.starts_with('/') || text.ends_with('/') {
            let why = "matches keys, as `**/*.parquet` does; to name a store, set it in a scope";
            return Err(bad(why.to_owned()));
        }
        if !text.is_empty() {
            let at_any_depth = if text.contains('/') { "" } else { "**/" };
            let text = [at_any_depth, text].concat();
            let glob = GlobBuilder::new(&text).literal_separator(true).build();
            set.add(glob.map_err(|error| bad(format!("has a bad glob: {}", error.kind())))?);
        }
    }
    set.build()
        .map_err(|_| bad("has too many globs, or too long a one".to_owned()))
}

fn invalid(key: &Key, why: &str) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("`{}` {why}", key.name()))
}

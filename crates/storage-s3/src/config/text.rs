//! Quoted words and paths, as Python reads them for the AWS CLI.

use std::path::PathBuf;

use storage_core::Result;

use crate::errors::invalid_config;

/// Splits as Python's `shlex` does, which unlike the crate of that name knows no comments. Unless
/// `is_posix`, only double quotes count, for Windows paths. `None` if a quote stays open.
pub(crate) fn words(line: &str, is_posix: bool) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '"') => quote = Some(c),
            (None, '\'') if is_posix => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') if is_posix => word.push(chars.next()?),
            (Some('"'), '\\') if is_posix => {
                word.push(chars.next_if(|c| matches!(c, '"' | '\\')).unwrap_or(c));
            }
            _ => word.push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// The path that `setting` gives, with `$NAME`, `${NAME}` and a leading `~` filled in.
pub(crate) fn expand(setting: &str, path: &str) -> Result<PathBuf> {
    let mut parts = path.split('$');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let braced = part.strip_prefix('{').and_then(|p| p.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(end.unwrap_or(part.len())));
        match std::env::var(name) {
            Ok(value) => path.extend([&value, rest]),
            Err(_) => path.extend(["$", part]),
        }
    }
    let is_unknown = path.starts_with('~') || cfg!(windows) && path.contains('%');
    let path = PathBuf::from(path);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Ok(home.join(rest)),
        (Err(_), _) if is_unknown && !path.exists() => Err(invalid_config(format!(
            "`{setting}` has a `~user` or a `%NAME%`, which is not filled in; give the whole path"
        ))),
        _ => Ok(path),
    }
}

//! From what a person types to a location.

use std::path::{Component, Path, PathBuf, is_separator};

use futures::TryStreamExt;
use storage_bundle::{
    Error, ErrorClass, ErrorKind, IntoLocation, Location, Registry, Result, Storage,
};

/// A URL is literal. A path, relative or not, means what it means to the shell.
pub(crate) fn locate(text: &str) -> Result<Location> {
    if text.is_empty() {
        // An unset shell variable must not mean the current folder.
        return Err(Error::new(ErrorKind::InvalidLocation, "the URL is empty"));
    }
    // `s3:/b` is a slip, and no folder named `s3:`.
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    let is_url =
        first.ends_with(':') && text != first && (first.len() > 2 || rest.starts_with('/'));
    if is_url {
        return Location::parse(text);
    } else if let Some(why) = slip(first, rest) {
        return Err(Error::new(ErrorKind::InvalidLocation, why));
    }
    let path = absolute(Path::new(text)).map_err(|error| Error::from(error).not_applied());
    let location = path
        .map_err(|error| error.context(format!("`{text}`")))?
        .to_location()?;
    let last = text.rsplit(is_separator).next();
    Ok(match last {
        Some("" | "." | "..") => location.to_prefix(),
        _ => location,
    })
}

/// What to type in place of a URL that would pass for a path, whose `first` name is given apart.
/// It quotes nothing past a colon, where a password may stand.
fn slip(first: &str, rest: &str) -> Option<String> {
    let scheme = first.trim_end_matches(';').to_ascii_lowercase();
    if rest.starts_with('/') && Registry::global().schemes().contains(&scheme) {
        return Some(format!(
            "`{first}//` lacks its colon; type `{scheme}://`, or `./{first}/` for a local folder"
        ));
    }
    let (remote, after) = first.split_once(':')?;
    let is_name = |c: char| c.is_alphanumeric() || "_-.@+".contains(c);
    let is_time = remote.ends_with(|c: char| c.is_ascii_digit())
        && after.starts_with(|c: char| c.is_ascii_digit())
        && !Registry::global()
            .schemes()
            .iter()
            .any(|known| known == remote);
    let is_drive = cfg!(windows) && remote.len() == 1;
    let is_remote = !remote.is_empty() && remote.chars().all(is_name) && !is_time && !is_drive;
    (is_remote && Path::new(first).symlink_metadata().is_err()).then(|| {
        format!(
            "`{remote}:` starts no URL; type one such as `s3://BUCKET/KEY`, or put `./` before a \
             local name"
        )
    })
}

/// Resolves `.` and `..`. Only a step up follows links, as the system would.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            if resolved.symlink_metadata()?.is_symlink() {
                resolved = resolved.canonicalize()?;
            }
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    Ok(resolved)
}

pub(crate) fn is_local_folder(location: &Location) -> bool {
    location.to_path().is_ok_and(|path| path.is_dir())
}

/// Whether `at` is a directory, or names a folder, or has objects in it. Keys that may not list
/// cannot tell.
pub(crate) async fn is_folder(storage: &Storage, at: &Location) -> Result<bool> {
    if at.is_prefix() || at.to_path().is_ok() {
        return Ok(at.is_prefix() || is_local_folder(at));
    }
    match storage.list(at).try_next().await {
        Err(error) if error.class() == ErrorClass::Transient => Err(error),
        first => Ok(matches!(first, Ok(Some(_)))),
    }
}

//! What to type, after a slip.

use storage_bundle::{Location, Registry};

use crate::failure::{Failure, shell_word};

/// For a location with nothing at it, whose key looks like a glob: how to say that with `verb`.
fn wildcard(verb: &str, at: &Location) -> Option<String> {
    let key = at.key();
    let folder = key[..key.find(['*', '?', '[', '{'])?]
        .rfind('/')
        .map_or(0, |slash| slash + 1);
    let glob = shell_word(&format!("/{}", &key[folder..]));
    let folder = shell_word(&at.with_key(&key[..folder]).to_string());
    let caution = match verb {
        "rm -r" | "mv -r" => ", first with --dry-run, as a glob takes whole folders too",
        _ => "",
    };
    Some(format!(
        "a URL takes no wildcards; use `storage {verb} --include {glob} {folder}`{caution}"
    ))
}

pub(crate) fn for_wildcard(failure: Failure, verb: &str, at: &Location) -> Failure {
    match wildcard(verb, at) {
        Some(advice) => failure.advising(advice),
        None => failure,
    }
}

/// `words` lead up to `at`.
pub(crate) fn warn_of_nothing(words: &str, verb: &str, at: &Location) {
    let advice = wildcard(verb, at).map(|advice| format!("; {advice}"));
    tracing::warn!("{words} {at}{}", advice.unwrap_or_default());
}

pub(crate) fn unknown_scheme(scheme: &str) -> String {
    let feature = match scheme {
        "s3" | "s3a" | "s3n" => "s3",
        "gs" | "gcs" => "gcs",
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => "azure",
        "http" | "https" => "http",
        "webdav" | "webdavs" => "webdav",
        "sftp" => "sftp",
        _ => {
            let known = Registry::global().schemes().join(", ");
            return format!(
                "use one of {known}, as `storage schemes` lists them; a store that speaks S3 is \
                 `s3://` with `--set s3.endpoint=URL`"
            );
        }
    };
    format!(
        "`storage schemes` lists what this build serves; install it again with: cargo install \
         --path crates/storage-cli --features {feature}"
    )
}

//! Bytes as a handle, an error, a mark and a pending commit, in JSON and in postcard.
//!
//! A handle is only ever asked for its properties, and no backend but memory is linked.

#![no_main]

use storage_commit::PendingCommit;
use storage_fuzz::{check_error, check_refusal, require_memory_alone};
use storage_io::{Attributes, Error, ErrorKind, Key, Mark, Storage, keys};

const PROBES: [&str; 4] = ["mem://b/t/a", "mem://b/t2/a", "memory://b/u/", "mem://c/"];

libfuzzer_sys::fuzz_target!(init: require_memory_alone(), |bytes: &[u8]| {
    use ErrorKind::{Corrupt, InvalidConfig, UnknownScheme, Unsupported};

    match Storage::from_bytes(bytes) {
        Ok(storage) => check_handle(&storage),
        Err(error) => check_refusal(&error, &[Corrupt, InvalidConfig, UnknownScheme, Unsupported]),
    }
    if let Ok(storage) = postcard::from_bytes(bytes) {
        check_handle(&storage);
    }
    if let Ok(error) = serde_json::from_slice(bytes) {
        check_received_error(&error);
    }
    if let Ok(error) = postcard::from_bytes(bytes) {
        check_received_error(&error);
    }
    if let Ok(text) = str::from_utf8(bytes) {
        check_mark(text);
        match text.parse::<PendingCommit>() {
            Ok(pending) => assert_eq!(pending.to_string().parse().ok(), Some(pending)),
            Err(error) => check_refusal(&error, &[InvalidConfig]),
        }
    }
});

fn check_handle(storage: &Storage) {
    let bytes = storage.to_bytes().unwrap();
    let sent_on = Storage::from_bytes(&bytes).unwrap();
    assert_eq!(
        str::from_utf8(&sent_on.to_bytes().unwrap()),
        str::from_utf8(&bytes)
    );
    let stripped = storage.without_secrets();
    let scoped = storage.scoped("mem://b/t").ok();
    let scoped = scoped.map(|scoped| Storage::from_bytes(&scoped.to_bytes().unwrap()).unwrap());
    for probe in PROBES {
        let here = in_force(storage, probe);
        assert_eq!(in_force(&sent_on, probe), here, "{probe}");
        for (name, _) in in_force(&stripped, probe).unwrap_or_default() {
            // With no cloud linked, a cloud's keys are foreign, and must go too.
            let is_harmless = |key: &Key| key.matches(&name) && !key.is_secret();
            assert!(keys::COMMON.iter().any(is_harmless), "{name}");
        }
        if let Some(scoped) = &scoped {
            let there = in_force(scoped, probe);
            match probe.starts_with("mem://b/t/") {
                true => assert_eq!(there.map(used_by_memory), here.map(used_by_memory)),
                false => assert_eq!(there, Err(ErrorKind::PermissionDenied)),
            }
        }
    }
}

/// The settings at `location`, but for the prefix that `scoped` sets, and the catalog's, which are
/// serialized only if something may use them.
fn in_force(storage: &Storage, location: &str) -> Result<Vec<(String, String)>, ErrorKind> {
    let mut properties = storage.properties(location).map_err(|e| e.kind())?;
    properties.retain(|name| {
        !keys::CATALOG.iter().any(|key| key.matches(name)) && !keys::ALLOWED_PREFIX.matches(name)
    });
    let set = properties
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    Ok(set.collect())
}

fn used_by_memory(mut properties: Vec<(String, String)>) -> Vec<(String, String)> {
    properties.retain(|(name, _)| keys::COMMON.iter().any(|key| key.matches(name)));
    properties
}

fn check_received_error(error: &Error) {
    check_error(error);
    let again: Error = postcard::from_bytes(&postcard::to_stdvec(error).unwrap()).unwrap();
    assert_eq!(format!("{again:?}"), format!("{error:?}"));
    let again: Error = serde_json::from_slice(&serde_json::to_vec(error).unwrap()).unwrap();
    assert_eq!(format!("{again:?}"), format!("{error:?}"));
}

fn check_mark(text: &str) {
    let mut attributes = Attributes::default();
    attributes.user.insert(Mark::KEY.into(), text.into());
    let mark = Mark::take(&mut attributes);
    assert!(attributes.is_empty());
    if let Some(mark) = mark {
        mark.put(&mut attributes);
        assert!(
            attributes.user[Mark::KEY]
                .bytes()
                .all(|b| b.is_ascii_graphic())
        );
        assert_eq!(Mark::take(&mut attributes), Some(mark));
    }
}

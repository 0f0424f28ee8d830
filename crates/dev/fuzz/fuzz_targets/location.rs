//! A location, then a NUL and a key. Neither ever comes to name another object.

#![no_main]

use percent_encoding::percent_decode_str;
use storage_fuzz::check_refusal;
use storage_io::{ErrorKind, IntoLocation, Location};
use url::Url;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let (text, key) = input.split_once('\0').unwrap_or((&input, ""));
    match Location::parse(text) {
        Ok(location) => {
            check_literal(text, &location);
            check_round_trip(&location);
            check_round_trip(&location.with_key(key));
            check_folder(&location, key);
        }
        Err(error) => check_refusal(&error, &[ErrorKind::InvalidLocation]),
    }
    if let Ok(url) = Url::parse(text) {
        check_url(&url);
    }
});

fn check_literal(text: &str, location: &Location) {
    let is_drive = text.as_bytes().get(1) == Some(&b':');
    if !is_drive {
        assert!(text.ends_with(location.key()), "{location:?}");
        let shown = location.to_string();
        assert!(shown == text || shown == format!("{text}/"), "{shown:?}");
    }
}

fn check_round_trip(location: &Location) {
    let shown = location.to_string();
    if shown.len() <= Location::MAX_LEN {
        let again = Location::parse(&shown).unwrap();
        assert_eq!(again.key(), location.key());
        assert_eq!((&again, again.to_string()), (location, shown));
    }
}

fn check_folder(location: &Location, key: &str) {
    let (folder, inside) = (location.to_prefix(), location.join(key));
    check_round_trip(&inside);
    assert_eq!(folder.to_prefix(), folder);
    assert_eq!(inside.key_within(location.key()), Some(key));
    assert_eq!(inside.key_within(folder.key()), Some(key));

    // A folder holds itself and what is below it, and no neighbour that starts alike.
    let other = location.with_key(key);
    let is_itself = folder.key().strip_suffix('/') == Some(key);
    assert_eq!(
        other.key_within(location.key()).is_some(),
        is_itself || key.starts_with(folder.key())
    );
}

fn check_url(url: &Url) {
    match url.to_location() {
        Ok(location) if url.scheme().len() > 1 => {
            let path = percent_decode_str(url.path()).decode_utf8().unwrap();
            assert_eq!(location.key(), path.strip_prefix('/').unwrap_or(&path));
            assert_eq!(location.scheme(), url.scheme());
            if url.scheme() != "file" {
                assert_eq!(location.authority(), url.authority());
            }
        }
        // To a URL parser, a drive letter is a scheme.
        Ok(_) => {}
        Err(error) => check_refusal(&error, &[ErrorKind::InvalidLocation]),
    }
}

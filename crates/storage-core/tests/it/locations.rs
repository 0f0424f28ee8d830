use std::path::Path;

use storage_core::{ByteRange, ErrorKind, IntoLocation, Location};

fn at(text: &str) -> Location {
    Location::parse(text).unwrap()
}

#[test]
fn keys_are_literal() {
    for key in [
        "c#1=x/f", "a?b", "%41", "a+b c ", "d//f", "/lead", "ä/../x", "a\nb", "a:b@c",
    ] {
        let text = format!("S3a://b/{key}");
        let location = at(&text);
        assert_eq!(
            (location.scheme(), location.authority(), location.key()),
            ("s3a", "b", key)
        );
        assert_eq!(location.to_string(), text);
    }
}

#[test]
fn spellings_of_a_file_are_one_location_and_print_as_typed() {
    for text in ["/t/a", "file:/t/a", "file:///t/a", "FILE://LocalHost/t/a"] {
        assert_eq!(at(text), at("/t/a"));
        assert_eq!(
            at(text).with_key("t/b").to_string(),
            text.replace("t/a", "t/b")
        );
        #[cfg(unix)]
        assert_eq!(at(text).to_path().unwrap(), Path::new("/t/a"));
    }
}

#[test]
fn a_root_takes_keys() {
    assert_eq!(at("s3://b").join("k").to_string(), "s3://b/k");
    assert_eq!(at("file://").join("k").to_string(), "file:///k");
    assert_eq!(at("s3://b/t").to_prefix(), at("s3://b/t/").to_prefix());
    assert_eq!(at("http://[::1]:80/k").authority(), "[::1]:80");
}

#[test]
fn a_drive_letter_is_no_scheme() {
    let location = at(r"C:\w\f");
    assert_eq!(location.scheme(), "file");
    assert_eq!(location.to_path().is_ok(), cfg!(windows));
}

#[test]
fn malformed_locations_name_the_cause() {
    let long = format!("s3://b/{}", "k".repeat(Location::MAX_LEN));
    for (text, cause) in [
        ("", "absolute path"),
        ("t/a", "absolute path"),
        ("s3:/b/k", "://"),
        (" s3://b/k", "white space"),
        ("s3://b /k", "white space"),
        ("file://other/t/a", "another host"),
        (&long, "longer than"),
    ] {
        let error = Location::parse(text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation);
        assert!(error.to_string().contains(cause), "{error}");
        assert!(error.to_string().len() < 400);
    }
}

#[test]
fn a_password_is_refused_and_not_shown() {
    for text in [
        "sftp://me:canary@host/k",
        "s3://id:canary/with/slash@b/k",
        "s3://id:/canary@b/k",
        "s3://id:123/canary@b/k ",
        " s3://id:canary@b/k",
    ] {
        match Location::parse(text) {
            Err(error) => assert!(!format!("{error} {error:?}").contains("canary"), "{error}"),
            // A host and a port, as far as anyone can tell.
            Ok(location) => assert_eq!(location.authority(), "id:123"),
        }
    }
}

#[test]
fn urls_and_paths_convert_by_their_own_rules() {
    let url = |text| url::Url::parse(text).unwrap().to_location();
    assert_eq!(url("s3://b/a%20b%2541").unwrap().key(), "a b%41");
    assert_eq!(url("file:///t/%C3%A4").unwrap(), at("/t/ä"));
    for lossy in [
        "s3://b/a?sig=canary",
        "s3://b/a#canary",
        "s3://b/%FF",
        "s3:/%2Fb/k",
    ] {
        let error = url(lossy).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation);
        assert!(!error.to_string().contains("canary"));
    }
    assert!(Path::new("s3://b/k").to_location().is_err());
}

#[test]
fn another_key_prints_as_that_object_under_any_spelling() {
    for root in ["file:/", "FILE:/t", "file:///", "/", "C:\\t", "s3://b"] {
        for key in ["/localhost/etc", "//etc", "s3://b/k", "C:/a\\b", "D:/a", ""] {
            let location = at(root).with_key(key);
            assert_eq!(at(&location.to_string()).key(), key, "{root}");
            assert_eq!(at(&location.to_string()), location, "{root}");
        }
    }
    assert_eq!(at("file:/t").join("a").to_string(), "file:/t/a");
    assert_eq!(at("C:\\t").join("a").to_string(), "C:/t/a");
}

#[test]
fn a_folder_holds_whole_segments_only() {
    for (key, folder, rest) in [
        ("t/a", "t", Some("a")),
        ("t/a", "t/", Some("a")),
        ("t", "t/", Some("")),
        ("t2/a", "t", None),
        ("t/a", "", Some("t/a")),
        ("t/a", "/", None),
        ("t//a", "t//", Some("a")),
    ] {
        assert_eq!(
            at("s3://b").with_key(key).key_within(folder),
            rest,
            "{key} in {folder}"
        );
    }
}

#[test]
fn any_text_round_trips_or_is_refused() {
    let pieces = [
        "s3", "file", "C", ":", "/", "//", "://", "\\", "@", "b", "ä", " ", "%", "[", "]", "1",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let text: String = (0..rng.usize(..8))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect();
        match Location::parse(&text) {
            Ok(location) => {
                accepted += 1;
                assert_eq!(at(&location.to_string()), location, "{text:?}");
                let child = location.join("k");
                assert_eq!(at(&child.to_string()), child, "{text:?}");
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidLocation),
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn ranges_are_trimmed_or_refused() {
    let of_three = |range: ByteRange| range.resolve(3).map_err(|error| error.kind());
    assert_eq!(of_three(ByteRange::new(0..100)), Ok(0..3));
    assert_eq!(of_three(ByteRange::new(0..0)), Ok(0..0));
    assert_eq!(of_three(ByteRange::new(1..=u64::MAX)), Ok(1..3));
    assert_eq!(of_three(ByteRange::Last(8)), Ok(0..3));
    assert_eq!(
        of_three(ByteRange::new(3..5)),
        Err(ErrorKind::RangeNotSatisfiable)
    );
    assert_eq!(
        of_three(ByteRange::new(3..)),
        Err(ErrorKind::RangeNotSatisfiable)
    );
}

#[test]
fn an_arn_is_refused_as_what_it_is() {
    let error = Location::parse("s3://arn:aws:s3:us-east-1:111122223333:accesspoint/ap/k");
    let text = error.unwrap_err().to_string();
    assert!(
        text.contains("access point") && !text.contains("password"),
        "{text}"
    );
}

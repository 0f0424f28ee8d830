use std::time::Duration;

use storage_core::{ErrorKind, Key, Properties, keys};

fn one(name: &str, value: &str) -> Properties {
    [(name, value)].into_iter().collect()
}

#[test]
fn flags_read_as_people_type_them() {
    let flag = |value| one(" IO.Hedge-Reads ", value).flag(&keys::HEDGE_READS);
    for (value, expected) in [
        ("false", Some(false)),
        ("False", Some(false)),
        (" TRUE ", Some(true)),
        ("", None),
    ] {
        assert_eq!(flag(value).unwrap(), expected);
    }
    let error = flag("nope").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.to_string().contains("io.hedge-reads"));
}

#[test]
fn times_and_sizes_take_units() {
    let time = |value| one("t", value).duration(&Key::duration("t")).ok().flatten();
    for (value, millis) in [
        ("60", 60_000),
        ("60.0", 60_000),
        ("5s", 5_000),
        ("1.5 Min", 90_000),
        ("20ms", 20),
    ] {
        assert_eq!(time(value), Some(Duration::from_millis(millis)), "{value}");
    }
    for bad in [
        "-1",
        "NaN",
        "1e400",
        "1,5s",
        "5 parsecs",
        "99999999999999999999h",
        ".",
    ] {
        assert_eq!(time(bad), None, "{bad}");
    }
    let in_millis = one("t-ms", "250").duration(&Key::duration("t-ms"));
    assert_eq!(in_millis.unwrap(), Some(Duration::from_millis(250)));

    let size = |value| one("s", value).size(&Key::size("s")).ok().flatten();
    assert_eq!(size("8MiB"), Some(8 << 20));
    assert_eq!(size("500 mb"), Some(500_000_000));
    assert_eq!(size("99999999999999 GiB"), None);
    assert_eq!(size("1.005kB"), Some(1005));
    assert_eq!(size(".5k"), Some(512));
    assert_eq!(size("18446744073709551615"), Some(u64::MAX));
    assert_eq!(size("18446744073709551616"), None);
    assert_eq!(size("1.2.3"), None);
}

#[test]
fn spellings_that_disagree_are_both_named() {
    let key = Key::flag("a").or(&["b"]);
    let both = |a, b| Properties::from_iter([("a", a), ("b", b)]).flag(&key);
    assert_eq!(both("yes", "TRUE").unwrap(), Some(true));
    assert!(
        both("true", "false")
            .unwrap_err()
            .to_string()
            .contains("`a` and `b`")
    );
}

#[test]
fn values_that_may_be_secret_are_not_shown() {
    let properties = Properties::from_iter([
        ("foreign", "canary"),
        ("s3.endpoint", "me:canary@h"),
        ("n", "canary"),
    ]);
    let url = properties.url(&Key::url("s3.endpoint")).unwrap_err();
    let number = properties.number(&Key::number("n").secret()).unwrap_err();
    let secret = properties.secret(&Key::text("foreign"));
    assert!(!format!("{properties:?} {url:?} {number:?} {secret:?}").contains("canary"));
}

#[test]
fn a_messy_file_reads_like_a_clean_one() {
    let clean = "s3.endpoint=http://h:9000\nname=ä😀\nlist=a,b\n";
    let expected = Properties::from_iter([
        ("s3.endpoint", "http://h:9000"),
        ("name", "ä😀"),
        ("list", "a,b"),
    ]);
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(unit)
            .collect()
    };
    let files: [Vec<u8>; 8] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "# note \\\n! other\n\n  S3.Endpoint :\thttp\\://h\\:9000  \nname \\u00e4\\uD83D\\ude00\nlist = a,\\\n   b".into(),
        "list=old\ns3.endpoint=http://h:9000\n\u{feff}name=ä😀\nlist=a,\\  \r\nb\\".into(),
        b"s3.endpoint=http://h:9000\nname=\xe4\\ud83d\\ude00\nlist=a,b".into(),
    ];
    for file in files {
        let read = Properties::parse(&file).unwrap();
        assert!(
            read.iter().eq(expected.iter()),
            "{:?}",
            String::from_utf8_lossy(&file)
        );
    }
}

#[test]
fn a_bad_file_is_refused_without_being_quoted() {
    let error = Properties::parse(b"a=1\nkey=C:\\users\\canary").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.to_string().contains("line 2") && !error.to_string().contains("canary"));
    assert_eq!(
        Properties::parse(b"a\0=\0").unwrap_err().kind(),
        ErrorKind::InvalidConfig
    );
    let huge = vec![b'#'; Properties::MAX_FILE_SIZE + 1];
    assert_eq!(
        Properties::parse(&huge).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn a_file_of_too_many_names_is_refused() {
    let mut file: String = (0..Properties::MAX_COUNT)
        .map(|n| format!("{n}\n"))
        .collect();
    let parsed = Properties::parse(file.as_bytes()).unwrap();
    assert_eq!(parsed.iter().count(), 250_000);
    file.push_str("one-more");
    let error = Properties::parse(file.as_bytes()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
}

#[test]
fn a_file_of_another_format_is_refused_and_not_half_read() {
    for file in [
        "{\"s3.endpoint\": \"canary\"}",
        "{\n  \"s3.endpoint\": \"canary\"\n}",
        "s3:\n  endpoint: canary",
        "---\ns3.endpoint: canary",
        "s3.region: r\ns3.endpoint: 'canary'",
        "s3.endpoint = \"canary\"",
        "s3 = { endpoint = \"canary\" }",
        "s3.region = r\n[s3]\nendpoint = canary",
        "s3.endpoint=canary # the usual",
        "export S3_ENDPOINT=canary",
        "<configuration>canary</configuration>",
    ] {
        let error = Properties::parse(file.as_bytes()).expect_err(file);
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(!error.to_string().contains("canary"));
    }
    let literal = Properties::parse(b"a=\\\"x\"\nkey={\"type\": 1}\nb=x#y").unwrap();
    let expected = [("a", "\"x\""), ("key", "{\"type\": 1}"), ("b", "x#y")];
    assert_eq!(literal, Properties::from_iter(expected));
}

//! A `.properties` file, each of its values as every type, and a handle that is set by it.

#![no_main]

use std::fmt::Write;

use storage_fuzz::{check_refusal, fresh_memory, run_paused};
use storage_io::{ErrorKind, Key, Properties, Result, Storage};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Some(properties) = accepted(Properties::parse(file)) else {
        return;
    };
    assert_eq!(
        Properties::parse(escaped(&properties).as_bytes()).unwrap(),
        properties
    );
    properties.iter().for_each(|(_, value)| check_value(value));
    check_handle(&properties);
});

fn accepted<T>(result: Result<T>) -> Option<T> {
    let refuse = |error: &_| check_refusal(error, &[ErrorKind::InvalidConfig]);
    result.inspect_err(refuse).ok()
}

/// A file in which every character but letters and digits is a `\uXXXX`.
fn escaped(properties: &Properties) -> String {
    let mut file = String::new();
    let pairs = properties.iter();
    for (text, end) in pairs.flat_map(|(name, value)| [(name, '='), (value, '\n')]) {
        for unit in text.encode_utf16() {
            match char::from_u32(unit.into()).filter(char::is_ascii_alphanumeric) {
                Some(plain) => file.push(plain),
                None => write!(file, "\\u{unit:04x}").unwrap(),
            }
        }
        file.push(end);
    }
    file
}

fn check_value(text: &str) {
    let (one, key) = (Properties::from_iter([("k", text)]), Key::text("k"));
    accepted(one.flag(&key));
    if let Some(url) = accepted(one.url(&key)).flatten() {
        assert!(matches!(url.scheme(), "http" | "https") && url.has_host());
    }
    let (number, size) = (accepted(one.number(&key)), accepted(one.size(&key)));
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        assert_eq!(size, number);
    }
    let time = accepted(one.duration(&key)).flatten();
    assert!(time.is_none_or(|time| time.as_secs() <= 366 * 24 * 3600));

    let Some((amount, scale, unit)) = decimal(text) else {
        return;
    };
    let times = |units: &[(&str, u128)]| {
        let (_, each) = units.iter().find(|(name, _)| *name == unit)?;
        Some(amount * each / scale)
    };
    if let Some(exact) = times(&[("kb", 1000), ("gb", 1_000_000_000), ("mib", 1 << 20)]) {
        assert_eq!(size.flatten(), u64::try_from(exact).ok());
    }
    let micros = times(&[("ms", 1000), ("", 1_000_000), ("h", 3_600_000_000)]);
    if let Some((time, exact)) = time.zip(micros) {
        assert!(time.as_micros().abs_diff(exact) <= 1, "{time:?}");
    }
}

/// `1.5 kB` as 15, 10 and `kb`, where integers can hold that.
fn decimal(text: &str) -> Option<(u128, u128, String)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let amount = Some(&text[..text.len() - unit.len()]).filter(|amount| amount.len() < 19)?;
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let digits = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.pow(fraction.len() as u32);
    Some((digits, scale, unit.trim().to_ascii_lowercase()))
}

/// Settings that were accepted must work. The registry has memory alone.
fn check_handle(properties: &Properties) {
    let builder = Storage::builder().registry(fresh_memory());
    let Some(storage) = accepted(builder.properties(properties.iter()).build()) else {
        return;
    };
    run_paused(async {
        let at = "mem://b/t/a";
        if let Err(error) = storage.write(at, "data").if_absent().await {
            let kinds = [ErrorKind::PermissionDenied, ErrorKind::InvalidConfig];
            return check_refusal(&error, &kinds);
        }
        assert_eq!(storage.read(at).range(1..).await.unwrap(), "ata");
    });
}

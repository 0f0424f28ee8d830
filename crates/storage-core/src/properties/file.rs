//! Java's `.properties` format.
//!
//! Read here, not by a crate: people save these files as UTF-8 and UTF-16 with a byte order mark,
//! and an error must give the line number but never the line, which may hold a secret.

use super::Properties;
use crate::{Error, ErrorKind, Result};

impl Properties {
    /// The largest properties file, in bytes.
    pub const MAX_FILE_SIZE: usize = 16 << 20;

    /// Reads a Java `.properties` file, in UTF-8, in UTF-16 with a byte order mark, or else in
    /// ISO 8859-1. A later line overrides an earlier one. A line that means something else in JSON,
    /// YAML, TOML, INI or a shell is `InvalidConfig`.
    pub fn parse(file: &[u8]) -> Result<Self> {
        if file.len() > Self::MAX_FILE_SIZE {
            let why = format!(
                "a properties file has at most {} bytes",
                Self::MAX_FILE_SIZE
            );
            return Err(Error::new(ErrorKind::TooLarge, why));
        }
        let text = decode(file)?.replace("\r\n", "\n");
        let mut lines = text.split(['\n', '\r']).map(trim_start).zip(1..);
        let mut properties = Self::new();
        while let Some((first, number)) = lines.next() {
            if first.is_empty() || first.starts_with(['#', '!']) {
                continue;
            }
            let mut line = String::new();
            let mut piece = first;
            while let Some(start) = continued(piece) {
                line.push_str(start);
                piece = lines.next().map_or("", |(next, _)| next);
            }
            line.push_str(piece);
            let (name, value) = split_pair(&line);
            if let Some(problem) = other_format(&line, name, value.trim()) {
                let why = format!(
                    "line {number} {problem}. This must be a Java properties file, with lines \
                     such as `s3.region=eu-west-1`; a backslash makes the next character literal"
                );
                return Err(Error::new(ErrorKind::InvalidConfig, why));
            }
            properties.set(unescape(name, number)?, unescape(value, number)?);
            if properties.0.len() > Self::MAX_COUNT {
                let why = format!("a properties file has at most {} names", Self::MAX_COUNT);
                return Err(Error::new(ErrorKind::TooLarge, why));
            }
        }
        Ok(properties)
    }
}

fn decode(file: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty())
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => Some(match std::str::from_utf8(file) {
            Ok(text) => text.to_owned(),
            Err(_) => {
                let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
                file.iter().copied().map(char::from).collect()
            }
        }),
    };
    text.filter(|text| !text.contains('\0')).ok_or_else(|| {
        let why = "the properties file is not text; save it as UTF-8";
        Error::new(ErrorKind::InvalidConfig, why)
    })
}

/// Files that were joined end to end have a byte order mark at the start of any line.
fn trim_start(line: &str) -> &str {
    line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// The line without its last backslash, if that joins it to the next. Stray spaces after the
/// backslash are forgiven: values are trimmed, so an escaped space there could mean nothing.
fn continued(line: &str) -> Option<&str> {
    let line = line.trim_end();
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

fn split_pair(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|c: char| {
        let ends_name = !escaped && (c == '=' || c == ':' || c.is_whitespace());
        escaped = !escaped && c == '\\';
        ends_name
    });
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start();
    (name, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

/// What shows that a line is of another format, which would be half read as this one.
fn other_format(line: &str, name: &str, value: &str) -> Option<&'static str> {
    let is_json = |rest: &str| rest.trim_start().starts_with(['"', '}']);
    let is_inline_table = value.strip_prefix('{').is_some_and(|rest| !is_json(rest));
    let has_colon = line[name.len()..].trim_start().starts_with(':');
    let opens_block = has_colon && matches!(value, "" | "|" | "|-" | ">" | ">-");
    Some(match name {
        _ if name.starts_with(['{', '[', '<', '"', '\'']) => "is JSON, XML, or a section's heading",
        "-" | "---" => "is YAML",
        _ if opens_block || is_inline_table => "starts nested settings, as in YAML or TOML",
        "export" => "is a shell's",
        _ if value.starts_with(['"', '\'']) => "has a value in quotes",
        _ if value.contains(" #") || value.contains("\t#") => "has a comment after its value",
        _ => return None,
    })
}

fn unescape(text: &str, line: usize) -> Result<String> {
    let malformed = || {
        let why = format!("line {line} has a malformed `\\uXXXX`; write a backslash as `\\\\`");
        Error::new(ErrorKind::InvalidConfig, why)
    };
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let c = match (c == '\\').then(|| chars.next()).flatten() {
            None => c,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            Some('u') => {
                let unit = (0..4).try_fold(0u16, |unit, _| {
                    Some(unit << 4 | chars.next()?.to_digit(16)? as u16)
                });
                units.push(unit.ok_or_else(malformed)?);
                continue;
            }
            Some(other) => other,
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| malformed())
}

//! Input as a line that says what to do, and the replies that a server gives to it.
//!
//! Each reply follows a line `====`. It is a status, header lines, an empty line and a body.

use http::{HeaderName, HeaderValue};
use storage_test_servers::{Reply, Scripted};

const SEPARATOR: &[u8] = b"\n====\n";
const MAX_REPLIES: usize = 6;

/// The first line of `input`, and the replies after it.
pub fn parse(input: &[u8]) -> Option<(&str, Vec<Reply>)> {
    let (first, mut rest) = split_once(input, SEPARATOR)?;
    let mut replies = Vec::new();
    while !rest.is_empty() && replies.len() < MAX_REPLIES {
        let (this, after) = split_once(rest, SEPARATOR).unwrap_or((rest, &[]));
        replies.push(reply(this)?);
        rest = after;
    }
    Some((str::from_utf8(first).ok()?, replies))
}

/// One attempt for each request, and none that goes anywhere but to `server`: it is the proxy too.
pub fn confined_to(server: &Scripted) -> Vec<(&'static str, String)> {
    let url = server.url();
    let properties = [
        ("http.proxy-uri", url.as_str()),
        ("retry.max-attempts", "1"),
        ("io.hedge-reads", "false"),
        ("s3.endpoint", &url),
        ("s3.region", "us-east-1"),
        ("s3.disable-config-load", "true"),
        ("s3.disable-ec2-metadata", "true"),
        ("gcs.service.host", &url),
        ("gcs.disable-config-load", "true"),
        ("gcs.disable-vm-metadata", "true"),
        ("adls.endpoint", &format!("{url}/account")),
        ("adls.account-name", "account"),
        ("adls.disable-managed-identity", "true"),
    ];
    Vec::from(properties.map(|(name, value)| (name, value.to_owned())))
}

fn reply(text: &[u8]) -> Option<Reply> {
    let (head, body) = split_once(text, b"\n\n").unwrap_or((text, &[]));
    let mut lines = head.split(|&byte| byte == b'\n');
    let status = str::from_utf8(lines.next()?).ok()?.parse().ok();
    let status = status.filter(|status| (200..600).contains(status))?;
    let mut reply = Reply::new(status).body(body.to_vec());
    for (name, value) in lines.filter_map(|line| split_once(line, b": ")) {
        let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), HeaderValue::from_bytes(value))
        else {
            continue;
        };
        match name.as_str() {
            "transfer-encoding" => reply = reply.chunked(),
            // Framing is the HTTP library's to parse, and `location` names another server.
            "connection" | "content-length" | "location" | "trailer" | "upgrade" => {}
            _ => drop(reply.headers.append(name, value)),
        }
    }
    Some(reply)
}

fn split_once<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut windows = bytes.windows(separator.len());
    let at = windows.position(|found| found[0] == separator[0] && found == separator)?;
    Some((&bytes[..at], &bytes[at + separator.len()..]))
}

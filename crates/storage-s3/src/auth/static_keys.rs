//! An access key that is written out, in variables or in a section of a file.

use reqsign_aws_v4::Credential;
use storage_cloud::reqsign::misconfigured;

use super::Found;
use crate::config::{Section, variable};

/// In the order in which the AWS CLI prefers the two names of a token.
const NAMES: [&str; 4] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_security_token",
    "aws_session_token",
];

pub(super) fn in_variables() -> Found {
    let names = NAMES.map(str::to_ascii_uppercase);
    read(names.each_ref().map(String::as_str), variable)
}

pub(super) fn in_section(section: &Section) -> Found {
    read(NAMES, |name| section.get(name).map(str::to_owned))
}

/// Half a key is an error, as is one that runs on into an indented line.
fn read([id, secret, tokens @ ..]: [&str; 4], get: impl Fn(&str) -> Option<String>) -> Found {
    if get(id).is_none() {
        return Ok(None);
    }
    let required = |name| {
        let value = get(name).filter(|value| !value.is_empty() && !value.contains('\n'));
        let why = || format!("part of an access key is set, but `{name}` has no value of one line");
        value.ok_or_else(|| misconfigured(why()))
    };
    let has_value = |name: &&str| get(name).is_some_and(|value| !value.is_empty());
    let token = tokens.into_iter().find(has_value);
    Ok(Some(Credential {
        access_key_id: required(id)?,
        secret_access_key: required(secret)?,
        session_token: token.map(required).transpose()?,
        expires_in: None,
    }))
}

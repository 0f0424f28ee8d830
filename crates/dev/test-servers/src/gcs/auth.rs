//! Bearer tokens, the service account's token exchange, and V4 signed URLs.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::Method;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

use super::GcsServer;
use super::failure::{ACCESS_DENIED, Failure, Outcome, invalid};
use super::store::{Store, random_id};
use crate::serve::{Reply, Request};

/// Made for these tests. It opens nothing anywhere else.
pub(super) const PRIVATE_KEY: &str = include_str!("test-only-key.pem");

/// No bucket's name starts with an underscore.
pub(super) const TOKEN_PATH: &str = "/_oauth2/token";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What a token allows.
pub(super) struct Grant {
    pub expires_at: Option<SystemTime>,
    pub prefix: String,
}

/// Checks that the caller may reach `key`, which for a listing is its prefix.
pub(super) fn authorize(store: &Store, request: &Request, bucket: &str, key: &str) -> Outcome<()> {
    let is_anonymous = if request.query("X-Goog-Signature").is_some() {
        check_signed_url(request)?;
        false
    } else if let Some(grant) = grant(store, request)? {
        if !format!("{bucket}/{key}").starts_with(&grant.prefix) {
            return Err(ACCESS_DENIED);
        }
        false
    } else {
        true
    };
    let bucket = store.bucket(bucket)?;
    let only_reads = matches!(request.method, Method::GET | Method::HEAD);
    if is_anonymous && !(bucket.is_public && only_reads) {
        return Err(ACCESS_DENIED);
    }
    let names_a_payer =
        request.header("x-goog-user-project").is_some() || request.query("userProject").is_some();
    if bucket.requester_pays && !names_a_payer {
        return Err(Failure(400, "UserProjectMissing", "The requester pays."));
    }
    Ok(())
}

/// What the request's token allows, if it has one.
pub(super) fn grant<'a>(store: &'a Store, request: &Request) -> Outcome<Option<&'a Grant>> {
    let Some(authorization) = request.header("authorization") else {
        return Ok(None);
    };
    let token = authorization.strip_prefix("Bearer ");
    let token = token.ok_or(Failure(400, "InvalidAuthentication", "Not a bearer token."))?;
    let is_live = |grant: &&Grant| grant.expires_at.is_none_or(|at| at > SystemTime::now());
    let refused = Failure(401, "AuthenticationRequired", "Authentication required.");
    store
        .tokens
        .get(token)
        .filter(is_live)
        .map(Some)
        .ok_or(refused)
}

fn check_signed_url(request: &Request) -> Outcome<()> {
    let field = |name| {
        let missing = Failure(400, "MissingSecurityHeader", "A signed URL lacks a field.");
        request.query(name).ok_or(missing)
    };
    let (algorithm, date) = (field("X-Goog-Algorithm")?, field("X-Goog-Date")?);
    let (credential, signed) = (field("X-Goog-Credential")?, field("X-Goog-SignedHeaders")?);
    let (account, scope) = credential.split_once('/').unwrap_or_default();
    let seconds = field("X-Goog-Expires")?.parse().ok();
    let seconds: i64 = seconds
        .filter(|seconds| (1..=604_800).contains(seconds))
        .ok_or(invalid("A signed URL lasts between a second and a week."))?;
    let start = DateTime::strptime("%Y%m%dT%H%M%SZ", &date)
        .and_then(|time| TimeZone::UTC.to_timestamp(time))
        .map_err(|_| invalid("Bad X-Goog-Date."))?;
    if start.as_second() + seconds < jiff::Timestamp::now().as_second() {
        return Err(Failure(400, "ExpiredToken", "The signature has expired."));
    }
    let must_be_signed = |name: &&str| *name == "host" || name.starts_with("x-goog-");
    let mut required = request
        .headers
        .keys()
        .map(|n| n.as_str())
        .filter(must_be_signed);
    if required.any(|name| !signed.split(';').any(|signed| signed == name)) {
        return Err(Failure(
            400,
            "MalformedSecurityHeader",
            "An unsigned header.",
        ));
    }

    let canonical = hex(digest(&SHA256, canonical_request(request, &signed).as_bytes()).as_ref());
    let expected = hex(&sign(
        format!("{algorithm}\n{date}\n{scope}\n{canonical}").as_bytes(),
    ));
    let is_valid = algorithm == "GOOG4-RSA-SHA256"
        && account == GcsServer::SERVICE_ACCOUNT
        && scope.ends_with("/storage/goog4_request")
        && expected.eq_ignore_ascii_case(&field("X-Goog-Signature")?);
    let refused = Failure(403, "SignatureDoesNotMatch", "Wrong signature.");
    is_valid.then_some(()).ok_or(refused)
}

fn canonical_request(request: &Request, signed_headers: &str) -> String {
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let query = request.uri.query().unwrap_or_default();
    let mut pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
        .filter(|(name, _)| name != "X-Goog-Signature")
        .map(|(name, value)| (encode(&name), encode(&value)))
        .collect();
    pairs.sort();
    let pairs: Vec<_> = pairs.iter().map(|(n, v)| format!("{n}={v}")).collect();
    let headers: String = signed_headers
        .split(';')
        .map(|name| format!("{name}:{}\n", request.header(name).unwrap_or_default()))
        .collect();
    let (method, path, query) = (&request.method, request.path(), pairs.join("&"));
    format!("{method}\n{path}\n{query}\n{headers}\n{signed_headers}\nUNSIGNED-PAYLOAD")
}

/// Gives a token for an assertion that the service account signed.
pub(super) fn exchange_assertion(store: &mut Store, request: &Request) -> Reply {
    const LIFETIME: u64 = 3600;
    let (status, body) = if is_valid_assertion(request) == Some(true) {
        let token = format!("ya29.{}", random_id());
        let grant = Grant {
            expires_at: Some(SystemTime::now() + Duration::from_secs(LIFETIME)),
            prefix: String::new(),
        };
        store.tokens.insert(token.clone(), grant);
        store.tokens_issued += 1;
        (
            200,
            json!({"access_token": token, "expires_in": LIFETIME, "token_type": "Bearer"}),
        )
    } else {
        (400, json!({"error": "invalid_grant"}))
    };
    let reply = Reply::new(status).header("content-type", "application/json");
    reply.body(body.to_string())
}

fn is_valid_assertion(request: &Request) -> Option<bool> {
    let form = url::form_urlencoded::parse(&request.body);
    let field = |wanted| Some(form.into_iter().find(|(name, _)| name == wanted)?.1);
    let assertion = field("assertion")?;
    let (signed, signature) = assertion.rsplit_once('.')?;
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(signed.split_once('.')?.1)
        .ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Some(
        field("grant_type")? == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            && BASE64_URL_SAFE_NO_PAD.decode(signature).ok()? == sign(signed.as_bytes())
            && claims["iss"] == GcsServer::SERVICE_ACCOUNT
            && claims["aud"].as_str()?.ends_with(TOKEN_PATH)
            && claims["scope"].is_string()
            && claims["exp"].as_u64()? > UNIX_EPOCH.elapsed().ok()?.as_secs(),
    )
}

/// PKCS #1 v1.5 is deterministic, so a signature is checked by making it again.
pub(super) fn sign(message: &[u8]) -> Vec<u8> {
    static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| {
        let lines = PRIVATE_KEY.lines().filter(|line| !line.starts_with('-'));
        let der = BASE64_STANDARD.decode(lines.collect::<String>());
        RsaKeyPair::from_pkcs8(&der.expect("a PEM file")).expect("an RSA key")
    });
    let mut signature = vec![0; KEY.public().modulus_len()];
    KEY.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message,
        &mut signature,
    )
    .expect("a signature");
    signature
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

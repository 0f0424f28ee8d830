//! Signing S3 requests with Signature Version 4, for one folder.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, Result, SignRequest};
use ring::{digest, hmac};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{error, json_reply};
use crate::{Reply, Request};

#[derive(Clone)]
pub(super) struct Signer {
    credential: Credential,
    /// `BUCKET/FOLDER/`.
    within: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    region: String,
    uri: String,
    method: String,
    headers: BTreeMap<String, Vec<String>>,
    body: Option<String>,
    #[serde(rename = "properties")]
    _properties: Option<BTreeMap<String, String>>,
}

impl Signer {
    pub(super) fn new(access_key: &str, secret_key: &str, within: &str) -> Self {
        let credential = Credential {
            access_key_id: access_key.to_owned(),
            secret_access_key: secret_key.to_owned(),
            session_token: None,
            expires_in: None,
        };
        let within = within.to_owned();
        Self { credential, within }
    }

    pub(super) async fn sign(&self, request: &Request) -> Reply {
        let Ok(asked) = serde_json::from_slice::<Asked>(&request.body) else {
            return error(400, "BadRequestException");
        };
        let is_within = |path: &String| path.starts_with(&self.within);
        if !touched(&asked).is_some_and(|paths| paths.iter().all(is_within)) {
            return error(403, "ForbiddenException");
        }
        match self.signed_headers(&asked).await {
            Some(headers) => json_reply(200, &json!({"uri": asked.uri, "headers": headers})),
            None => error(400, "BadRequestException"),
        }
    }

    async fn signed_headers(&self, asked: &Asked) -> Option<BTreeMap<String, Vec<String>>> {
        let mut request = http::Request::builder()
            .method(&*asked.method)
            .uri(&asked.uri);
        for (name, values) in &asked.headers {
            request = values
                .iter()
                .fold(request, |r, value| r.header(name, value));
        }
        let (mut head, ()) = request.body(()).ok()?.into_parts();
        let context = Context::new().with_crypto(Sha256Only);
        RequestSigner::new("s3", &asked.region)
            .sign_request(&context, &mut head, Some(&self.credential), None)
            .await
            .ok()?;
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &head.headers {
            let value = value.to_str().ok()?.to_owned();
            headers.entry(name.to_string()).or_default().push(value);
        }
        Some(headers)
    }
}

/// Each `BUCKET/KEY` that a request touches. `None` for a batch delete that hides its keys.
fn touched(asked: &Asked) -> Option<Vec<String>> {
    let url = Url::parse(&asked.uri).ok()?;
    let decoded = |text: &str| {
        let text = percent_decode_str(text.trim_start_matches('/'));
        text.decode_utf8_lossy().into_owned()
    };
    let path = decoded(url.path());
    let in_bucket = |key: &str| format!("{}/{key}", path.trim_end_matches('/'));
    let query: BTreeMap<_, _> = url.query_pairs().collect();
    if query.contains_key("delete") {
        let keys = asked.body.as_ref()?.split("<Key>").skip(1);
        return Some(keys.map(in_bucket).collect());
    }
    if let Some(prefix) = query.get("prefix") {
        return Some(vec![in_bucket(prefix)]);
    }
    let sources = asked.headers.get("x-amz-copy-source").into_iter().flatten();
    Some(sources.map(|from| decoded(from)).chain([path]).collect())
}

#[derive(Debug)]
struct Sha256Only;

impl CryptoProvider for Sha256Only {
    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        let digest = digest::digest(&digest::SHA256, input);
        Ok(digest.as_ref().try_into().expect("32 bytes"))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input);
        Ok(tag.as_ref().try_into().expect("32 bytes"))
    }

    fn sha1(&self, _: &[u8]) -> Result<[u8; 20]> {
        Err(Error::unexpected(
            "Signature Version 4 has no use for SHA-1",
        ))
    }

    fn hmac_sha1(&self, _: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        self.sha1(input)
    }
}

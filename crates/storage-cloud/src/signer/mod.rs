//! Having a request signed by someone else.

mod catalog;
mod signatures;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use catalog::CatalogSigner;
use futures::future::{Either, select};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Method, Uri};
use storage_core::{Error, ErrorKind, Payload, RequestSigner, Result, SignRequest, SignedRequest};
use storage_http::{Transport, failure_to_authorize, header, refuse_login, runtime};

pub(crate) enum Signer {
    User(Arc<dyn RequestSigner>, Transport),
    Catalog(CatalogSigner),
}

impl Signer {
    /// `must_be_fresh` rules out a remembered signature.
    pub(crate) async fn sign(
        &self,
        head: &mut Parts,
        body: &Payload,
        region: String,
        must_be_fresh: bool,
    ) -> Result<()> {
        let payload_hash = head.headers.entry("x-amz-content-sha256");
        payload_hash.or_insert(HeaderValue::from_static("UNSIGNED-PAYLOAD"));
        let request = describe(head, body, region);
        let signed = match self {
            Self::User(signer, transport) => ask_user(&**signer, request, transport).await,
            Self::Catalog(signer) => signer.sign(request, must_be_fresh).await,
        };
        let signed = signed.map_err(|error| {
            failure_to_authorize(error, ErrorKind::CredentialsMissing).context("cannot sign")
        })?;
        apply(signed, head)
    }
}

async fn ask_user(
    signer: &dyn RequestSigner,
    request: SignRequest,
    transport: &Transport,
) -> Result<SignedRequest> {
    let stall = transport.stall();
    let patience = runtime::timer(transport.runtime(), Instant::now() + stall);
    match select(signer.sign(request), pin!(patience)).await {
        Either::Left((signed, _)) => signed,
        Either::Right(_) => {
            let why = format!("the signer gave no answer in {stall:?}");
            Err(Error::new(ErrorKind::Timeout, why))
        }
    }
}

fn describe(head: &Parts, body: &Payload, region: String) -> SignRequest {
    let mut headers = BTreeMap::<String, Vec<String>>::new();
    for (name, value) in &head.headers {
        let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
        headers.entry(name.to_string()).or_default().push(value);
    }
    if let Some(host) = head.uri.authority() {
        headers.insert("host".to_owned(), vec![host.to_string()]);
    }
    // Only the body says which keys a batch deletes.
    let mut query = head.uri.query().unwrap_or_default().split('&');
    let is_batch_delete =
        head.method == Method::POST && query.any(|pair| matches!(pair, "delete" | "delete="));

    let mut request = SignRequest::default();
    request.region = region;
    request.method = head.method.to_string();
    request.uri = head.uri.to_string();
    request.headers = headers;
    request.body = is_batch_delete.then(|| String::from_utf8_lossy(&body.to_bytes()).into_owned());
    request
}

fn apply(signed: SignedRequest, head: &mut Parts) -> Result<()> {
    let unusable = |what| {
        let why = format!("the signer answered with {what}");
        Error::new(ErrorKind::InvalidConfig, why)
    };
    let uri = signed.uri.parse::<Uri>().ok();
    // Never from `https` down to `http`.
    let is_safe = |uri: &Uri| [Some(&Scheme::HTTPS), head.uri.scheme()].contains(&uri.scheme());
    head.uri = uri
        .filter(is_safe)
        .ok_or_else(|| unusable("a URL that is malformed or less secure"))?;
    refuse_login(&head.uri).map_err(|error| error.context("the signer's answer"))?;

    let mut headers = HeaderMap::new();
    for (name, values) in &signed.headers {
        for value in values {
            let (name, value) = header(name, value).map_err(|_| unusable("a malformed header"))?;
            // The framing of the body is not the signer's to change.
            if name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
                let added = headers.try_append(name, value);
                added.map_err(|_| unusable("too many headers"))?;
            }
        }
    }
    if headers.len() > MAX_HEADERS {
        return Err(unusable("too many headers"));
    }
    head.headers.extend(headers);
    Ok(())
}

/// Far more than any store accepts.
const MAX_HEADERS: usize = 4096;

//! Signing the calls to an Iceberg REST catalog, such as Glue or S3 Tables.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::request::Parts;
use http::{Response, StatusCode};
use reqsign_aws_v4::{Credential, PercentEncodingMode, RequestSigner};
use reqsign_core::hash::hex_sha256;
use storage_cloud::reqsign::{signing_context, signing_error};
use storage_core::keys::USE_ENVIRONMENT;
use storage_core::{
    Bytes, Context, Error, ErrorKind, Key, Location, Properties, Result, async_trait,
};
use storage_http::catalog::sigv4::{Linked, Sender};
use storage_http::{Download, StoreCredentials, Transport, header, header_text};

use super::Aws;
use crate::environment::Environment;
use crate::errors::invalid_config;
use crate::keys;
use crate::region::{self, Region};

const SIGNING_NAME: Key = Key::text("rest.signing-name");
const SIGNING_REGION: Key = Key::text("rest.signing-region");
const KEY_PARTS: [&str; 3] = ["access-key-id", "secret-access-key", "session-token"];

storage_core::__private::inventory::submit!(Linked(SignedCalls::open));

struct SignedCalls {
    signer: RequestSigner,
    credentials: StoreCredentials<Credential>,
    root: Location,
    transport: Transport,
}

impl SignedCalls {
    fn open(context: &Context, transport: &Transport) -> Result<Arc<dyn Sender>> {
        let given = &context.properties;
        let mut own = Context::new(&Location::parse("sigv4://catalog/")?, identity(given)?);
        own.shared = context.shared.clone();
        let environment = Arc::new(Environment::load(&own.properties)?);
        let region = match given.text(&SIGNING_REGION)? {
            Some(name) => region::checked(SIGNING_REGION.name(), name)?,
            None => region::configured(&own.properties, &environment)?.ok_or_else(|| {
                invalid_config("set `rest.signing-region` to the catalog's region")
            })?,
        };
        let service = given.text(&SIGNING_NAME)?.unwrap_or("execute-api");
        // Every service but S3 itself encodes the path once more before it signs.
        let signer = RequestSigner::new(service, &region)
            .with_percent_encoding_mode(PercentEncodingMode::Double);
        let known = Arc::new(Region::new(Some(&region)));
        let aws = Aws::new(known, Some(region), false, environment);
        Ok(Arc::new(Self {
            signer,
            credentials: storage_cloud::own_credentials(&own, &Arc::new(aws), transport)?,
            root: own.root,
            transport: transport.clone(),
        }))
    }

    async fn attempt(
        &self,
        mut head: Parts,
        body: Bytes,
        credential: Arc<Credential>,
    ) -> Result<Response<Download>> {
        // A proxy may frame the body anew.
        let length = head.headers.remove(CONTENT_LENGTH);
        super::sign(&self.signer, &mut head, &credential, None).await?;
        head.headers.extend(length.map(|it| (CONTENT_LENGTH, it)));
        let reply = self.transport.send(head, body.into()).await?;
        refused_signature(&reply).map_or(Ok(reply), Err)
    }
}

#[async_trait]
impl Sender for SignedCalls {
    async fn send(&self, mut head: Parts, body: Bytes) -> Result<Response<Download>> {
        if let Some(bearer) = head.headers.remove(AUTHORIZATION) {
            head.headers.insert("original-authorization", bearer);
        }
        let crypto = signing_context().crypto_provider();
        let digest = crypto.and_then(|crypto| hex_sha256(crypto, &body));
        let digest = header("x-amz-content-sha256", &digest.map_err(signing_error)?)?;
        head.headers.insert(digest.0, digest.1);
        let attempt = |credential| self.attempt(head.clone(), body.clone(), credential);
        self.credentials.call(&self.root, attempt).await
    }
}

/// Who calls the catalog, as the properties of a bucket would say it. A table's own `s3.*` and
/// `client.*` have no say, as they may have been vended.
fn identity(given: &Properties) -> Result<Properties> {
    let limits = [
        USE_ENVIRONMENT,
        keys::S3_DISABLE_CONFIG_LOAD,
        keys::S3_DISABLE_EC2_METADATA,
    ];
    let is_limit = |(name, _): &(&str, &str)| limits.iter().any(|key| key.matches(name));
    let mut own: Properties = given.iter().filter(is_limit).collect();
    let key = KEY_PARTS.map(|part| given.get(&format!("rest.{part}")));
    let has_key = match key {
        [None, None, None] => false,
        [Some(_), Some(_), _] => true,
        _ => {
            let why = "`rest.access-key-id` and `rest.secret-access-key` must both be set";
            return Err(invalid_config(why));
        }
    };
    for (name, value) in given.iter() {
        let name = name.strip_prefix("rest.").unwrap_or_default();
        if KEY_PARTS.contains(&name) && has_key {
            own.set(format!("s3.{name}"), value);
        } else if name == "client.region" || name.starts_with("client.") && !has_key {
            own.set(name, value);
        }
    }
    Ok(own)
}

/// AWS answers a bad key as it does a lack of permission, and tells them apart in a header.
fn refused_signature(reply: &Response<Download>) -> Option<Error> {
    let status = reply.status();
    let code = header_text(reply.headers(), "x-amzn-errortype")?;
    let code = code.split(':').next()?;
    let (kind, why) = match code.trim_end_matches("Exception") {
        _ if !matches!(status, StatusCode::FORBIDDEN | StatusCode::BAD_REQUEST) => return None,
        "ExpiredToken" => (ErrorKind::CredentialsExpired, "the access key has expired"),
        "UnrecognizedClient" | "InvalidClientTokenId" => {
            (ErrorKind::CredentialsInvalid, "it knows no such access key")
        }
        "InvalidSignature" => (
            ErrorKind::CredentialsInvalid,
            "it refuses the signature: check the secret key, the clock, `rest.signing-name` and \
             `rest.signing-region`",
        ),
        _ => return None,
    };
    let error = Error::new(kind, why).with_code(code);
    Some(error.with_status(status.as_u16()).not_applied())
}

//! Having a catalog sign S3 requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, Uri};
use serde::Deserialize;
use serde_json::json;
use storage_core::{
    Context, Error, ErrorKind, Key, Properties, Result, SignRequest, SignedRequest, keys,
};
use storage_http::Transport;
use storage_http::catalog::{Call, Session, resolve, secret_headers};

use super::signatures::Signatures;
use crate::{Settings, checksum};

/// S3 accepts these unsigned. Left out, they let one signature serve every range of an object.
const UNSIGNED_ON_READS: &[&str] = &["range", "if-match", "if-none-match"];

type Headers = BTreeMap<String, Vec<String>>;

pub(crate) struct CatalogSigner {
    session: Arc<Session>,
    signatures: Arc<Signatures>,
    endpoint: Uri,
    /// Passed back to the catalog with each request.
    properties: BTreeMap<String, String>,
    headers: HeaderMap,
    /// Tells this signer's remembered signatures from those of the session's other tables.
    identity: [u8; 32],
}

/// A table's `remote-signing-config`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    properties: Option<BTreeMap<String, String>>,
    headers: Option<Headers>,
}

#[derive(Deserialize)]
struct Signature {
    uri: String,
    headers: Headers,
}

impl CatalogSigner {
    pub(crate) fn open(
        context: &Context,
        settings: &Settings,
        transport: &Transport,
    ) -> Result<Self> {
        let properties = &context.properties;
        let older = settings.older_signer_keys.clone();
        let [base, endpoint] = older.unwrap_or([keys::SIGNER_URI, keys::SIGNER_ENDPOINT]);
        let base = [keys::SIGNER_URI, base, keys::CATALOG_URI];
        let endpoint = [keys::SIGNER_ENDPOINT, endpoint];
        let endpoint = resolve(
            "the signer's endpoint",
            properties,
            first_set(properties, &base)?,
            first_set(properties, &endpoint)?.unwrap_or("v1/aws/s3/sign"),
        )?;
        let config_text = properties.text(&keys::REMOTE_SIGNING_CONFIG)?;
        let config_text = config_text.unwrap_or("{}");
        let config: Config = serde_json::from_str(config_text).map_err(|_| {
            let why = "`remote-signing-config` must be JSON with `properties` and `headers`";
            Error::new(ErrorKind::InvalidConfig, why)
        })?;
        let headers = config.headers.iter().flatten();
        let headers =
            headers.flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)));
        let session = Session::shared(context, transport)?;
        // Whoever holds the signatures holds the session too, so its address is not reused.
        let name = format!("{:p}", Arc::as_ptr(&session));
        Ok(Self {
            signatures: context
                .shared
                .get_or_make(&name, || Ok(Signatures::default()))?,
            session,
            headers: secret_headers(headers)?,
            properties: config.properties.unwrap_or_default(),
            identity: checksum::sha256_of(&[&endpoint.to_string(), " ", config_text]),
            endpoint,
        })
    }

    pub(crate) async fn sign(
        &self,
        mut request: SignRequest,
        must_be_fresh: bool,
    ) -> Result<SignedRequest> {
        let is_read = matches!(request.method.as_str(), "GET" | "HEAD");
        if is_read {
            let headers = &mut request.headers;
            headers.retain(|name, _| !UNSIGNED_ON_READS.contains(&name.as_str()));
        }
        let body = self.to_json(request);
        let name = checksum::sha256_of(&[&self.identity, body.as_bytes()]);
        let signatures = &self.signatures;
        if must_be_fresh {
            signatures.forget(&name);
        } else if let Some(signed) = signatures.get(&name) {
            return Ok(signed);
        }
        let call = Call::post(&self.endpoint, "application/json", body);
        let call = call.with_defaults(&self.headers);
        let (signature, headers): (Signature, _) = self.session.send(call).await?;
        let signed = SignedRequest::new(signature.uri, signature.headers);
        if is_read {
            signatures.offer(name, &signed, &headers);
        }
        Ok(signed)
    }

    fn to_json(&self, request: SignRequest) -> String {
        let mut message = json!({
            "region": request.region,
            "method": request.method,
            "uri": request.uri,
            "headers": request.headers,
        });
        if let Some(body) = request.body {
            message["body"] = body.into();
        }
        if !self.properties.is_empty() {
            message["properties"] = json!(self.properties);
        }
        message.to_string()
    }
}

fn first_set<'a>(properties: &'a Properties, keys: &[Key]) -> Result<Option<&'a str>> {
    let mut values = keys.iter().map(|key| properties.text(key));
    values.find_map(Result::transpose).transpose()
}

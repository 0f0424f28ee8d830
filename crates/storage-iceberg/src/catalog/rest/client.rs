//! Sending requests to a REST catalog, and reading its replies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use iceberg::{Error, ErrorKind, Result};
use iceberg_catalog_rest::{AuthManager, AuthSession, REST_CATALOG_PROP_AUTH_TYPE as AUTH_TYPE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use storage_http::catalog::{Call, Session, resolve};
use storage_http::{Transport, TransportSettings};
use storage_io::{Context, ErrorClass, Location, Properties, classify, keys};

use super::auth;
use super::path::escaped;
use crate::error::{invalid, not_applied, to_iceberg};

const MAX_REPLY_BYTES: usize = 256 << 20;
/// A purge, or a commit to a large table, can keep a server silent for long.
const STALL_TIMEOUT: Duration = Duration::from_secs(180);
const ACCESS: &str = "header.x-iceberg-access-delegation";

/// A catalog whose configuration has been fetched.
pub(super) struct Client {
    /// The server's defaults, the user's properties and the server's overrides, merged.
    pub(super) properties: HashMap<String, String>,
    /// `v1/`, and the server's prefix.
    pub(super) root: String,
    context: Context,
    session: Arc<Session>,
    custom_auth: Option<Arc<dyn AuthSession>>,
}

#[derive(Deserialize)]
struct Config {
    defaults: Option<HashMap<String, String>>,
    overrides: Option<HashMap<String, String>>,
}

impl Client {
    /// `handle` has the settings of the user's handle, of which those for HTTP count here.
    pub(super) async fn connect(
        given: &HashMap<String, String>,
        handle: &Properties,
        manager: Option<&dyn AuthManager>,
    ) -> Result<Self> {
        let root = Location::parse("rest://catalog/").map_err(to_iceberg)?;
        let context = Context::new(&root, Properties::new());
        let mut first = Self::new(given.clone(), handle, context, manager.is_some())?;
        let mut custom = None;
        if let Some(manager) = manager {
            let tokens = auth::token_client(given).await?;
            first.custom_auth = Some(manager.init_session(&tokens, given).await?.into());
            custom = Some((manager, tokens));
        }
        first.root = "v1/".to_owned();
        let warehouse = given.get("warehouse").map(|name| escaped(name));
        let query = warehouse.map_or_else(String::new, |name| format!("?warehouse={name}"));
        let config: Config = first.get(&format!("config{query}"), &[]).await?;

        let mut merged = config.defaults.unwrap_or_default();
        merged.extend(given.clone());
        merged.extend(config.overrides.unwrap_or_default());
        let mut client = Self::new(merged, handle, first.context.clone(), custom.is_some())?;
        if let Some((manager, tokens)) = custom {
            client.custom_auth = Some(manager.catalog_session(&tokens, &client.properties).await?);
        }
        Ok(client)
    }

    fn new(
        properties: HashMap<String, String>,
        handle: &Properties,
        mut context: Context,
        has_custom_auth: bool,
    ) -> Result<Self> {
        let mut all: Properties = properties.iter().collect();
        let is_for_http = |name: &str| name.starts_with("http.") || name.starts_with("io.");
        all.extend(handle.iter().filter(|(name, _)| is_for_http(name)));
        if all.get(ACCESS).is_none() {
            all.set(ACCESS, "vended-credentials,remote-signing");
        }
        if has_custom_auth || !uses_oauth(&all)? {
            all.remove(&keys::CATALOG_TOKEN);
            all.remove(&keys::CATALOG_CREDENTIAL);
        }
        context.properties = all;
        let mut transport =
            Transport::open(&context, &TransportSettings::default()).map_err(to_iceberg)?;
        if !context.properties.contains(&keys::STALL_TIMEOUT) {
            transport = transport.with_stall(STALL_TIMEOUT);
        }
        let prefix = context.properties.get("prefix");
        Ok(Self {
            session: Session::shared(&context, &transport).map_err(to_iceberg)?,
            root: prefix.map_or_else(|| "v1/".to_owned(), |prefix| format!("v1/{prefix}/")),
            properties,
            context,
            custom_auth: None,
        })
    }

    /// Reads `path`, and tries again for a few seconds while the server is busy.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str, kinds: Kinds) -> Result<T> {
        parse(&self.get_bytes(path, kinds).await?)
    }

    pub(super) async fn get_bytes(&self, path: &str, kinds: Kinds) -> Result<Bytes> {
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let is_transient = |error: &Error| {
            classify(error).is_some_and(|found| found.class() == ErrorClass::Transient)
        };
        (|| self.send(Method::GET, path, None, kinds))
            .retry(waits.with_max_times(4).with_jitter())
            .sleep(tokio::time::sleep)
            .when(is_transient)
            .await
    }

    pub(super) async fn post(&self, path: &str, body: Value, kinds: Kinds) -> Result<Bytes> {
        self.send(Method::POST, path, Some(body), kinds).await
    }

    pub(super) async fn delete(&self, path: &str, kinds: Kinds) -> Result<()> {
        self.send(Method::DELETE, path, None, kinds).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        kinds: Kinds,
    ) -> Result<Bytes> {
        let call = self.call(method, path, body).await.map_err(not_applied)?;
        let reply = self.session.exchange(call, MAX_REPLY_BYTES).await;
        reply.map(http::Response::into_body).map_err(|error| {
            match kinds.iter().find(|row| Some(row.0) == error.status()) {
                Some(&(_, kind)) => Error::new(kind, ""),
                None => Error::new(ErrorKind::Unexpected, ""),
            }
            .with_context("path", path)
            .with_source(error)
        })
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Call> {
        let properties = &self.context.properties;
        let path = format!("{}{path}", self.root);
        let uri = resolve("the request", properties, properties.get("uri"), &path);
        let request = Request::builder()
            .method(method)
            .uri(uri.map_err(to_iceberg)?)
            .header(CONTENT_TYPE, "application/json")
            .body(body.map_or_else(Bytes::new, |body| body.to_string().into()));
        let call = Call::from(request.map_err(|error| invalid(error.to_string()))?);
        match &self.custom_auth {
            Some(custom) => {
                auth::authenticate(&**custom, call.with_defaults(self.session.headers())).await
            }
            None => Ok(call),
        }
    }
}

/// What some statuses mean for one request.
pub(super) type Kinds = &'static [(u16, ErrorKind)];

pub(super) fn uses_oauth(properties: &Properties) -> Result<bool> {
    match properties.get(AUTH_TYPE).map(str::to_lowercase).as_deref() {
        None | Some("oauth2") => Ok(true),
        Some("none") => Ok(false),
        Some(other) => Err(invalid(format!(
            "`{AUTH_TYPE}` must be `none` or `oauth2`, not `{other:.80}`; for another kind, use \
             `with_auth_manager`"
        ))),
    }
}

/// serde's message is left out, as it may quote a credential.
pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        invalid(format!(
            "the catalog's reply is not what the specification gives: see {line}:{column} of it"
        ))
    })
}

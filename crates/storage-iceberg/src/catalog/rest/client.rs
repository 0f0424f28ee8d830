//! Sending requests to a REST catalog, and reading its replies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use iceberg::{Error, ErrorKind, Result};
use iceberg_catalog_rest::{AuthManager, AuthSession};
use serde::de::DeserializeOwned;
use serde_json::Value;
use storage_http::catalog::{Call, MAX_TABLE_REPLY, Session, resolve};
use storage_http::{Transport, TransportSettings};
use storage_io::{Context, Effect, ErrorClass, Location, Properties, classify, keys};

use super::auth;
use super::config::{Config, uses_oauth};
use super::idempotency::IdempotencyKey;
use super::path::{Paths, escaped};
use crate::error::{invalid, not_applied, to_iceberg};

/// A purge, or a commit to a large table, can keep a server silent for long.
const STALL_TIMEOUT: Duration = Duration::from_secs(180);
const ACCESS: &str = "header.x-iceberg-access-delegation";

/// A catalog whose configuration has been fetched.
pub(super) struct Client {
    /// The server's defaults, the user's properties and the server's overrides, merged.
    pub(super) properties: HashMap<String, String>,
    pub(super) config: Config,
    pub(super) paths: Paths,
    context: Context,
    session: Arc<Session>,
    uses_oauth: bool,
    custom_auth: Option<Arc<dyn AuthSession>>,
}

/// A request, and what its statuses mean.
pub(super) struct Ask<'a> {
    method: Method,
    path: &'a str,
    body: Bytes,
    kinds: Kinds,
    key: Option<IdempotencyKey>,
    /// Tried before the catalog's own token.
    pub(super) table_token: Option<String>,
}

/// What some statuses mean for one request.
pub(super) type Kinds = &'static [(u16, ErrorKind)];

impl Client {
    /// `handle` has the settings of the user's handle, of which all but a catalog's count here.
    pub(super) async fn connect(
        given: &HashMap<String, String>,
        handle: &Properties,
        manager: Option<&dyn AuthManager>,
    ) -> Result<Self> {
        let root = Location::parse("rest://catalog/").map_err(to_iceberg)?;
        let context = Context::new(&root, Properties::new());
        let is_custom = manager.is_some();
        let mut first = Self::new(given, Config::default(), handle, context, is_custom)?;
        let mut custom = None;
        if let Some(manager) = manager {
            let tokens = auth::token_client(given).await?;
            first.custom_auth = Some(manager.init_session(&tokens, given).await?.into());
            custom = Some((manager, tokens));
        }
        let warehouse = given.get("warehouse").map(|name| escaped(name));
        let query = warehouse.map_or_else(String::new, |name| format!("?warehouse={name}"));
        let config = first.get(&format!("v1/config{query}"), &[]).await?;

        let mut client = Self::new(given, config, handle, first.context.clone(), is_custom)?;
        if let Some((manager, tokens)) = custom {
            client.custom_auth = Some(manager.catalog_session(&tokens, &client.properties).await?);
        }
        Ok(client)
    }

    fn new(
        given: &HashMap<String, String>,
        config: Config,
        handle: &Properties,
        mut context: Context,
        has_custom_auth: bool,
    ) -> Result<Self> {
        let properties = config.merged(given);
        let mut all: Properties = properties.iter().collect();
        let paths = Paths::new(&all);
        let is_catalogs = |name| keys::CATALOG.iter().any(|key| key.matches(name));
        all.extend(handle.iter().filter(|(name, _)| !is_catalogs(name)));
        if all.get(ACCESS).is_none() {
            all.set(ACCESS, "vended-credentials,remote-signing");
        }
        if has_custom_auth {
            all.remove(&keys::CATALOG_LOGIN);
        }
        let uses_oauth = !has_custom_auth && uses_oauth(&all)?;
        if !uses_oauth {
            all.remove(&keys::CATALOG_TOKEN);
            all.remove(&keys::CATALOG_CREDENTIAL);
        }
        context.properties = all;
        let mut transport =
            Transport::open(&context, &TransportSettings::default()).map_err(to_iceberg)?;
        if !context.properties.contains(&keys::STALL_TIMEOUT) {
            transport = transport.with_stall(STALL_TIMEOUT);
        }
        Ok(Self {
            session: Session::shared(&context, &transport).map_err(to_iceberg)?,
            properties,
            config,
            paths,
            context,
            uses_oauth,
            custom_auth: None,
        })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str, kinds: Kinds) -> Result<T> {
        parse(&self.send(&self.ask(Method::GET, path, None, kinds)).await?)
    }

    pub(super) async fn post(&self, path: &str, body: Value, kinds: Kinds) -> Result<Bytes> {
        let ask = self.ask(Method::POST, path, Some(body), kinds);
        self.send(&ask).await
    }

    pub(super) async fn delete(&self, path: &str, kinds: Kinds) -> Result<()> {
        let ask = self.ask(Method::DELETE, path, None, kinds);
        self.send(&ask).await.map(drop)
    }

    pub(super) fn ask<'a>(
        &self,
        method: Method,
        path: &'a str,
        body: Option<Value>,
        kinds: Kinds,
    ) -> Ask<'a> {
        let lifetime = self.config.key_lifetime().filter(|_| method != Method::GET);
        Ask {
            method,
            path,
            body: body.map_or_else(Bytes::new, |body| body.to_string().into()),
            kinds,
            key: lifetime.map(|lifetime| lifetime.new_key()),
            table_token: None,
        }
    }

    /// Has `ask`, which adds a snapshot that was made at `millis`, keep its key if it is built again.
    pub(super) fn key_by_content(&self, ask: &mut Ask<'_>, millis: u64) {
        let lifetime = self.config.key_lifetime();
        ask.key = lifetime.map(|lifetime| lifetime.key_of(&ask.body, millis));
    }

    /// Sends a read, or a change that has a key, for a few seconds while the server is busy or its
    /// replies are lost. Any other change is sent once.
    pub(super) async fn send(&self, ask: &Ask<'_>) -> Result<Bytes> {
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let mut waits = waits.with_max_times(4).with_jitter().build();
        let is_read = ask.method == Method::GET;
        let may_resend = |wait: &Duration| is_read || ask.key.iter().any(|key| key.lasts(*wait));
        // A later refusal does not prove that an earlier copy did nothing.
        let mut doubt = None;
        loop {
            let error = match self.send_once(ask).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let found = classify(&error);
            // A conflict is the catalog's answer, which a resend would only get again.
            let is_transient = found.as_ref().is_some_and(|found| {
                found.class() == ErrorClass::Transient
                    && found.kind() != storage_io::ErrorKind::Contended
            });
            let Some(wait) = waits.next().filter(|wait| is_transient && may_resend(wait)) else {
                return Err(doubt.unwrap_or(error));
            };
            if !is_read && found.is_none_or(|found| found.effect() != Effect::NotApplied) {
                doubt = Some(error);
            }
            tokio::time::sleep(wait).await;
        }
    }

    pub(super) async fn send_once(&self, ask: &Ask<'_>) -> Result<Bytes> {
        let (session, call) = self.prepare(ask).await.map_err(not_applied)?;
        let reply = session.exchange(call, MAX_TABLE_REPLY).await;
        reply.map(http::Response::into_body).map_err(|error| {
            match ask.kinds.iter().find(|row| Some(row.0) == error.status()) {
                Some(&(_, kind)) => Error::new(kind, ""),
                None => Error::new(ErrorKind::Unexpected, ""),
            }
            .with_context("path", ask.path)
            .with_source(error)
        })
    }

    async fn prepare(&self, ask: &Ask<'_>) -> Result<(Arc<Session>, Call)> {
        let properties = &self.context.properties;
        let uri = resolve("the request", properties, properties.get("uri"), ask.path);
        let mut request = Request::builder()
            .method(&ask.method)
            .uri(uri.map_err(to_iceberg)?)
            .header(CONTENT_TYPE, "application/json");
        if let Some(key) = &ask.key {
            request = request.header("idempotency-key", key.id.to_string());
        }
        let request = request.body(ask.body.clone());
        let mut call = Call::from(request.map_err(|error| invalid(error.to_string()))?);
        let mut session = self.session.clone();
        if let Some(custom) = &self.custom_auth {
            call = auth::authenticate(&**custom, call.with_defaults(session.headers())).await?;
        }
        if let Some(token) = ask.table_token.as_ref().filter(|_| self.uses_oauth) {
            session = Arc::new(session.for_table(token).map_err(to_iceberg)?);
        }
        Ok((session, call))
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

//! The token and address for one REST catalog.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Response};
use serde::de::DeserializeOwned;
use storage_core::{Context, Error, ErrorKind, Result, keys};

use super::call::{Call, MAX_REPLY, json};
use super::oauth;
use super::sigv4::{self, Sender};
use crate::token_cache::Cache;
use crate::{Expiring, Transport, header};

const WHO: &str = "the catalog";

/// The token and headers for one catalog, which all of its tables share. An OAuth2 token is renewed
/// ahead of its end, and when it is refused.
pub struct Session {
    transport: Transport,
    sender: Arc<dyn Sender>,
    headers: HeaderMap,
    token: Option<Arc<Cache<HeaderValue>>>,
    table_token: Option<HeaderValue>,
    is_table_token_refused: AtomicBool,
}

impl Session {
    /// The session for the catalog in the context's properties. This does no I/O.
    pub fn shared(context: &Context, transport: &Transport) -> Result<Arc<Self>> {
        let properties = &context.properties;
        let settings: Vec<_> = properties
            .iter()
            .filter(|(name, _)| keys::CATALOG.iter().any(|key| key.matches(name)))
            .collect();
        let name = format!("{} {settings:?}", transport.identity());
        let make = || Self::new(context, transport.clone());
        context.shared.get_or_make(&name, make)
    }

    fn new(context: &Context, transport: Transport) -> Result<Self> {
        let properties = &context.properties;
        let headers = secret_headers(properties.members(&keys::CATALOG_HEADER))?;
        let given = properties.text(&keys::CATALOG_TOKEN)?;
        let given = given.map(oauth::bearer).transpose()?;
        let token = match oauth::token_call(properties, &headers)? {
            Some(call) => {
                let expires_at = None;
                let first = given.map(|value| Expiring { value, expires_at });
                let transport = transport.clone();
                let fetch = move || oauth::fetch_token(call.clone(), transport.clone());
                Some(Cache::renewing(first, fetch))
            }
            None => given.map(Cache::fixed),
        };
        let table_token = properties.text(&keys::CATALOG_TABLE_TOKEN)?;
        Ok(Self {
            sender: sigv4::sender(context, &transport)?,
            transport,
            headers,
            token: token.map(Arc::new),
            table_token: table_token.map(oauth::bearer).transpose()?,
            is_table_token_refused: false.into(),
        })
    }

    /// A session that sends a table's `token` until it is refused, and then shares this one's.
    pub fn for_table(&self, token: &str) -> Result<Self> {
        Ok(Self {
            transport: self.transport.clone(),
            sender: self.sender.clone(),
            headers: self.headers.clone(),
            token: self.token.clone(),
            table_token: Some(oauth::bearer(token)?),
            is_table_token_refused: false.into(),
        })
    }

    /// The `header.*` properties, which go with each call.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// As [`exchange`](Self::exchange), for a call that changes nothing and has a small JSON reply.
    pub async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<(T, HeaderMap)> {
        json(self.exchange(call, MAX_REPLY).await, WHO)
    }

    /// Sends `call` with the catalog's token, and once more with a new one if that is refused.
    /// Gives a successful reply of at most `limit` bytes. Any other is an error with its status,
    /// whose effect says whether the catalog may have acted.
    ///
    /// A call that has an `Authorization` of its own is sent with that alone.
    pub async fn exchange(&self, call: Call, limit: usize) -> Result<Response<Bytes>> {
        let is_authorized = call.headers.contains_key(AUTHORIZATION);
        let call = call.with_defaults(&self.headers);
        if is_authorized {
            return call.exchange(&self.transport, WHO, limit).await;
        }
        let send = |token: Option<&HeaderValue>| {
            let mut call = call.clone();
            if let Some(token) = token {
                call.headers.insert(AUTHORIZATION, token.clone());
            }
            call.exchange(&*self.sender, WHO, limit)
        };
        if self.table_token.is_some() && !self.is_table_token_refused.load(Relaxed) {
            match send(self.table_token.as_ref()).await {
                Err(error) if refuses_token(&error) => {
                    self.is_table_token_refused.store(true, Relaxed);
                }
                outcome => return outcome,
            }
        }
        let Some(tokens) = &self.token else {
            return send(None).await;
        };
        let mut token = tokens.get().await.map_err(Error::not_applied)?;
        let mut may_renew = true;
        loop {
            let refusal = match send(Some(&token.value)).await {
                Err(error) if refuses_token(&error) => error,
                outcome => {
                    token.note_accepted();
                    return outcome;
                }
            };
            if !std::mem::take(&mut may_renew) {
                return Err(refusal);
            }
            let renewed = tokens.replace(&token).await;
            token = renewed.map_err(Error::not_applied)?.ok_or(refusal)?;
        }
    }
}

fn refuses_token(error: &Error) -> bool {
    matches!(error.status(), Some(401 | 419))
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

/// Headers for a catalog. Any of them may be a key.
pub fn secret_headers<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Result<HeaderMap> {
    const MAX_HEADERS: usize = 256;
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        if headers.len() == MAX_HEADERS {
            let why = format!("more than {MAX_HEADERS} headers are set for the catalog");
            return Err(Error::new(ErrorKind::InvalidConfig, why));
        }
        let (name, mut value) = header(name, value)?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

//! The catalog's own tokens.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Catalog, error, json_reply};
use crate::{Reply, Request};

pub(super) struct Tokens {
    pub(super) lifetime: Duration,
    ends: HashMap<String, Instant>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            lifetime: Duration::from_secs(3600),
            ends: HashMap::new(),
        }
    }
}

impl Tokens {
    /// The client credentials grant.
    pub(super) fn issue(&mut self, request: &Request) -> Reply {
        let form: HashMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let field = |name: &str| form.get(name).map_or("", |value| value);
        let is_form = request.header("content-type") == Some("application/x-www-form-urlencoded");
        if !is_form || field("grant_type") != "client_credentials" {
            return json_reply(400, &json!({"error": "unsupported_grant_type"}));
        }
        if format!("{}:{}", field("client_id"), field("client_secret")) != Catalog::CREDENTIAL {
            return json_reply(401, &json!({"error": "invalid_client"}));
        }
        let (token, expires_in) = (self.new_token(), self.lifetime.as_secs());
        json_reply(
            200,
            &json!({"access_token": token, "token_type": "bearer", "expires_in": expires_in}),
        )
    }

    pub(super) fn new_token(&mut self) -> String {
        let token = format!("catalog-oauth-token-{}", self.ends.len());
        let end = Instant::now() + self.lifetime;
        self.ends.insert(token.clone(), end);
        token
    }

    pub(super) fn refusal(&self, request: &Request) -> Option<Reply> {
        let authorization = request.header("authorization").unwrap_or_default();
        let token = authorization.strip_prefix("Bearer ").unwrap_or_default();
        match self.ends.get(token) {
            _ if token == Catalog::TOKEN => None,
            Some(end) if Instant::now() < *end => None,
            Some(_) => Some(error(419, "AuthenticationTimeoutException")),
            None => Some(error(401, "NotAuthorizedException")),
        }
    }

    pub(super) fn expire_all(&mut self) {
        self.ends.values_mut().for_each(|end| *end = Instant::now());
    }
}

//! Authenticating with a user's `AuthManager`.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use iceberg::{Catalog, CatalogBuilder, Result};
use iceberg_catalog_rest::{AuthManager, AuthSession, HttpClient, HttpRequest, RestCatalogBuilder};
use storage_http::catalog::Call;

use crate::error::invalid;

/// `call`, with the headers that `session` gives it.
pub(super) async fn authenticate(session: &dyn AuthSession, call: Call) -> Result<Call> {
    let (head, body) = call.into_request().into_parts();
    let copy = http::Request::from_parts(head.clone(), body.clone());
    let mut signed = HttpRequest::new(copy.try_into()?);
    session.authenticate(&mut signed).await?;
    Ok(Call::from(http::Request::from_parts(head, body)).with_defaults(signed.headers()))
}

/// The client that a manager asks for tokens with. iceberg-rust makes one only for a catalog of
/// its own, so one is started here, and stopped before its first request.
pub(super) async fn token_client(properties: &HashMap<String, String>) -> Result<HttpClient> {
    let taker = ClientTaker::default();
    let stock = RestCatalogBuilder::default().with_auth_manager(taker.clone());
    let stock = stock.load("tokens", properties.clone()).await?;
    let stopped = stock.list_namespaces(None).await.err();
    let client = taker.0.get().cloned();
    client.ok_or_else(|| stopped.unwrap_or_else(|| invalid("the auth manager got no client")))
}

#[derive(Debug, Clone, Default)]
struct ClientTaker(Arc<OnceLock<HttpClient>>);

#[async_trait]
impl AuthManager for ClientTaker {
    async fn init_session(
        &self,
        client: &HttpClient,
        _: &HashMap<String, String>,
    ) -> Result<Box<dyn AuthSession>> {
        self.0.get_or_init(|| client.without_auth_session());
        Err(invalid("stopped"))
    }

    async fn catalog_session(
        &self,
        client: &HttpClient,
        properties: &HashMap<String, String>,
    ) -> Result<Arc<dyn AuthSession>> {
        self.init_session(client, properties).await.map(Arc::from)
    }
}

//! OAuth2 client credentials. The secret is a token, and is handed back as the access token, so
//! every server of a warehouse accepts it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::access::{Gate, authorization};
use crate::call::read_body;
use crate::error::Result;

const MAX_FORM_BYTES: usize = 64 << 10;
/// Iceberg Java renews by this.
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

pub(crate) async fn token(State(gate): State<Arc<Gate>>, request: Request) -> Result {
    gate.check_is_no_web_page(&request)?;
    let in_header = authorization(request.headers(), "Basic").and_then(|login| {
        let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
        Some(login.split_once(':')?.1.to_owned())
    });
    let body = read_body(request.into_body(), MAX_FORM_BYTES).await?;
    let form: HashMap<_, _> = url::form_urlencoded::parse(&body).collect();
    let field = |name| form.get(name).map(|value| value.to_string());
    let offered = match field("grant_type").as_deref() {
        Some("client_credentials") => {
            // The standard has a secret in the header encoded, and not every client does that.
            let decode = |secret| percent_decode_str(secret).decode_utf8_lossy().into_owned();
            let decoded = in_header.as_deref().map(decode);
            vec![field("client_secret"), in_header, decoded]
        }
        Some(EXCHANGE) => vec![field("subject_token")],
        _ => return Ok(failure(StatusCode::BAD_REQUEST, "unsupported_grant_type")),
    };
    let mut offered = offered.into_iter().flatten();
    let token = match offered.find(|token| gate.access_of(Some(token)).is_some()) {
        _ if !gate.has_tokens() => "not-needed".to_owned(),
        Some(token) => token,
        None => return Ok(failure(StatusCode::UNAUTHORIZED, "invalid_client")),
    };
    let granted = json!({
        "access_token": token,
        "token_type": "bearer",
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "expires_in": 3600,
    });
    Ok(([(CACHE_CONTROL, "no-store")], Json(granted)).into_response())
}

fn failure(status: StatusCode, error: &str) -> Response {
    let advice = "use `client_credentials`, with one of the catalog's tokens as the secret";
    (
        status,
        Json(json!({"error": error, "error_description": advice})),
    )
        .into_response()
}

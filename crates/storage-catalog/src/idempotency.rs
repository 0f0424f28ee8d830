//! `Idempotency-Key`. The key and its outcome are one commit of the catalog's log, so they hold
//! across servers and restarts.

use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use storage_iceberg::MetadataFile;
use uuid::Uuid;

use crate::call::Call;
use crate::error::{ErrorReply, Result};

/// The catalog remembers its last 200,000 changes.
pub(crate) const KEY_LIFETIME: &str = "PT5M";
const NOTE_FORMAT: u32 = 1;

/// Makes again the reply to a change that was applied, from the metadata that it wrote.
pub(crate) type Replay = fn(&Call, Option<MetadataFile>) -> Result;

/// What is stored with a key.
#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    /// A digest of the request.
    request: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    refused: Option<ErrorReply>,
}

/// Runs `change` under the call's key, if it has one. The first try costs no extra request.
pub(crate) async fn once<F: Future<Output = Result>>(
    call: Call,
    change: impl FnOnce(Call) -> F,
    replay: Replay,
) -> Result<Response> {
    let Some(key) = key(&call)? else {
        return change(call).await;
    };
    let request = digest(&call);
    let note = |refused| {
        let (format, request) = (NOTE_FORMAT, request.clone());
        serde_json::json!(Note {
            format,
            request,
            refused
        })
        .to_string()
    };
    let catalog = call.catalog.with_key(&key, note(None));
    let refusal = match change(Call {
        catalog,
        ..call.clone()
    })
    .await
    {
        Err(refusal) if refusal.is_refusal() => refusal,
        other => return other,
    };
    // Another copy may have caused the refusal, or may still be on its way.
    let in_doubt = "what became of this idempotency key cannot be told; delete no file";
    let closed = call
        .catalog
        .close_key(&key, &note(Some(refusal.clone())))
        .await;
    let Some(earlier) = closed.map_err(|cause| ErrorReply::unknown(in_doubt, cause))? else {
        return Err(refusal);
    };
    match serde_json::from_str::<Note>(&earlier.note) {
        Ok(note) if note.format == NOTE_FORMAT && note.request != request => Err(
            ErrorReply::bad_request("this idempotency key was used for another request"),
        ),
        Ok(Note {
            format: NOTE_FORMAT,
            refused,
            ..
        }) => match (refused, earlier.metadata) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(written)) => replay(&call, Some(written)),
            // It may have expired, and the protocol allows a later state.
            (None, None) => replay(&call, current_metadata(&call).await),
        },
        _ => Err(ErrorReply::unknown(in_doubt, "its note has another format")),
    }
}

async fn current_metadata(call: &Call) -> Option<MetadataFile> {
    let name = call.name().ok().filter(|it| !it.name.is_empty())?;
    call.catalog.metadata(call.kind, &name).await.ok()
}

fn key(call: &Call) -> Result<Option<String>> {
    let parse = |value: &axum::http::HeaderValue| Uuid::try_parse_ascii(value.as_bytes());
    let key = call.headers.get("idempotency-key").map(parse).transpose();
    let key = key.map_err(|_| ErrorReply::bad_request("an `Idempotency-Key` must be a UUID"))?;
    Ok(key.map(|key| key.to_string()))
}

/// A client may write the same JSON in another way when it resends it.
fn digest(call: &Call) -> String {
    let mut body = call.json::<Value>().unwrap_or_default();
    body.sort_all_objects();
    let target = call.uri.path_and_query().map_or("", |it| it.as_str());
    let digest = Sha256::digest(format!("{} {target} {body}", call.method));
    BASE64_STANDARD_NO_PAD.encode(&digest[..12])
}

//! Replies and errors in the JSON of Google's APIs.

use serde_json::Value;
use storage_core::Result;

use super::{MAX_DOCUMENT, Reply, WEB_PAGE, is_web_page};
use crate::{Element, xml};

impl Reply {
    /// The body as a JSON object. An error document goes through the error table, and anything
    /// else is `Corrupt`.
    pub async fn json(mut self) -> Result<Value> {
        let body = self.read(MAX_DOCUMENT).await?;
        match serde_json::from_slice::<Value>(&body) {
            Ok(value) if value.is_object() && value["error"].is_null() => Ok(value),
            _ if is_web_page(&body) => Err(self.malformed(WEB_PAGE)),
            _ => Err(
                match error_document(&body).filter(|root| root.name() == "Error") {
                    Some(document) => self.error_in(Some(&document), &body),
                    None => self.malformed("the reply is not a JSON object"),
                },
            ),
        }
    }
}

/// The body of a refusal. One in JSON becomes its twin in XML, with the first reason as its code.
pub(super) fn error_document(body: &[u8]) -> Option<Element> {
    let Ok(document) = serde_json::from_slice::<Value>(body) else {
        return Element::parse(body).ok();
    };
    let error = document.get("error").filter(|error| error.is_object())?;
    let reason = error["errors"][0]["reason"].as_str();
    // Google's testbench gives no reasons.
    let code = reason.or((error["code"] == 404).then_some("notFound"));
    let [code, message] = [code, error["message"].as_str()]
        .map(|text| xml::escape(text.filter(|text| xml::can_hold(text)).unwrap_or_default()));
    let twin = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    Element::parse(twin.as_bytes()).ok()
}

//! An object as the JSON API describes it.

use serde_json::{Value, json};
use storage_cloud::{Request, wire};
use storage_core::{Attributes, Metadata, Version};

use crate::generation;

pub(crate) const JSON: &str = "application/json; charset=UTF-8";

/// What the service gives an object that has none.
pub(crate) fn content_type(attributes: &Attributes) -> &str {
    let given = attributes.content_type.as_deref();
    given.unwrap_or("application/octet-stream")
}

/// The resource of a new object.
pub(crate) fn of(attributes: &Attributes) -> Value {
    let mut resource = json!({"contentType": content_type(attributes)});
    for (name, value) in [
        ("cacheControl", &attributes.cache_control),
        ("contentDisposition", &attributes.content_disposition),
        ("contentEncoding", &attributes.content_encoding),
        ("contentLanguage", &attributes.content_language),
    ] {
        if let Some(value) = value {
            resource[name] = json!(value);
        }
    }
    if !attributes.user.is_empty() {
        resource["metadata"] = json!(attributes.user);
    }
    resource
}

pub(crate) fn attach(request: Request, resource: &Value) -> Request {
    request
        .header("content-type", JSON)
        .body(resource.to_string())
}

/// Google writes numbers of 64 bits as strings. Not every emulator does.
pub(crate) fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

pub(crate) fn version(resource: &Value) -> Option<Version> {
    generation::parse(Some(&number(&resource["generation"])?.to_string()))
}

/// What a listing tells of an object.
pub(crate) fn summary(resource: &Value) -> Option<Metadata> {
    let size = match &resource["size"] {
        // Google's testbench leaves out a zero, as protocol buffers do.
        Value::Null => version(resource).map(|_| 0),
        size => number(size),
    };
    let metadata = Metadata::new(size?)
        .with_modified(resource["updated"].as_str().and_then(wire::time))
        .with_version(version(resource));
    Some(metadata)
}

/// All that a resource tells, if it is that of `key`.
pub(crate) fn metadata(resource: &Value, key: &str) -> Option<Metadata> {
    if resource["name"].as_str().is_some_and(|name| name != key) {
        return None;
    }
    let text = |name| {
        let text = resource[name].as_str().filter(|text| !text.is_empty());
        text.map(str::to_owned)
    };
    let mut attributes = Attributes::default();
    attributes.cache_control = text("cacheControl");
    attributes.content_disposition = text("contentDisposition");
    // The service names this one here, and leaves it out of a read.
    attributes.content_encoding = text("contentEncoding").filter(|name| name != "identity");
    attributes.content_language = text("contentLanguage");
    attributes.content_type = text("contentType");
    let user = resource["metadata"].as_object().into_iter().flatten();
    attributes.user = user
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase(), value.as_str()?.to_owned())))
        .collect();
    Some(summary(resource)?.with_attributes(attributes))
}

//! The JSON API's calls on objects.

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::failure::{Outcome, invalid};
use super::headers::{self, CONTENT, USER_PREFIX};
use super::resumable;
use super::store::{NO_SUCH_KEY, NewObject, Object, Store, check_generation};
use crate::serve::{Reply, Request};

pub(super) fn reply(status: u16, body: &Value) -> Reply {
    let reply = Reply::new(status).header("content-type", "application/json; charset=UTF-8");
    reply.body(body.to_string())
}

pub(super) fn resource(key: &str, object: &Object) -> Value {
    let updated = jiff::Timestamp::try_from(object.modified).expect("a recent time");
    let mut resource = json!({
        "kind": "storage#object", "name": key, "size": object.data.len().to_string(),
        "generation": object.generation.to_string(), "updated": format!("{updated:.3}"),
    });
    if object.key_hash.is_none() {
        resource["crc32c"] = json!(object.crc32c);
    }
    for (name, value) in &object.attributes {
        let value = json!(String::from_utf8_lossy(value.as_bytes()));
        match CONTENT.iter().find(|(header, _)| header == name) {
            Some((_, field)) => resource[field] = value,
            None => resource["metadata"][&name.as_str()[USER_PREFIX.len()..]] = value,
        }
    }
    resource
}

/// Takes the attributes from the resource in `body`, and returns that resource.
fn describe(new_object: &mut NewObject, body: &[u8]) -> Outcome<Value> {
    let resource: Value = serde_json::from_slice(body).map_err(|_| invalid("Bad JSON."))?;
    let content = CONTENT.map(|(header, field)| (header.to_owned(), &resource[field]));
    let user = resource["metadata"].as_object().into_iter().flatten();
    let user = user.map(|(name, value)| (format!("{USER_PREFIX}{name}"), value));
    let header = |(name, value): (String, &Value)| {
        Some((
            HeaderName::try_from(name).ok()?,
            value.as_str()?.parse().ok()?,
        ))
    };
    new_object.attributes =
        HeaderMap::from_iter(content.into_iter().chain(user).filter_map(header));
    Ok(resource)
}

pub(super) fn insert(store: &mut Store, request: &Request, mut new_object: NewObject) -> Outcome {
    if request.query("uploadType").as_deref() == Some("resumable") {
        describe(&mut new_object, &request.body)?;
        return resumable::start(store, request, new_object);
    }
    let (description, data) = related_parts(request).ok_or(invalid("Bad multipart body."))?;
    let description = describe(&mut new_object, &description)?;
    headers::check_crc(description["crc32c"].as_str(), &data)?;
    Ok(reply(
        200,
        &resource(&new_object.key, &store.publish(&new_object, data)?),
    ))
}

fn related_parts(request: &Request) -> Option<(Bytes, Bytes)> {
    let (_, boundary) = request.header("content-type")?.split_once("boundary=")?;
    let body = request
        .body
        .strip_suffix(format!("\r\n--{boundary}--\r\n").as_bytes())?;
    let after = |from: usize, mark: &str| {
        let found = body[from..]
            .windows(mark.len())
            .position(|bytes| bytes == mark.as_bytes());
        Some(from + found? + mark.len())
    };
    let first = after(0, "\r\n\r\n")?;
    let end = after(first, "\r\n")?;
    let second = after(end, "\r\n\r\n")?;
    Some((
        request.body.slice(first..end),
        request.body.slice(second..body.len()),
    ))
}

/// Takes two calls, so that every copy needs the token.
pub(super) fn rewrite(
    store: &mut Store,
    request: &Request,
    source: Object,
    mut new_object: NewObject,
) -> Outcome {
    let generation = request.query("sourceGeneration");
    if generation.is_some_and(|wanted| wanted != source.generation.to_string()) {
        return Err(NO_SUCH_KEY);
    }
    headers::check_key(request, headers::SOURCE_KEY, source.key_hash.as_deref())?;
    describe(&mut new_object, &request.body)?;
    let size = source.data.len().to_string();
    let mut progress = match request.query("rewriteToken").as_deref() {
        Some("half+way=") => {
            let resource = resource(&new_object.key, &store.publish(&new_object, source.data)?);
            json!({"done": true, "totalBytesRewritten": size, "resource": resource})
        }
        _ => json!({"done": false, "totalBytesRewritten": "1", "rewriteToken": "half+way="}),
    };
    progress["kind"] = json!("storage#rewriteResponse");
    progress["objectSize"] = json!(size);
    Ok(reply(200, &progress))
}

pub(super) fn delete(store: &mut Store, request: &Request, bucket: &str, key: &str) -> Outcome {
    check_generation(
        headers::if_generation(request)?,
        Some(store.object(bucket, key)?),
    )?;
    store.remove(bucket, key);
    Ok(Reply::new(204))
}

/// A page counts objects and folders together, and leaves out a list that is empty.
pub(super) fn list(store: &Store, request: &Request, bucket: &str, prefix: &str) -> Outcome {
    let start = request.query("startOffset").unwrap_or_default();
    let (token, folds) = (
        request.query("pageToken"),
        request.query("delimiter").is_some(),
    );
    let mut rows = Vec::new();
    for (key, object) in store.bucket(bucket)?.objects.range(start..) {
        rows.extend(key.strip_prefix(prefix).map(|rest| match rest.find('/') {
            Some(end) if folds => (&key[..=prefix.len() + end], None),
            _ => (&key[..], Some(object)),
        }));
    }
    rows.dedup_by_key(|(name, _)| *name);
    rows.retain(|(name, _)| Some(*name) > token.as_deref());
    let mut page = json!({"kind": "storage#objects"});
    if rows.len() > store.page_size {
        rows.truncate(store.page_size);
        page["nextPageToken"] = json!(rows[rows.len() - 1].0);
    }
    let items = rows
        .iter()
        .filter_map(|(key, object)| Some(resource(key, (*object)?)));
    let folders = rows
        .iter()
        .filter(|row| row.1.is_none())
        .map(|row| json!(row.0));
    for (name, list) in [
        ("items", Vec::from_iter(items)),
        ("prefixes", Vec::from_iter(folders)),
    ] {
        if !list.is_empty() {
            page[name] = list.into();
        }
    }
    Ok(reply(200, &page))
}

//! One page of a listing.

use http::Method;
use serde_json::Value;
use storage_core::{ErrorKind, ListEntry, ListPage, ListRequest, Location, Result};

use crate::address::MAX_KEY_BYTES;
use crate::bucket::Bucket;
use crate::resource;

const FIELDS: &str = "kind,nextPageToken,prefixes,items(name,size,generation,updated)";

pub(crate) async fn page(
    bucket: &Bucket,
    prefix: &Location,
    list: &ListRequest,
) -> Result<ListPage> {
    let start = list.key_start(prefix.key());
    if start.len() > MAX_KEY_BYTES {
        return Ok(ListPage::default());
    }
    let request = bucket
        .request(Method::GET, bucket.address.list_url(), prefix)
        .query("prefix", start)
        .query("fields", FIELDS)
        .query("prettyPrint", "false");
    // The limit is Google's default. fake-gcs-server has none, and repeats folders on every page.
    let mut request = match list.recursive {
        true => request
            .query("maxResults", "1000")
            .spare_connections(list.spare_connections),
        false => request.query("delimiter", "/"),
    };
    if let Some(key) = &list.start_after {
        request = request.query(
            "startOffset",
            &key[..key.floor_char_boundary(MAX_KEY_BYTES)],
        );
    }
    if let Some(token) = &list.token {
        request = request.query("pageToken", token);
    }
    let reply = match bucket.send_to_bucket(&request, prefix).await {
        // The bucket is there, so this is how the store says that the prefix is not.
        Err(error) if error.kind() == ErrorKind::NotFound && list.token.is_none() => {
            return Ok(ListPage::default());
        }
        sent => sent?,
    };
    let malformed = reply.malformed("the reply is not a listing of objects");
    let mut page = parse(&reply.json().await?).ok_or(malformed)?;
    // The offset itself is listed too.
    let start = list.start_after.as_deref();
    page.entries.retain(|row| Some(row.key()) != start);
    Ok(page)
}

fn parse(listing: &Value) -> Option<ListPage> {
    let rows = |name| match &listing[name] {
        Value::Null => Some(&[][..]),
        rows => rows.as_array().map(Vec::as_slice),
    };
    let has_rows = listing["items"].is_array() || listing["prefixes"].is_array();
    if !has_rows && listing["kind"] != "storage#objects" {
        return None;
    }
    let objects = rows("items")?.iter().map(|item| {
        let key = item["name"].as_str()?.to_owned();
        let metadata = resource::summary(item)?;
        Some(match key.ends_with('/') && metadata.size == 0 {
            true => ListEntry::Marker(key),
            false => ListEntry::Object(key, metadata),
        })
    });
    let folders = rows("prefixes")?.iter();
    let folders = folders.map(|key| Some(ListEntry::Prefix(key.as_str()?.to_owned())));
    let next = match &listing["nextPageToken"] {
        Value::Null => None,
        token => Some(token.as_str()?.to_owned()),
    };
    let entries = objects.chain(folders).collect::<Option<_>>()?;
    Some(ListPage::new(entries, next))
}

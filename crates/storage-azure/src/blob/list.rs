//! List Blobs.

use http::Method;
use storage_cloud::Element;
use storage_cloud::wire;
use storage_core::{
    Error, ErrorClass, ErrorKind, ListEntry, ListPage, ListRequest, Location, Metadata, Result,
};

use super::{BlobStore, read};
use crate::names;

/// Below Azure's 5,000, so that a page of blobs with 8 KiB of metadata each is still accepted.
const PAGE_SIZE: &str = "2500";

pub(super) async fn page(
    store: &BlobStore,
    prefix: &Location,
    options: &ListRequest,
) -> Result<ListPage> {
    let key_start = options.key_start(prefix.key());
    names::check_key(prefix.key())?;
    let mut request = store
        .on_container(Method::GET, prefix, "list")
        // Without a hierarchical namespace, only metadata tells a directory from an empty blob.
        .query("include", "metadata")
        .query("maxresults", PAGE_SIZE)
        .spare_connections(options.spare_connections);
    let start = options.start_after.as_deref().filter(|_| options.recursive);
    let optional = [
        ("prefix", Some(key_start.as_str())),
        ("delimiter", (!options.recursive).then_some("/")),
        (
            "startFrom",
            start.and_then(|key| safe_start(prefix.key(), key)),
        ),
        ("marker", options.token.as_deref()),
    ];
    for (name, value) in optional {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            request = request.query(name, value);
        }
    }
    let mut page = match store.send(&request).await {
        Ok(reply) => parse(&reply.xml("EnumerationResults").await?)?,
        Err(error) if error.code() == Some("PathNotFound") => ListPage::default(),
        Err(error) => return Err(error),
    };
    if options.for_delete && page.next.is_none() {
        page.entries.extend(own_directory(store, prefix).await?);
    }
    Ok(page)
}

/// As much of `key` as all of Azure's orders agree on, so that starting there skips nothing that
/// follows `key` in byte order. They differ over `/`, and beyond ASCII.
fn safe_start<'a>(prefix: &str, key: &'a str) -> Option<&'a str> {
    let rest = key.strip_prefix(prefix)?;
    let agreed = rest
        .bytes()
        .take_while(|b| (b'0'..=b'z').contains(b) && *b != b'\\');
    let length = agreed.count();
    (length > 0).then(|| &key[..prefix.len() + length])
}

/// The directory `d` is a blob of its own, which a listing of `d/` leaves out.
async fn own_directory(store: &BlobStore, prefix: &Location) -> Result<Option<ListEntry>> {
    let Some(key) = prefix.key().strip_suffix('/') else {
        return Ok(None);
    };
    match read::is_directory(store, &prefix.with_key(key)).await {
        Ok(found) => Ok(found.then(|| ListEntry::Marker(key.to_owned()))),
        Err(error) if error.class() == ErrorClass::Transient => Err(error),
        // It is absent, or outside what these credentials cover.
        Err(_) => Ok(None),
    }
}

fn parse(results: &Element) -> Result<ListPage> {
    let rows = results
        .child("Blobs")
        .ok_or_else(|| malformed("no `Blobs`"))?;
    let mut entries = Vec::new();
    for row in rows.elements() {
        match row.name() {
            "Blob" => entries.push(blob(row)?),
            "BlobPrefix" => entries.push(ListEntry::Prefix(name(row)?)),
            _ => {}
        }
    }
    let next = results
        .text_of("NextMarker")
        .filter(|next| !next.is_empty());
    Ok(ListPage::new(entries, next.map(str::to_owned)))
}

fn blob(row: &Element) -> Result<ListEntry> {
    let key = name(row)?;
    let properties = row.child("Properties");
    let properties = properties.ok_or_else(|| malformed("a blob with no `Properties`"))?;
    if properties.text_of("ResourceType") == Some("directory") {
        return Ok(ListEntry::Marker(key));
    }
    let size = properties.number("Content-Length")?;
    let size = size.ok_or_else(|| malformed("a blob with no size"))?;
    let is_flag = |item: &Element| {
        item.name().eq_ignore_ascii_case(names::DIRECTORY_FLAG)
            && item.text().eq_ignore_ascii_case("true")
    };
    let user_metadata = row.child("Metadata");
    if size == 0 && user_metadata.is_some_and(|items| items.elements().any(is_flag)) {
        return Ok(ListEntry::Marker(key));
    }
    let metadata = Metadata::new(size)
        .with_modified(properties.text_of("Last-Modified").and_then(wire::time))
        .with_version(properties.text_of("Etag").and_then(wire::version));
    Ok(ListEntry::Object(key, metadata))
}

/// A name that XML cannot hold comes percent-encoded, and says so.
fn name(row: &Element) -> Result<String> {
    let name = row
        .child("Name")
        .ok_or_else(|| malformed("a row with no `Name`"))?;
    match name.attribute("Encoded") {
        Some("true") => {
            wire::unescape(name.text()).ok_or_else(|| malformed("a badly encoded name"))
        }
        _ => Ok(name.text().to_owned()),
    }
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the listing has {what}"))
}

//! Listing a bucket.

use http::Method;
use storage_cloud::{Element, Request, wire};
use storage_core::{
    Error, ErrorKind, ListEntry, ListPage, ListRequest, Location, Metadata, Printable, Result,
};

use crate::address::MAX_KEY_BYTES;
use crate::bucket::{Bucket, Target};
use crate::extras::may_be_about_an_extra;
use crate::start_after::{PAST_ALL_KEYS, StartAfter};

/// What starts our page token: the rest is the store's token, or else the last key of the page.
const TOKEN: &str = "token:";
const AFTER: &str = "after:";

/// What a `+` stands for in a listed key. S3 means a space, and some look-alikes a `+`.
pub(crate) type Plus = &'static str;

pub(crate) async fn page(bucket: &Bucket, at: &Location, list: &ListRequest) -> Result<ListPage> {
    let start = list.key_start(at.key());
    if start.len() > MAX_KEY_BYTES {
        return Ok(ListPage::default());
    }
    let fetch = async |order: StartAfter| {
        let after = list.start_after.as_deref();
        let after = after.filter(|_| !bucket.address.is_express());
        let after = after.and_then(|key| order.bound(at.key(), key));
        Listing::fetch(bucket, at, &start, |request| position(request, list, after)).await
    };
    let known = bucket.start_after.get().copied();
    let is_first_start = known.is_none() && list.start_after.is_some();
    let may_refuse_start = is_first_start && !bucket.address.is_aws();
    let mut listing = match fetch(known.unwrap_or(StartAfter::ByteOrder)).await {
        // A store that keeps objects as files has no such folder.
        Err(error) if error.code() == Some("NoSuchKey") && list.token.is_none() => {
            return Ok(ListPage::default());
        }
        Err(error) if may_refuse_start && may_be_about_an_extra(&error) => {
            let listing = fetch(StartAfter::Unreliable).await?;
            bucket.start_after.get_or_init(|| StartAfter::Unreliable);
            return listing.into_page(bucket, at).await;
        }
        listing => listing?,
    };
    if is_first_start {
        let order = listing.start_after(bucket, at).await?;
        if *bucket.start_after.get_or_init(|| order) != StartAfter::ByteOrder {
            listing = fetch(order).await?;
        }
    }
    listing.into_page(bucket, at).await
}

fn position(request: Request, list: &ListRequest, after: Option<&str>) -> Request {
    let request = match list.recursive {
        true => request.spare_connections(list.spare_connections),
        false => request.query("delimiter", "/"),
    };
    let token = list.token.as_deref().unwrap_or_default();
    match (token.strip_prefix(TOKEN), token.strip_prefix(AFTER), after) {
        (Some(token), ..) => request.query("continuation-token", token),
        (_, Some(key), _) => request.query("start-after", key).query("marker", key),
        (.., Some(key)) => request.query(
            "start-after",
            &key[..key.floor_char_boundary(MAX_KEY_BYTES)],
        ),
        _ => request,
    }
}

/// The size of the object at `at`, if the store lists one.
pub(crate) async fn size_of(bucket: &Bucket, at: &Location) -> Result<Option<u64>> {
    let listing = Listing::first_of(bucket, at, at.key()).await?;
    let mut rows = listing.into_page(bucket, at).await?.entries.into_iter();
    Ok(rows.find_map(|row| match row {
        ListEntry::Object(key, metadata) if key == at.key() => Some(metadata.size),
        ListEntry::Marker(key) if key == at.key() => Some(0),
        _ => None,
    }))
}

struct Listing {
    document: Element,
    /// What the name of the server shows.
    order: Option<StartAfter>,
}

impl Listing {
    async fn fetch(
        bucket: &Bucket,
        at: &Location,
        prefix: &str,
        finish: impl Fn(Request) -> Request + Sync,
    ) -> Result<Self> {
        let finish = &finish;
        let sent = bucket.extras.list_version_2.try_with(|is_version_2| {
            bucket.send(Method::GET, Target::Bucket(at), move |mut request| {
                if is_version_2 {
                    // Unless keys are encoded, a control character in one spoils the page's XML.
                    request = request
                        .query("list-type", "2")
                        .query("encoding-type", "url");
                }
                finish(request.query("prefix", prefix))
            })
        });
        let reply = sent.await?;
        Ok(Self {
            order: StartAfter::of_server(reply.header("server")),
            document: reply.xml_having("ListBucketResult", "IsTruncated").await?,
        })
    }

    /// A store that goes by byte order has nothing to list past all keys.
    async fn start_after(&self, bucket: &Bucket, at: &Location) -> Result<StartAfter> {
        if let Some(order) = self.order {
            return Ok(order);
        }
        let end = format!("{}{PAST_ALL_KEYS}", at.key());
        let past_all = |request: Request| request.query("start-after", &end).query("max-keys", "1");
        let rest = Self::fetch(bucket, at, at.key(), past_all).await?;
        Ok(match rest.keys().next() {
            Some(_) => StartAfter::Unreliable,
            None => StartAfter::ByteOrder,
        })
    }

    /// A key sorts before all others that start with it.
    async fn first_of(bucket: &Bucket, at: &Location, prefix: &str) -> Result<Self> {
        Self::fetch(bucket, at, prefix, |request| request.query("max-keys", "1")).await
    }

    /// A look-alike may ignore the request to encode. One that obeys says so.
    fn is_encoded(&self) -> bool {
        let name = self.document.text_of("EncodingType");
        name.is_some_and(|name| name.trim().eq_ignore_ascii_case("url"))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        let rows = self.document.children("Contents");
        rows.filter_map(|row| row.text_of("Key"))
    }

    /// Some look-alikes put them all under one element.
    fn prefixes(&self) -> impl Iterator<Item = &str> {
        let rows = self.document.children("CommonPrefixes");
        rows.flat_map(|row| row.children("Prefix").map(Element::text))
    }

    /// Finds out, once for a bucket, under which reading of a `+` the store has the key.
    async fn plus(&self, bucket: &Bucket, at: &Location) -> Result<Plus> {
        if let Some(plus) = bucket.plus.get() {
            return Ok(plus);
        }
        let is_in_doubt = |text: &&str| text.contains('+') && wire::unescape(text).is_some();
        let in_doubt = self.keys().chain(self.prefixes()).find(is_in_doubt);
        let Some(text) = in_doubt.filter(|_| self.is_encoded()) else {
            return Ok(" ");
        };
        for plus in [" ", "+"] {
            let key = wire::unescape(&text.replace('+', plus)).unwrap_or_default();
            // A credential may be for the listed folder alone.
            if !key.starts_with(at.key()) {
                continue;
            }
            match Self::first_of(bucket, at, &key).await {
                Ok(found) if found.keys().any(|found| found.starts_with(text)) => {
                    return Ok(bucket.plus.get_or_init(|| plus));
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let why = "the store lists a key with a `+`, and has it under neither reading of that";
        Err(Error::new(ErrorKind::Contended, why))
    }

    async fn into_page(self, bucket: &Bucket, at: &Location) -> Result<ListPage> {
        let (plus, is_encoded) = (self.plus(bucket, at).await?, self.is_encoded());
        let mut page = ListPage::default();
        let mut decode = |text: &str| match is_encoded {
            false => Some(text.to_owned()),
            true if !text.contains(['%', '+']) => Some(text.to_owned()),
            true => wire::unescape(&text.replace('+', plus)).or_else(|| {
                let why = format!("`{}` is left out, as it is not UTF-8", Printable(text));
                let error = Error::new(ErrorKind::InvalidLocation, why);
                page.left_out.push(error.at(at));
                None
            }),
        };
        for row in self.document.children("Contents") {
            let Some(key) = decode(row.require("Key")?) else {
                continue;
            };
            page.entries
                .push(match (row.number("Size")?, key.ends_with('/')) {
                    (None | Some(0), true) => ListEntry::Marker(key),
                    (None, false) => return Err(corrupt("a listed object has no size")),
                    (Some(size), _) => {
                        let metadata = Metadata::new(size)
                            .with_modified(row.text_of("LastModified").and_then(wire::time))
                            .with_version(row.text_of("ETag").and_then(wire::version));
                        ListEntry::Object(key, metadata)
                    }
                });
        }
        let last_key = page.entries.last().map(|row| row.key().to_owned());
        let prefixes: Vec<_> = self.prefixes().filter_map(decode).collect();
        page.next = self.next(last_key.max(prefixes.last().cloned()))?;
        page.entries
            .extend(prefixes.into_iter().map(ListEntry::Prefix));
        Ok(page)
    }

    /// A store that has only the first version of the call gives no token.
    fn next(&self, last_key: Option<String>) -> Result<Option<String>> {
        let token = self.document.text_of("NextContinuationToken");
        let token = token.filter(|token| !token.is_empty());
        match (self.document.flag("IsTruncated")?, token, last_key) {
            (Some(false), ..) | (None, None, _) => Ok(None),
            (_, Some(token), _) => Ok(Some(format!("{TOKEN}{token}"))),
            (_, None, Some(key)) => Ok(Some(format!("{AFTER}{key}"))),
            (_, None, None) => Err(corrupt(
                "the listing is cut short, with nothing to go on by",
            )),
        }
    }
}

fn corrupt(why: &str) -> Error {
    Error::new(ErrorKind::Corrupt, why)
}

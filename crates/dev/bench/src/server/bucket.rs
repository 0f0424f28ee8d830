//! As much of S3 as the measured clients use. It checks no signature.
//!
//! So as to cost little beside the client, it makes up the bytes that it serves, and keeps only a
//! checksum of those that it is sent.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::ops::{Bound, Range};

use anyhow::{Context, Result};
use bytes::Bytes;
use hyper::Response;
use hyper::http::request::Parts;
use hyper::http::response::Builder;
use md5::{Digest as _, Md5};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use crate::data::{self, KIB};
use crate::work::Objects;

const PIECE: u64 = 128 * KIB;
const PAGE: usize = 1000;
const ETAG: &str = "\"5ca1ab1e-1\"";

type Reply = Response<Box<dyn Iterator<Item = Bytes> + Send>>;

pub struct Call {
    pub head: Parts,
    pub key: String,
    query: HashMap<String, String>,
    /// The body of a POST.
    pub document: String,
}

impl Call {
    pub fn new(head: Parts) -> Self {
        let key = head.uri.path().splitn(3, '/').nth(2).unwrap_or_default();
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Self {
            key: percent_decode_str(key).decode_utf8_lossy().into_owned(),
            query: query.into_owned().collect(),
            document: String::new(),
            head,
        }
    }

    pub fn is_listing(&self) -> bool {
        self.query.contains_key("list-type")
    }

    fn query(&self, name: &str) -> Option<&str> {
        self.query
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn elements(&self, name: &str) -> Vec<&str> {
        let open = format!("<{name}>");
        let starts = self.document.split(&open).skip(1);
        starts.filter_map(|rest| rest.split('<').next()).collect()
    }
}

#[derive(Clone)]
pub struct Digest {
    size: u64,
    crc: crc_fast::Digest,
}

impl Default for Digest {
    fn default() -> Self {
        let crc = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
        Self { size: 0, crc }
    }
}

impl Digest {
    pub fn update(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        self.crc.update(bytes);
    }
}

struct Object {
    size: u64,
    /// Of an object that a client wrote.
    crc: Option<u32>,
    /// What a listing gives in place of [`ETAG`].
    etag: Option<String>,
}

pub struct Bucket {
    objects: Mutex<BTreeMap<String, Object>>,
    /// The bytes of those objects that are not made up.
    files: HashMap<String, Bytes>,
    /// By key and part number: no measurement uploads a key twice.
    parts: Mutex<HashMap<(String, String), Digest>>,
}

impl Bucket {
    pub fn new(objects: Objects) -> Self {
        let objects = objects.into_iter().map(|(key, size)| {
            (
                key,
                Object {
                    size,
                    crc: None,
                    etag: None,
                },
            )
        });
        Self {
            objects: Mutex::new(objects.collect()),
            files: HashMap::new(),
            parts: Mutex::default(),
        }
    }

    pub fn of_files(files: HashMap<String, Bytes>) -> Self {
        let sizes = files
            .iter()
            .map(|(key, all)| (key.clone(), all.len() as u64));
        let sized = Self::new(sizes.collect());
        Self { files, ..sized }
    }

    /// As S3 does for what was written in one request.
    pub fn list_md5s(&mut self) {
        for (key, object) in self.objects.get_mut() {
            let mut md5 = Md5::new();
            data::pieces(key, 0..object.size, PIECE).for_each(|piece| md5.update(piece));
            object.etag = Some(format!(
                "\"{:032x}\"",
                u128::from_be_bytes(md5.finalize().into())
            ));
        }
    }

    pub fn digests(&self) -> BTreeMap<String, (u64, u32)> {
        let digest = |(key, object): (&String, &Object)| {
            let crc = object
                .crc
                .unwrap_or_else(|| data::checksum(key, object.size));
            (key.clone(), (object.size, crc))
        };
        self.objects.lock().iter().map(digest).collect()
    }

    pub fn answer(&self, call: &Call, body: Digest) -> Result<Reply> {
        let has = |name| call.query.contains_key(name);
        match call.head.method.as_str() {
            "GET" if call.is_listing() => self.list(call),
            "GET" | "HEAD" if !call.key.is_empty() => self.read(call),
            "PUT" => {
                match call.query("partNumber") {
                    Some(number) => drop(
                        self.parts
                            .lock()
                            .insert((call.key.clone(), number.into()), body),
                    ),
                    None => self.publish(call, body),
                }
                text(status(200).header("etag", ETAG), String::new())
            }
            "POST" if has("uploads") => xml(
                200,
                "InitiateMultipartUploadResult",
                "<UploadId>1</UploadId>",
            ),
            "POST" if has("uploadId") => self.complete(call),
            "POST" if has("delete") => self.delete_many(call),
            "DELETE" => {
                self.objects.lock().remove(&call.key);
                text(status(204), String::new())
            }
            _ => error(501, "NotImplemented"),
        }
    }

    fn read(&self, call: &Call) -> Result<Reply> {
        let Some(size) = self.objects.lock().get(&call.key).map(|object| object.size) else {
            return error(404, "NoSuchKey");
        };
        let (reply, range) = match call.head.headers.get("range") {
            None => (status(200), 0..size),
            Some(header) => {
                let range = resolve(header.to_str()?, size).context("a malformed range")?;
                if range.is_empty() {
                    return error(416, "InvalidRange");
                }
                let span = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                (status(206).header("content-range", span), range)
            }
        };
        let reply = reply
            .header("content-length", range.end - range.start)
            .header("etag", ETAG)
            .header("last-modified", "Wed, 01 Jan 2025 00:00:00 GMT");
        let Some(file) = self.files.get(&call.key) else {
            return Ok(reply.body(Box::new(data::pieces(&call.key, range, PIECE)) as _)?);
        };
        let mut rest = file.slice(range.start as usize..range.end as usize);
        let next = move || (!rest.is_empty()).then(|| rest.split_to(rest.len().min(PIECE as _)));
        Ok(reply.body(Box::new(std::iter::from_fn(next)) as _)?)
    }

    fn publish(&self, call: &Call, digest: Digest) {
        let object = Object {
            size: digest.size,
            crc: Some(digest.crc.finalize() as u32),
            etag: None,
        };
        self.objects.lock().insert(call.key.clone(), object);
    }

    fn complete(&self, call: &Call) -> Result<Reply> {
        let mut whole = Digest::default();
        for number in call.elements("PartNumber") {
            let Some(part) = self.parts.lock().remove(&(call.key.clone(), number.into())) else {
                return error(400, "InvalidPart");
            };
            whole.size += part.size;
            whole.crc.combine(&part.crc);
        }
        self.publish(call, whole);
        let result = format!("<Key>{}</Key><ETag>{ETAG}</ETag>", call.key);
        xml(200, "CompleteMultipartUploadResult", &result)
    }

    fn delete_many(&self, call: &Call) -> Result<Reply> {
        let is_quiet = call.elements("Quiet") == ["true"];
        let (mut objects, mut rows) = (self.objects.lock(), String::new());
        for key in call.elements("Key") {
            objects.remove(key);
            if !is_quiet {
                write!(rows, "<Deleted><Key>{key}</Key></Deleted>")?;
            }
        }
        xml(200, "DeleteResult", &rows)
    }

    /// The keys of `work.rs` need no escaping, and sort before `~`.
    fn list(&self, call: &Call) -> Result<Reply> {
        let prefix = call.query("prefix").unwrap_or_default();
        let page = call
            .query("max-keys")
            .map_or(Ok(PAGE), str::parse)?
            .clamp(1, PAGE);
        let after = call
            .query("continuation-token")
            .or(call.query("start-after"));
        let mut after = after.unwrap_or_default().max(prefix).to_owned();
        let objects = self.objects.lock();
        let next = |after: &str| {
            let mut rest = objects.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
            rest.next().filter(|(key, _)| key.starts_with(prefix))
        };
        let (mut rows, mut count) = (String::new(), 0);
        while count < page
            && let Some((key, object)) = next(&after)
        {
            count += 1;
            match call
                .query("delimiter")
                .and_then(|_| key[prefix.len()..].find('/'))
            {
                Some(slash) => {
                    let folder = &key[..=prefix.len() + slash];
                    write!(
                        rows,
                        "<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>"
                    )?;
                    after = format!("{folder}~");
                }
                None => {
                    write!(
                        rows,
                        "<Contents><Key>{key}</Key><LastModified>2025-01-01T00:00:00.000Z</LastModified>\
                         <ETag>{}</ETag><Size>{}</Size><StorageClass>STANDARD</StorageClass></Contents>",
                        object.etag.as_deref().unwrap_or(ETAG),
                        object.size
                    )?;
                    after.clone_from(key);
                }
            }
        }
        let has_more = next(&after).is_some();
        write!(
            rows,
            "<KeyCount>{count}</KeyCount><IsTruncated>{has_more}</IsTruncated>"
        )?;
        if has_more {
            write!(
                rows,
                "<NextContinuationToken>{after}</NextContinuationToken>"
            )?;
        }
        xml(200, "ListBucketResult", &rows)
    }
}

fn resolve(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => size.saturating_sub(count.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()? + 1),
    })
}

fn status(status: u16) -> Builder {
    Response::builder().status(status)
}

fn text(reply: Builder, body: String) -> Result<Reply> {
    let reply = reply.header("content-length", body.len());
    Ok(reply.body(Box::new(std::iter::once(Bytes::from(body))) as _)?)
}

fn xml(code: u16, root: &str, content: &str) -> Result<Reply> {
    let reply = status(code).header("content-type", "application/xml");
    text(
        reply,
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?><{root}>{content}</{root}>"),
    )
}

fn error(status: u16, code: &str) -> Result<Reply> {
    xml(status, "Error", &format!("<Code>{code}</Code>"))
}

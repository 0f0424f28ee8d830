//! What the server remembers.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use bytes::Bytes;
use http::HeaderMap;

use super::auth::Grant;
use super::failure::{Failure, Outcome};
use super::headers;
use super::multipart::Upload;
use super::resumable::Session;
use crate::serve::{Reply, Request};

pub(super) struct Store {
    pub buckets: HashMap<String, Bucket>,
    pub uploads: HashMap<String, Upload>,
    pub sessions: HashMap<String, Session>,
    pub tokens: HashMap<String, Grant>,
    pub tokens_issued: usize,
    pub page_size: usize,
    pub persist_limit: usize,
    last_generation: u64,
}

#[derive(Default)]
pub(super) struct Bucket {
    pub objects: BTreeMap<String, Object>,
    pub is_public: bool,
    pub requester_pays: bool,
}

#[derive(Clone)]
pub(super) struct Object {
    pub data: Bytes,
    pub generation: u64,
    pub modified: SystemTime,
    pub crc32c: String,
    pub attributes: HeaderMap,
    /// The SHA-256 of the customer's key.
    pub key_hash: Option<String>,
}

/// An object to be: all that the request which starts a write says of it.
#[derive(Clone)]
pub(super) struct NewObject {
    pub bucket: String,
    pub key: String,
    pub if_generation: Option<u64>,
    pub attributes: HeaderMap,
    pub key_hash: Option<String>,
}

impl NewObject {
    pub(super) fn plain(bucket: &str, key: &str) -> Self {
        Self {
            bucket: bucket.to_owned(),
            key: key.to_owned(),
            if_generation: None,
            attributes: HeaderMap::new(),
            key_hash: None,
        }
    }

    pub(super) fn of(request: &Request, bucket: &str, key: &str) -> Outcome<Self> {
        let key_hash = headers::customer_key(request, headers::KEY)?;
        Ok(Self {
            if_generation: headers::if_generation(request)?,
            attributes: headers::attributes(request),
            key_hash,
            ..Self::plain(bucket, key)
        })
    }
}

impl Object {
    /// Opaque, as a real one is for composite and encrypted objects.
    pub(super) fn etag(&self) -> String {
        format!("\"{:032x}\"", self.generation.reverse_bits())
    }

    /// Adds the headers that identify this generation.
    pub(super) fn describe(&self, reply: Reply) -> Reply {
        let encoding = self.attributes.get("content-encoding");
        let encoding = encoding.and_then(|value| value.to_str().ok());
        reply
            .header("etag", self.etag())
            .header("x-goog-generation", self.generation)
            .header("x-goog-metageneration", 1)
            .header("x-goog-hash", format!("crc32c={}", self.crc32c))
            .header("x-goog-stored-content-length", self.data.len())
            .header(
                "x-goog-stored-content-encoding",
                encoding.unwrap_or("identity"),
            )
    }
}

impl Store {
    pub(super) fn new() -> Self {
        Self {
            buckets: HashMap::new(),
            uploads: HashMap::new(),
            sessions: HashMap::new(),
            tokens: HashMap::new(),
            tokens_issued: 0,
            page_size: 1000,
            persist_limit: usize::MAX,
            last_generation: 1_700_000_000_000_000,
        }
    }

    pub(super) fn bucket(&self, name: &str) -> Outcome<&Bucket> {
        let missing = Failure(404, "NoSuchBucket", "No such bucket.");
        self.buckets.get(name).ok_or(missing)
    }

    pub(super) fn object(&self, bucket: &str, key: &str) -> Outcome<&Object> {
        self.bucket(bucket)?.objects.get(key).ok_or(NO_SUCH_KEY)
    }

    pub(super) fn remove(&mut self, bucket: &str, key: &str) {
        if let Some(bucket) = self.buckets.get_mut(bucket) {
            bucket.objects.remove(key);
        }
    }

    /// Checks the new object's precondition and stores the object, in one step.
    pub(super) fn publish(&mut self, new_object: &NewObject, data: Bytes) -> Outcome<Object> {
        let live = self
            .bucket(&new_object.bucket)?
            .objects
            .get(&new_object.key);
        check_generation(new_object.if_generation, live)?;
        self.last_generation += fastrand::u64(1..1000);
        let object = Object {
            crc32c: headers::crc32c(&data),
            data,
            generation: self.last_generation,
            modified: SystemTime::now(),
            attributes: new_object.attributes.clone(),
            key_hash: new_object.key_hash.clone(),
        };
        let bucket = self.buckets.entry(new_object.bucket.clone()).or_default();
        bucket
            .objects
            .insert(new_object.key.clone(), object.clone());
        Ok(object)
    }
}

pub(super) const NO_SUCH_KEY: Failure = Failure(404, "NoSuchKey", "No such object.");
const PRECONDITION_FAILED: Failure =
    Failure(412, "PreconditionFailed", "A precondition did not hold.");

/// Generation 0 stands for no object.
pub(super) fn check_generation(wanted: Option<u64>, live: Option<&Object>) -> Outcome<()> {
    match wanted {
        Some(wanted) if wanted != live.map_or(0, |o| o.generation) => Err(PRECONDITION_FAILED),
        _ => Ok(()),
    }
}

pub(super) fn random_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(64)
        .collect()
}

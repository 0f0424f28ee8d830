//! Multipart uploads, which take parts in any order and no preconditions.

use std::collections::HashMap;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;

use super::failure::{Failure, NO_SUCH_UPLOAD, Outcome, element, invalid, result};
use super::headers;
use super::store::{NewObject, Store, random_id};
use crate::serve::{Reply, Request};

const MIN_PART: usize = 5 << 20;

pub(super) struct Upload {
    new_object: NewObject,
    parts: HashMap<u32, (String, Bytes)>,
}

#[derive(Deserialize)]
struct Completion {
    #[serde(rename = "Part")]
    parts: Vec<NamedPart>,
}

#[derive(Deserialize)]
struct NamedPart {
    #[serde(rename = "PartNumber")]
    number: u32,
    #[serde(rename = "ETag")]
    etag: String,
}

pub(super) fn start(store: &mut Store, request: &Request, new_object: NewObject) -> Outcome {
    refuse_precondition(request)?;
    // Real ids are base64, so a client must escape them.
    let id = format!("{}+/=", random_id());
    let fields = names(&new_object) + &element("UploadId", &id);
    let parts = HashMap::new();
    store.uploads.insert(id, Upload { new_object, parts });
    Ok(result("InitiateMultipartUploadResult", &fields))
}

pub(super) fn carry_on(
    store: &mut Store,
    request: &Request,
    id: &str,
    bucket: &str,
    key: &str,
) -> Outcome {
    refuse_precondition(request)?;
    let upload = store.uploads.get_mut(id);
    let upload =
        upload.filter(|upload| upload.new_object.bucket == bucket && upload.new_object.key == key);
    let upload = upload.ok_or(NO_SUCH_UPLOAD)?;
    if request.method == Method::DELETE {
        store.uploads.remove(id);
        return Ok(Reply::new(204));
    }
    headers::check_key(request, headers::KEY, upload.new_object.key_hash.as_deref())?;
    match request.method {
        Method::PUT => upload.add_part(request),
        Method::POST => {
            let (data, new_object) = (upload.assemble(request)?, upload.new_object.clone());
            let object = store.publish(&new_object, data)?;
            store.uploads.remove(id);
            let fields = names(&new_object) + &element("ETag", object.etag());
            Ok(object.describe(result("CompleteMultipartUploadResult", &fields)))
        }
        _ => Err(invalid("Listing parts is not modelled.")),
    }
}

impl Upload {
    fn add_part(&mut self, request: &Request) -> Outcome {
        let number = request.query("partNumber").and_then(|n| n.parse().ok());
        let number = number.filter(|number| (1..=10_000).contains(number));
        let number = number.ok_or(invalid("Parts are numbered from 1 to 10,000."))?;
        headers::check_crc(request.header("x-goog-hash"), &request.body)?;
        // It follows from the content, as the real one does: a late duplicate changes nothing.
        let etag = format!("{:032x}", crc_fast::crc32_iscsi(&request.body));
        let reply = Reply::new(200).header("etag", format!("\"{etag}\""));
        self.parts.insert(number, (etag, request.body.clone()));
        Ok(reply)
    }

    fn assemble(&self, request: &Request) -> Outcome<Bytes> {
        let Completion { parts } = quick_xml::de::from_str(&request.text())
            .map_err(|_| Failure(400, "MalformedXML", "Bad XML."))?;
        if !parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(Failure(400, "InvalidPartOrder", "Parts must ascend."));
        }
        let mut pieces = Vec::new();
        for part in &parts {
            match self.parts.get(&part.number) {
                Some((etag, data)) if etag == part.etag.trim_matches('"') => pieces.push(&data[..]),
                _ => return Err(Failure(400, "InvalidPart", "No such part.")),
            }
        }
        if pieces
            .iter()
            .rev()
            .skip(1)
            .any(|data| data.len() < MIN_PART)
        {
            return Err(invalid("Only the last part may be under 5 MiB."));
        }
        Ok(pieces.concat().into())
    }
}

fn refuse_precondition(request: &Request) -> Outcome<()> {
    match headers::if_generation(request)? {
        Some(_) => Err(invalid("Multipart uploads take no preconditions.")),
        None => Ok(()),
    }
}

fn names(new_object: &NewObject) -> String {
    element("Bucket", &new_object.bucket) + &element("Key", &new_object.key)
}

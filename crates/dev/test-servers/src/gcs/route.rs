//! From a request to the call that it makes.

use http::Method;
use percent_encoding::percent_decode_str;

use super::failure::{Failure, Outcome, invalid};
use super::store::{NewObject, Store, random_id};
use super::{auth, download, json, multipart, resumable};
use crate::serve::{Reply, Request};

pub(super) const REQUEST_ID: &str = "x-guploader-uploadid";

pub(super) fn answer(store: &mut Store, request: &Request) -> Reply {
    let path = request.path();
    let reply = match path
        .trim_start_matches("/upload")
        .strip_prefix("/storage/v1/b/")
    {
        _ if path == auth::TOKEN_PATH => auth::exchange_assertion(store, request),
        _ if path == "/batch/storage/v1" => invalid("Batches are not modelled.").in_json(),
        Some(rest) => json_call(store, request, rest).unwrap_or_else(Failure::in_json),
        None => xml_call(store, request).unwrap_or_else(Failure::in_xml),
    };
    if reply.headers.contains_key(REQUEST_ID) {
        return reply;
    }
    // Replies about a resumable upload give its secret id as the request's id.
    let id = request.query("upload_id").unwrap_or_else(random_id);
    reply.header(REQUEST_ID, id)
}

fn json_call(store: &mut Store, request: &Request, path: &str) -> Outcome {
    if let Some(id) = request.query("upload_id") {
        return resumable::resume(store, request, &id);
    }
    let names: Vec<_> = path.split('/').map(decoded).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let named = request
        .query("name")
        .or(request.query("prefix"))
        .unwrap_or_default();
    let key = names.get(2).copied().unwrap_or(&named);
    auth::authorize(store, request, names[0], key)?;
    match (request.method.as_str(), &names[..]) {
        ("GET", [bucket, "o"]) => json::list(store, request, bucket, key),
        ("POST", [bucket, "o"]) => {
            json::insert(store, request, NewObject::of(request, bucket, key)?)
        }
        ("GET", [bucket, "o", _]) => Ok(json::reply(
            200,
            &json::resource(key, store.object(bucket, key)?),
        )),
        ("DELETE", [bucket, "o", _]) => json::delete(store, request, bucket, key),
        ("POST", [bucket, "o", _, "rewriteTo", "b", to_bucket, "o", to]) => {
            auth::authorize(store, request, to_bucket, to)?;
            let source = store.object(bucket, key)?.clone();
            json::rewrite(
                store,
                request,
                source,
                NewObject::of(request, to_bucket, to)?,
            )
        }
        _ => Err(invalid("This call is not modelled.")),
    }
}

fn xml_call(store: &mut Store, request: &Request) -> Outcome {
    let path = decoded(&request.path()[1..]);
    let (bucket, key) = path.split_once('/').ok_or(invalid("No object is named."))?;
    auth::authorize(store, request, bucket, key)?;
    if let Some(id) = request.query("uploadId") {
        return multipart::carry_on(store, request, &id, bucket, key);
    }
    let new_object = || NewObject::of(request, bucket, key);
    match request.method {
        Method::GET | Method::HEAD => download::read(store.object(bucket, key)?, request),
        Method::PUT => Ok(store
            .publish(&new_object()?, request.body.clone())?
            .describe(Reply::new(200))),
        Method::POST if request.query("uploads").is_some() => {
            multipart::start(store, request, new_object()?)
        }
        _ => Err(invalid("This call is not modelled.")),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

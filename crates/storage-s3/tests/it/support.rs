//! Handles, and the replies of a store that behaves.

use std::sync::LazyLock;

use storage_io::{Bytes, Error, Result, Storage};
use storage_test_servers::{Reply, Request, Scripted};

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const ONE_ATTEMPT: (&str, &str) = ("retry.max-attempts", "1");
pub(crate) const MARK: &str = "x-amz-meta-storagewritemark";

/// Just enough for an upload of two parts.
pub(crate) fn two_parts() -> Bytes {
    static DATA: LazyLock<Bytes> = LazyLock::new(|| vec![7; 5 * MIB + 1].into());
    DATA.clone()
}

/// Static keys, quick retries, and nothing from the environment. `more` wins.
pub(crate) fn properties(endpoint: &str, more: &[(&str, &str)]) -> Vec<(String, String)> {
    let base = [
        ("s3.endpoint", endpoint),
        ("s3.region", "us-east-1"),
        ("s3.access-key-id", "AKIATEST"),
        ("s3.secret-access-key", "test-secret"),
        ("s3.disable-config-load", "true"),
        ("s3.disable-ec2-metadata", "true"),
        ("s3.conditional-delete", "true"),
        ("io.part-size", "5MiB"),
        ("io.hedge-reads", "false"),
        ("retry.max-attempts", "3"),
        ("retry.min-wait", "1ms"),
        ("retry.max-wait", "2ms"),
    ];
    let kept = base
        .iter()
        .filter(|(k, _)| more.iter().all(|(m, _)| m != k));
    kept.chain(more)
        .filter(|(_, value)| !value.is_empty())
        .map(|&(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

pub(crate) fn handle(server: &Scripted, more: &[(&str, &str)]) -> Storage {
    Storage::from_properties(properties(&server.url(), more)).unwrap()
}

/// The error of a bad setting, whether it comes on building the handle or on opening a bucket.
pub(crate) fn config_error(more: &[(&str, &str)]) -> Error {
    Storage::from_properties(properties("http://127.0.0.1:1", more))
        .and_then(|storage| storage.capabilities("s3://b/k"))
        .expect_err("the settings are refused")
}

/// Each sort of request that the backend makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Get,
    Head,
    Put,
    List,
    Delete,
    Batch,
    Copy,
    Start,
    Part,
    Complete,
    Abort,
}

impl Call {
    /// All that a caller can ask for. An abort only follows a failure.
    pub(crate) const ALL: [Self; 10] = [
        Self::Get,
        Self::Head,
        Self::Put,
        Self::List,
        Self::Delete,
        Self::Batch,
        Self::Copy,
        Self::Start,
        Self::Part,
        Self::Complete,
    ];

    pub(crate) fn of(request: &Request) -> Self {
        let has = |name| request.query(name).is_some();
        match request.method.as_str() {
            "HEAD" => Self::Head,
            "GET" if has("prefix") => Self::List,
            "GET" => Self::Get,
            "PUT" if has("partNumber") => Self::Part,
            "PUT" if request.header("x-amz-copy-source").is_some() => Self::Copy,
            "PUT" => Self::Put,
            "POST" if has("delete") => Self::Batch,
            "POST" if has("uploads") => Self::Start,
            "POST" => Self::Complete,
            "DELETE" if has("uploadId") => Self::Abort,
            _ => Self::Delete,
        }
    }

    /// Whether this request changes what readers see.
    pub(crate) fn publishes(self) -> bool {
        use Call::*;
        matches!(self, Put | Delete | Batch | Copy | Complete)
    }

    /// Has the handle make this request, on `s3://b/k`.
    pub(crate) async fn make(self, storage: &Storage) -> Result<()> {
        let at = "s3://b/k";
        match self {
            Self::Get => storage.read(at).range(1..3).await.map(drop),
            Self::Head => storage.stat(at).await.map(drop),
            Self::Put => storage.write(at, "hello").await.map(drop),
            Self::List => storage.list("s3://b/d").await.map(drop),
            Self::Delete => storage.delete(at).await,
            Self::Batch => {
                let report = storage
                    .delete_many([at, "s3://b/k2"])
                    .await
                    .unwrap_or_else(storage_io::DeleteReport::from);
                report.failed.into_iter().next().map_or(Ok(()), Err)
            }
            Self::Copy => storage.copy("s3://b/source", at).await.map(drop),
            _ => storage.write(at, two_parts()).await.map(drop),
        }
    }
}

pub(crate) fn calls(server: &Scripted) -> Vec<Call> {
    server.requests().iter().map(Call::of).collect()
}

pub(crate) fn sent(server: &Scripted, call: Call) -> Vec<Request> {
    let mut requests = server.requests();
    requests.retain(|request| Call::of(request) == call);
    requests
}

/// An object with the version `v1`, or the range of it that `request` asks for.
pub(crate) fn object(request: &Request, data: &'static str) -> Reply {
    let range = request
        .header("range")
        .and_then(|r| r.strip_prefix("bytes="));
    let size = data.len();
    let reply = match range.and_then(|range| range.split_once('-')) {
        None => Reply::ok(data),
        Some((first, last)) => {
            let first: usize = first.parse().unwrap();
            if first >= size {
                return Reply::xml_error(416, "InvalidRange");
            }
            let last = last.parse().unwrap_or(usize::MAX).min(size - 1);
            Reply::new(206)
                .header("content-range", format!("bytes {first}-{last}/{size}"))
                .body(&data[first..=last])
        }
    };
    reply.header("etag", "\"v1\"")
}

pub(crate) fn xml(root: &str, inner: &str) -> Reply {
    Reply::ok(format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <{root} xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">{inner}</{root}>"
    ))
}

/// A page of `keys`, which are already URL-encoded.
pub(crate) fn page(keys: &[&str], next: Option<&str>) -> Reply {
    let mut inner = "<EncodingType>url</EncodingType>".to_owned();
    for key in keys {
        inner += &format!("<Contents><Key>{key}</Key><Size>0</Size></Contents>");
    }
    inner += &format!("<IsTruncated>{}</IsTruncated>", next.is_some());
    if let Some(token) = next {
        inner += &format!("<NextContinuationToken>{token}</NextContinuationToken>");
    }
    xml("ListBucketResult", &inner)
}

/// A store in which every key holds `hello`, and every change succeeds.
pub(crate) fn agreeable(request: &Request) -> Reply {
    let etag = "<ETag>&quot;v2&quot;</ETag>";
    match Call::of(request) {
        Call::Get | Call::Head => object(request, "hello"),
        Call::Put | Call::Part => Reply::new(200).header("etag", "\"v2\""),
        Call::List => page(&["d/f"], None),
        Call::Delete | Call::Abort => Reply::new(204),
        Call::Batch => xml("DeleteResult", ""),
        Call::Copy => xml("CopyObjectResult", etag),
        Call::Start => xml("InitiateMultipartUploadResult", "<UploadId>u/1+</UploadId>"),
        Call::Complete => xml("CompleteMultipartUploadResult", etag),
    }
}

/// An agreeable store, but for one sort of request.
pub(crate) fn answering(call: Call, reply: Reply) -> impl FnMut(&Request) -> Reply + Send {
    move |request| match Call::of(request) == call {
        true => reply.clone(),
        false => agreeable(request),
    }
}

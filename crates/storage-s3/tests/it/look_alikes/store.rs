//! A small store that falls short in one way.

use std::collections::BTreeMap;

use storage_io::Bytes;
use storage_test_servers::{Reply, Request, Scripted};

use crate::support::{Call, agreeable, xml};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quirk {
    None,
    RangeAsWhole,
    RangeRefused,
    RangeIsBadRequest,
    RangeUnnamed,
    RangeWithoutSize,
    RangePastEndRefused,
    RangeEndRepeated,
    RangeOfEmptyFails,
    OwnEtagRefused,
    ConditionsUnimplemented,
    ConditionsAreBadRequests,
    HeadWithoutLength,
    ChecksumsRefused,
    UploadsUnimplemented,
    OtherRootElements,
    OffsetTokens,
    OverlappingPages,
    PlusUnescaped,
    DirectoryOrder,
    StartAfterIgnored,
    StartAfterRefused,
    OnlyFirstListVersion,
    EmptyPrefixIsMissing,
    EmptyBatchReply,
    DeletesIgnored,
}

const PAGE: usize = 50;

pub(super) fn serve(quirk: Quirk, objects: impl IntoIterator<Item = (String, Bytes)>) -> Scripted {
    let mut store = Store {
        quirk,
        objects: objects.into_iter().collect(),
        parts: BTreeMap::new(),
    };
    Scripted::with(move |request| store.answer(request).header("x-amz-request-id", "r"))
}

struct Store {
    quirk: Quirk,
    objects: BTreeMap<String, Bytes>,
    parts: BTreeMap<u32, Bytes>,
}

impl Store {
    fn answer(&mut self, request: &Request) -> Reply {
        let path = request.decoded_path();
        let key = path.strip_prefix("/b/").unwrap_or_default().to_owned();
        let has = |start| {
            request
                .headers
                .keys()
                .any(|n| n.as_str().starts_with(start))
        };
        let unimplemented = Reply::xml_error(501, "NotImplemented");
        match (Call::of(request), self.quirk) {
            (_, Quirk::ChecksumsRefused) if has("x-amz-checksum") => {
                return Reply::xml_error(400, "InvalidArgument");
            }
            (_, Quirk::OwnEtagRefused) if has("if-match") => {
                return Reply::xml_error(412, "PreconditionFailed");
            }
            (_, Quirk::ConditionsUnimplemented) if has("if-match") => return unimplemented,
            (_, Quirk::ConditionsAreBadRequests) if has("if-match") => {
                return Reply::xml_error(400, "InvalidArgument");
            }
            (_, Quirk::RangeRefused) if has("range") => return unimplemented,
            (_, Quirk::RangeIsBadRequest) if has("range") => {
                return Reply::xml_error(400, "InvalidArgument");
            }
            (_, Quirk::StartAfterRefused) if request.query("start-after").is_some() => {
                return unimplemented;
            }
            (Call::Start, Quirk::UploadsUnimplemented) => return unimplemented,
            (Call::Start, Quirk::OtherRootElements) => {
                return xml("CreateMultipartUploadOutput", "<UploadId>u</UploadId>");
            }
            (Call::List, _) => return self.list(request),
            (Call::Get | Call::Head, _) => return self.read(request, &key),
            (Call::Put, _) => drop(self.objects.insert(key, request.body.clone())),
            (Call::Part, _) => {
                let number = request.query("partNumber").unwrap().parse().unwrap();
                self.parts.insert(number, request.body.clone());
            }
            (Call::Complete, _) => {
                let parts: Vec<_> = std::mem::take(&mut self.parts).into_values().collect();
                self.objects.insert(key, parts.concat().into());
            }
            (Call::Delete | Call::Batch, Quirk::DeletesIgnored) => {}
            (Call::Delete, _) => drop(self.objects.remove(&key)),
            (Call::Batch, quirk) => {
                for rest in request.text().split("<Key>").skip(1) {
                    self.objects.remove(rest.split_once('<').unwrap().0);
                }
                if quirk == Quirk::EmptyBatchReply {
                    return Reply::new(200);
                }
            }
            _ => {}
        }
        agreeable(request)
    }

    fn read(&self, request: &Request, key: &str) -> Reply {
        let Some(data) = self.objects.get(key) else {
            return Reply::xml_error(404, "NoSuchKey");
        };
        if request.method == "HEAD" && self.quirk == Quirk::HeadWithoutLength {
            return Reply::raw("HTTP/1.1 200 OK\r\nETag: \"v\"\r\nConnection: close\r\n\r\n");
        }
        let Some(range) = request.header("range") else {
            return Reply::ok(data.clone()).header("etag", "\"v\"");
        };
        let size = data.len();
        let (first, asked) = match range["bytes=".len()..].split_once('-').unwrap() {
            ("", count) => (size.saturating_sub(count.parse().unwrap()), size),
            (first, last) => (first.parse().unwrap(), last.parse().unwrap_or(size)),
        };
        let ends_past = asked >= size && !range.ends_with('-') && !range.contains("=-");
        if first >= size || ends_past && self.quirk == Quirk::RangePastEndRefused {
            return match self.quirk {
                Quirk::RangeOfEmptyFails => Reply::xml_error(500, "InternalError"),
                _ => Reply::xml_error(416, "InvalidRange"),
            };
        }
        let last = asked.min(size - 1);
        let partial =
            |last| Reply::new(206).header("content-range", format!("bytes {first}-{last}/{size}"));
        let reply = match self.quirk {
            Quirk::RangeAsWhole => Reply::new(200),
            Quirk::RangeUnnamed => Reply::new(206),
            Quirk::RangeWithoutSize => {
                Reply::new(206).header("content-range", format!("bytes {first}-{last}/*"))
            }
            Quirk::RangeEndRepeated => partial(asked),
            _ => partial(last),
        };
        reply.header("etag", "\"v\"").body(data.slice(first..=last))
    }

    fn list(&self, request: &Request) -> Reply {
        let quirk = self.quirk;
        let prefix = request.query("prefix").unwrap_or_default();
        let order = |key: &str| match quirk {
            Quirk::DirectoryOrder => key.replace('/', "\0"),
            _ => key.to_owned(),
        };
        let mut keys: Vec<_> = self
            .objects
            .keys()
            .filter(|k| k.starts_with(&prefix))
            .collect();
        if keys.is_empty() && quirk == Quirk::EmptyPrefixIsMissing {
            return Reply::xml_error(404, "NoSuchKey");
        }
        keys.sort_by_key(|key| order(key));
        let past = |after: &str| keys.partition_point(|key| order(key) <= order(after));
        let start = match (quirk, request.query("continuation-token")) {
            (Quirk::OnlyFirstListVersion, _) => past(&request.query("marker").unwrap_or_default()),
            (Quirk::OffsetTokens, Some(token)) => token.parse().unwrap(),
            (Quirk::OverlappingPages, Some(token)) => keys.partition_point(|key| **key < token),
            (_, Some(token)) => past(&token),
            (Quirk::StartAfterIgnored, None) => 0,
            (_, None) => past(&request.query("start-after").unwrap_or_default()),
        };
        let page: Vec<_> = keys.iter().skip(start).take(PAGE).collect();
        let is_cut = start + PAGE < keys.len();
        let mut inner =
            format!("<EncodingType>url</EncodingType><IsTruncated>{is_cut}</IsTruncated>");
        let token = match quirk {
            Quirk::OffsetTokens => Some((start + PAGE).to_string()),
            Quirk::OnlyFirstListVersion => None,
            _ => page.last().map(|key| key.to_string()),
        };
        if let Some(token) = token.filter(|_| is_cut) {
            inner += &format!("<NextContinuationToken>{token}</NextContinuationToken>");
        }
        for key in page {
            let size = self.objects[*key].len();
            let key = match quirk {
                Quirk::PlusUnescaped => key.replace(' ', "%20"),
                _ => key.replace('+', "%2B").replace(' ', "+"),
            };
            inner += &format!("<Contents><Key>{key}</Key><Size>{size}</Size></Contents>");
        }
        match quirk {
            Quirk::OtherRootElements => xml("ListObjectsV2Output", &inner),
            _ => xml("ListBucketResult", &inner),
        }
    }
}

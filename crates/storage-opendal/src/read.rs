//! Reads. opendal neither trims a range nor notices a server that ignores one.

use futures::{StreamExt, TryStreamExt, stream};
use opendal::{BufferStream, BytesRange};
use storage_core::{Body, ByteRange, Bytes, Error, ErrorKind, ReadReply, ReadRequest, Result};
use storage_http::may_be_range;

use crate::bridge::Bridge;
use crate::errors::translate;
use crate::evidence::{Span, observe};

impl Bridge {
    pub(crate) async fn start_read(&self, path: &str, request: &ReadRequest) -> Result<ReadReply> {
        if self.profile.service == "http" {
            return self.get(path, request.range).await;
        }
        // Only a stat tells a file from a folder, whose index page WebDAV would send, and gives
        // the size that a range must be trimmed to.
        let seen = self.stat_file(path).await?;
        let metadata = self.profile.metadata(&seen);
        let range = request.resolve(&metadata)?;
        if range.is_empty() {
            return Ok(ReadReply::from_bytes(metadata, range.start, Bytes::new()));
        }
        let asked = match range == (0..metadata.size) {
            true => BytesRange::default(),
            false => range.clone().into(),
        };
        let replaced = || Error::new(ErrorKind::Contended, "it was replaced as the read began");
        let (chunks, sent, span) = match self.open(path, asked).await {
            Err(error) if error.kind() == ErrorKind::RangeNotSatisfiable => Err(replaced()),
            other => other,
        }?;
        if sent.is_some_and(|sent| !is_same(&seen, &sent)) {
            return Err(replaced());
        }
        let range = match span {
            Span::Unstated => range,
            Span::Whole => 0..metadata.size,
            Span::Part(range) => range,
        };
        let body = body(chunks, range.end.saturating_sub(range.start));
        Ok(ReadReply::new(metadata, range, body))
    }

    /// One request, since a web server's reply says all that a stat would.
    async fn get(&self, path: &str, range: ByteRange) -> Result<ReadReply> {
        let asked = match range {
            ByteRange::All => BytesRange::default(),
            ByteRange::Between { start, end } => (start..end).into(),
            ByteRange::From(start) => (start..).into(),
            ByteRange::Last(size) => BytesRange::Suffix { size },
        };
        let (chunks, sent, span) = match self.open(path, asked).await {
            // Some servers refuse a suffix of an empty file.
            Err(error) if error.kind() == ErrorKind::RangeNotSatisfiable && asked.is_suffix() => {
                self.open(path, BytesRange::default()).await
            }
            // Some send just the range as if it were the whole, and no size tells the two apart.
            Ok((_, Some(sent), Span::Whole)) if may_be_range(range, sent.content_length()) => {
                self.open(path, BytesRange::default()).await
            }
            other => other,
        }?;
        let sent = sent.ok_or_else(|| Error::new(ErrorKind::Corrupt, "the reply has no size"))?;
        let metadata = self.profile.metadata(&sent);
        let range = match span {
            Span::Part(range) => range,
            Span::Whole | Span::Unstated => 0..metadata.size,
        };
        let body = body(chunks, range.end.saturating_sub(range.start));
        Ok(ReadReply::new(metadata, range, body))
    }

    async fn open(
        &self,
        path: &str,
        range: BytesRange,
    ) -> Result<(BufferStream, Option<opendal::Metadata>, Span)> {
        let (opened, evidence) = observe(async {
            let mut chunks = self.operator.reader(path).await?.into_stream(range).await?;
            match chunks.metadata().await {
                Ok(sent) => Ok((chunks, Some(sent))),
                Err(error) if error.kind() == opendal::ErrorKind::Unsupported => Ok((chunks, None)),
                Err(error) => Err(error),
            }
        })
        .await;
        let (chunks, sent) = opened.map_err(|error| translate(error, &evidence))?;
        let span = evidence.reply.map_or(Span::Unstated, |reply| reply.span);
        Ok((chunks, sent, span))
    }
}

fn is_same(seen: &opendal::Metadata, sent: &opendal::Metadata) -> bool {
    let bare = |etag: &str| etag.trim_start_matches("W/").trim_matches('"').to_owned();
    let etags = seen.etag().map(bare).zip(sent.etag().map(bare));
    seen.content_length() == sent.content_length() && etags.is_none_or(|(a, b)| a == b)
}

/// The `len` bytes that a reply holds. It ends there, since opendal would go on to compare them
/// with the range that was asked for.
fn body(chunks: BufferStream, len: u64) -> Body {
    let buffers = stream::try_unfold((chunks, len), |(mut chunks, left)| async move {
        if left == 0 {
            return Ok(None);
        }
        let (next, mut evidence) = observe(chunks.try_next()).await;
        evidence.is_transfer = true;
        let Some(buffer) = next.map_err(|error| translate(error, &evidence))? else {
            return Err(Error::new(ErrorKind::Corrupt, "the object ended early"));
        };
        let Some(left) = left.checked_sub(buffer.len() as u64) else {
            return Err(Error::new(
                ErrorKind::Corrupt,
                "the object ran past its size",
            ));
        };
        Ok(Some((stream::iter(buffer).map(Ok), (chunks, left))))
    });
    buffers.try_flatten().boxed()
}

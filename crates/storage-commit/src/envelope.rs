//! What every stored document is wrapped in: a line that says what it is, then a line of JSON.

use std::io;

use bytes::Bytes;
use futures::TryStreamExt;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use storage_io::{Error, ErrorKind, Location, Operation, Result, Storage, Version};

const MAX_REREADS: usize = 5;

/// One sort of stored document.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Envelope {
    pub(crate) format: u64,
    pub(crate) kind: &'static str,
    /// The [`State::NAME`](crate::State::NAME) of the state that it belongs to.
    pub(crate) state: &'static str,
    pub(crate) max_size: u64,
}

/// All that a header of any format is sure to hold.
#[derive(Deserialize)]
struct AnyHeader {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    kind: String,
    state: String,
    crc32c: u32,
}

impl Envelope {
    pub(crate) fn encode<T: Serialize + DeserializeOwned>(&self, document: &T) -> Result<Bytes> {
        let body = json(document)?;
        let mut encoded = json(&Header {
            format: self.format,
            kind: self.kind.to_owned(),
            state: self.state.to_owned(),
            crc32c: crc_fast::crc32_iscsi(&body),
        })?;
        encoded.push(b'\n');
        self.check_size((encoded.len() + body.len() + 1) as u64)?;
        check_readable::<T>(&body)?;
        encoded.extend(body);
        encoded.push(b'\n');
        Ok(encoded.into())
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, encoded: &[u8]) -> Result<T> {
        let damaged = |why: &str| corrupt(format!("the {} is damaged: {why}", self.kind));
        let unparsable = |why: serde_json::Error| damaged("it does not parse").with_source(why);
        let mut lines = encoded.splitn(2, |&byte| byte == b'\n');
        let (header, rest) = (lines.next().unwrap_or(&[]), lines.next().unwrap_or(&[]));

        let AnyHeader { format } = serde_json::from_slice(header).map_err(unparsable)?;
        if format != self.format {
            let why = format!(
                "the {} has format {format}, and this release reads format {}; upgrade",
                self.kind, self.format
            );
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        let header: Header = serde_json::from_slice(header).map_err(unparsable)?;
        if header.kind != self.kind {
            return Err(damaged("another sort of document is in its place"));
        }
        if header.state != self.state {
            let (kind, wanted) = (self.kind, self.state);
            let why = format!("the {kind} holds `{:.64}`, not `{wanted}`", header.state);
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        match rest.strip_suffix(b"\n") {
            Some(body) if crc_fast::crc32_iscsi(body) == header.crc32c => {
                serde_json::from_slice(body).map_err(unparsable)
            }
            _ => Err(damaged("its checksum does not match")),
        }
    }

    /// The document at `at` and the version of its object, if there is one.
    pub(crate) async fn read<T: DeserializeOwned>(
        &self,
        storage: &Storage,
        at: &Location,
    ) -> Result<Option<(T, Option<Version>)>> {
        let located = |error: Error| error.during(Operation::Read).at(at);
        let fetch = || async {
            let stream = storage.read(at).fresh().stream().await?;
            self.check_size(stream.metadata().size).map_err(located)?;
            let version = stream.metadata().version.clone();
            let chunks: Vec<Bytes> = stream.try_collect().await?;
            Ok::<_, Error>((chunks.concat(), version))
        };
        let mut fetched = fetch().await;
        // A stream cannot go on when its object is swapped under it.
        for _ in 0..MAX_REREADS {
            if fetched
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::VersionMismatch)
            {
                fetched = fetch().await;
            }
        }
        match fetched {
            Ok((encoded, version)) => Ok(Some((self.decode(&encoded).map_err(located)?, version))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if size <= self.max_size {
            return Ok(());
        }
        let (kind, limit) = (self.kind, self.max_size);
        let why = format!("the {kind} has {size} bytes, and the limit is {limit}");
        Err(Error::new(ErrorKind::TooLarge, why))
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(unstorable)
}

/// Like [`json`], but refuses what would not read back, such as a NaN or deep nesting. Once
/// stored, that would stop every reader for good.
///
/// It is measured first, so that one past `limit` takes no memory. There is room for a line end.
pub(crate) fn readable_json<T: Serialize + DeserializeOwned>(
    value: &T,
    limit: u64,
) -> Result<Vec<u8>> {
    let mut counter = Counter { bytes: 0, limit };
    let counted = serde_json::to_writer(&mut counter, value);
    if counter.bytes > limit {
        let why = format!("the state has more than {limit} bytes, which is the limit");
        return Err(Error::new(ErrorKind::TooLarge, why));
    }
    counted.map_err(unstorable)?;
    let mut bytes = Vec::with_capacity(counter.bytes as usize + 1);
    serde_json::to_writer(&mut bytes, value).map_err(unstorable)?;
    check_readable::<T>(&bytes)?;
    Ok(bytes)
}

/// Counts what is written to it, and fails past the limit.
struct Counter {
    bytes: u64,
    limit: u64,
}

impl io::Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        match self.bytes <= self.limit {
            true => Ok(bytes.len()),
            false => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn check_readable<T: DeserializeOwned>(json: &[u8]) -> Result<()> {
    serde_json::from_slice::<T>(json)
        .map(drop)
        .map_err(unstorable)
}

/// Reads the version of a stored document. The bound keeps counting on from it clear of overflow.
pub(crate) fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    const MAX: u64 = i64::MAX as u64;
    match u64::deserialize(deserializer)? {
        version @ 1..=MAX => Ok(version),
        _ => Err(D::Error::custom(format!("a version is from 1 to {MAX}"))),
    }
}

fn unstorable(why: serde_json::Error) -> Error {
    let message = "a value does not survive being written as JSON and read back";
    Error::new(ErrorKind::InvalidConfig, message).with_source(why)
}

/// Damage found by reading, which changed nothing.
pub(crate) fn corrupt(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Corrupt, why).not_applied()
}

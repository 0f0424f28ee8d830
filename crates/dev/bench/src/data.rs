//! The bytes of every object. They follow from its key, so any process can make or check them.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytes::Bytes;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;

/// A prime, so that parts and ranges that are swapped or shifted never line up.
const PERIOD: u64 = 1_048_573;

/// A period of noise and the start of the next, so that any piece of up to 1 MiB is one slice.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut period = vec![0; PERIOD as usize];
    fastrand::Rng::with_seed(1).fill(&mut period);
    period.repeat(3).into()
});

/// The bytes `range` of the object `key`, in pieces of `piece` bytes, which is at most 1 MiB.
pub fn pieces(key: &str, range: Range<u64>, piece: u64) -> impl Iterator<Item = Bytes> + use<> {
    let phase = u64::from(crc_fast::crc32_iso_hdlc(key.as_bytes()));
    range.clone().step_by(piece as usize).map(move |offset| {
        let start = (phase + offset) % PERIOD;
        let end = start + piece.min(range.end - offset);
        NOISE.slice(start as usize..end as usize)
    })
}

pub fn checksum(key: &str, size: u64) -> u32 {
    let mut hasher = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc);
    pieces(key, 0..size, MIB).for_each(|piece| hasher.update(&piece));
    hasher.finalize() as u32
}

/// Compares bytes, as they come, with a range of an object.
pub struct Checker<'a> {
    key: &'a str,
    left: Range<u64>,
}

impl<'a> Checker<'a> {
    pub fn new(key: &'a str, range: Range<u64>) -> Self {
        Self { key, left: range }
    }

    pub fn take(&mut self, bytes: &[u8]) -> Result<()> {
        let span = self.left.start..self.left.start + bytes.len() as u64;
        ensure!(span.end <= self.left.end, "{}: too many bytes", self.key);
        let expected = pieces(self.key, span.clone(), MIB);
        let is_right = expected
            .zip(bytes.chunks(MIB as usize))
            .all(|(a, b)| a == b);
        ensure!(is_right, "{}: wrong bytes in {span:?}", self.key);
        self.left.start = span.end;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        ensure!(
            self.left.is_empty(),
            "{}: {:?} is missing",
            self.key,
            self.left
        );
        Ok(())
    }
}

pub fn check(key: &str, range: Range<u64>, chunks: &[Bytes]) -> Result<()> {
    let mut checker = Checker::new(key, range);
    chunks.iter().try_for_each(|chunk| checker.take(chunk))?;
    checker.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_bytes_pass() {
        let whole = 0..4 * MIB;
        let right: Vec<_> = pieces("k", whole.clone(), MIB).collect();
        check("k", whole.clone(), &right).unwrap();
        check("k", whole.clone(), &[right.concat().into()]).unwrap();

        let mut swapped = right.clone();
        swapped.swap(1, 2);
        assert!(check("k", whole.clone(), &swapped).is_err());
        assert!(check("k", whole.clone(), &right[..3]).is_err());
        assert!(check("k", 0..3 * MIB, &right).is_err());
        assert!(check("other", whole, &right).is_err());
    }
}

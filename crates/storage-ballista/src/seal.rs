//! A handle's bytes as text that only holders of the cluster's key can read or make.
//!
//! The text is `v1.` for a query or `t1.` for a task, and then this in URL-safe base64 without
//! padding:
//!
//! | bytes | field |
//! |---|---|
//! | 4 | the key's id |
//! | 8 | when it was sealed, in seconds since 1970, big-endian |
//! | 12 | a random nonce |
//! | the rest | the handle under ChaCha20-Poly1305, with the 24 bytes above as associated data |
//!
//! Queries and tasks have different cipher keys, so that one cannot pass for the other.

use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, KeyType, Salt};
use ring::hmac::{self, HMAC_SHA256};
use ring::rand::{SecureRandom, SystemRandom};
use storage_io::{Error, ErrorKind, Result};

use crate::Cluster;

const FORMAT: u32 = 1;
const SALT: &[u8] = b"storage-ballista v1";
const ID_LEN: usize = 4;
const SHORTEST_SECRET: usize = 32;
/// How far a seal's time may be from ours. S3 asks the same of a client's clock.
const FRESH_MINUTES: u64 = 15;

/// What a seal goes with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// From a client to the scheduler.
    Query,
    /// From the scheduler to an executor.
    Task,
}

impl Purpose {
    fn letter(self) -> char {
        match self {
            Self::Query => 'v',
            Self::Task => 't',
        }
    }
}

/// The key that a cluster and its clients share.
pub(crate) struct Key {
    queries: LessSafeKey,
    tasks: LessSafeKey,
    /// Signs the plans of tasks.
    pub(crate) plans: hmac::Key,
    /// Tells another key from a damaged seal.
    id: [u8; ID_LEN],
}

impl Key {
    pub(crate) fn derive(secret: &str) -> Result<Self> {
        struct IdLen;
        impl KeyType for IdLen {
            fn len(&self) -> usize {
                ID_LEN
            }
        }
        let secret = secret.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if secret.len() < SHORTEST_SECRET {
            let why = format!(
                "a cluster key needs {SHORTEST_SECRET} random characters or more; \
                 `openssl rand -base64 32` makes one"
            );
            return Err(Error::new(ErrorKind::InvalidConfig, why).not_applied());
        }
        const FITS: &str = "HKDF gives up to 255 digests";
        let root = Salt::new(HKDF_SHA256, SALT).extract(secret.as_bytes());
        let cipher = |info: &[u8]| {
            let info = [info];
            let key = root.expand(&info, &CHACHA20_POLY1305).expect(FITS);
            LessSafeKey::new(UnboundKey::from(key))
        };
        let mut id = [0; ID_LEN];
        let derived = root.expand(&[b"id"], IdLen);
        derived.and_then(|bytes| bytes.fill(&mut id)).expect(FITS);
        Ok(Self {
            queries: cipher(b"cipher"),
            tasks: cipher(b"task cipher"),
            plans: root.expand(&[b"plan"], HMAC_SHA256).expect(FITS).into(),
            id,
        })
    }

    fn cipher(&self, purpose: Purpose) -> &LessSafeKey {
        match purpose {
            Purpose::Query => &self.queries,
            Purpose::Task => &self.tasks,
        }
    }

    /// No two seals are alike. Gives nothing if the system has no randomness.
    pub(crate) fn seal(&self, purpose: Purpose, handle: &[u8]) -> Option<String> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).ok()?;
        let header = [&self.id[..], &now().to_be_bytes(), &nonce].concat();
        let (nonce, mut body) = (Nonce::assume_unique_for_key(nonce), handle.to_vec());
        let sealed =
            self.cipher(purpose)
                .seal_in_place_append_tag(nonce, Aad::from(&header), &mut body);
        sealed.ok()?;
        let text = URL_SAFE_NO_PAD.encode([header, body].concat());
        Some(format!("{}{FORMAT}.{text}", purpose.letter()))
    }
}

/// Which seal this is, ordered by age.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    sealed_at: u64,
    nonce: [u8; NONCE_LEN],
}

impl Stamp {
    pub(crate) fn is_stale(&self) -> bool {
        self.sealed_at.abs_diff(now()) > FRESH_MINUTES * 60
    }
}

/// What a seal held.
pub(crate) struct Opened {
    pub(crate) purpose: Purpose,
    pub(crate) stamp: Stamp,
    pub(crate) handle: Arc<[u8]>,
}

impl Key {
    /// The errors never quote `text`.
    pub(crate) fn open(&self, text: &str) -> Result<Opened> {
        let refuse = |kind, problem: &str| {
            Error::new(kind, format!("the sealed storage handle {problem}")).not_applied()
        };
        let malformed = || refuse(ErrorKind::Corrupt, "is malformed");
        if text.len() > 2 * Cluster::MAX_HANDLE_SIZE {
            return Err(refuse(
                ErrorKind::TooLarge,
                "is longer than any client makes",
            ));
        }
        let (purpose, rest) = [Purpose::Query, Purpose::Task]
            .into_iter()
            .find_map(|purpose| Some((purpose, text.strip_prefix(purpose.letter())?)))
            .ok_or_else(malformed)?;
        let (format, encoded) = rest.split_once('.').ok_or_else(malformed)?;
        let format: u32 = format.parse().map_err(|_| malformed())?;
        if format != FORMAT {
            let problem = format!("has format {format}, and this release reads {FORMAT}");
            return Err(refuse(ErrorKind::Unsupported, &problem));
        }
        let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| malformed())?;
        let (id, rest) = bytes.split_first_chunk().ok_or_else(malformed)?;
        let (sealed_at, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
        let (&nonce, body) = rest.split_first_chunk().ok_or_else(malformed)?;
        if *id != self.id {
            let problem = "was made with another cluster key than this process has";
            return Err(refuse(ErrorKind::CredentialsInvalid, problem));
        }
        let header = Aad::from(&bytes[..bytes.len() - body.len()]);
        let mut body = body.to_vec();
        let handle = self
            .cipher(purpose)
            .open_in_place(Nonce::assume_unique_for_key(nonce), header, &mut body)
            .map_err(|_| refuse(ErrorKind::Corrupt, "was changed or cut short on its way"))?;
        let sealed_at = u64::from_be_bytes(*sealed_at);
        let stamp = Stamp { sealed_at, nonce };
        if stamp.is_stale() {
            let problem = format!(
                "was made over {FRESH_MINUTES} minutes from this process's time: a clock is \
                 wrong, or the seal is an earlier query's"
            );
            return Err(refuse(ErrorKind::ClockSkew, &problem));
        }
        Ok(Opened {
            purpose,
            stamp,
            handle: Arc::from(&*handle),
        })
    }
}

/// Seconds since 1970.
fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |elapsed| elapsed.as_secs())
}

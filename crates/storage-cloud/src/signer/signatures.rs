//! Signatures that a catalog allows to be used again.

use std::num::NonZero;
use std::time::Duration;

use http::HeaderMap;
use http::header::CACHE_CONTROL;
use lru::LruCache;
use parking_lot::Mutex;
use storage_core::SignedRequest;
use tokio::time::Instant;

const CAPACITY: NonZero<usize> = NonZero::new(1024).unwrap();
/// Larger answers are not kept. A real one, with its session token, is a few KiB.
const MAX_BYTES: usize = 16 << 10;
const MAX_AGE: Duration = Duration::from_secs(30);

/// A digest of all that the signer was asked.
type Name = [u8; 32];

#[derive(Default)]
pub(super) struct Signatures(Mutex<Option<LruCache<Name, (SignedRequest, Instant)>>>);

impl Signatures {
    pub(super) fn get(&self, name: &Name) -> Option<SignedRequest> {
        let mut kept = self.0.lock();
        let (signed, until) = kept.as_mut()?.get(name)?;
        (Instant::now() < *until).then(|| signed.clone())
    }

    pub(super) fn forget(&self, name: &Name) {
        if let Some(kept) = &mut *self.0.lock() {
            kept.pop(name);
        }
    }

    /// Keeps `signed` if the headers that it came with allow that.
    pub(super) fn offer(&self, name: Name, signed: &SignedRequest, headers: &HeaderMap) {
        let header_bytes = signed.headers.iter().map(|(name, values)| {
            let values = values.iter().map(|value| size_of::<String>() + value.len());
            name.len() + values.sum::<usize>()
        });
        if let Some(age) = allowed_age(headers)
            && signed.uri.len() + header_bytes.sum::<usize>() <= MAX_BYTES
        {
            let mut kept = self.0.lock();
            let kept = kept.get_or_insert_with(|| LruCache::new(CAPACITY));
            kept.put(name, (signed.clone(), Instant::now() + age));
        }
    }
}

fn allowed_age(headers: &HeaderMap) -> Option<Duration> {
    let (mut is_private, mut age) = (false, MAX_AGE);
    for value in headers.get_all(CACHE_CONTROL) {
        for directive in value.to_str().ok()?.to_ascii_lowercase().split(',') {
            match directive.trim() {
                "private" => is_private = true,
                "no-cache" | "no-store" => return None,
                other => {
                    if let Some(seconds) = other.strip_prefix("max-age=") {
                        age = age.min(Duration::from_secs(seconds.parse().ok()?));
                    }
                }
            }
        }
    }
    is_private.then_some(age)
}

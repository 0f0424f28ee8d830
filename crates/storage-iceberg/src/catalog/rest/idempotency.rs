//! The `Idempotency-Key` of a change, which lets the catalog tell a resend from a new request.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

/// How long a catalog honours a key.
#[derive(Clone, Copy)]
pub(super) struct Lifetime(Duration);

pub(super) struct IdempotencyKey {
    pub(super) id: Uuid,
    made_at: SystemTime,
    lifetime: Duration,
}

impl Lifetime {
    /// Reads an ISO 8601 duration.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let span: jiff::Span = text.parse().ok()?;
        let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
        length.ok()?.try_into().ok().map(Self)
    }

    pub(super) fn new_key(self) -> IdempotencyKey {
        IdempotencyKey {
            id: Uuid::now_v7(),
            made_at: SystemTime::now(),
            lifetime: self.0,
        }
    }

    /// The key for a request whose `body` no other operation can have, and which was built at
    /// `millis`. Each resend gets the same key, for as long as it lasts.
    pub(super) fn key_of(self, body: &[u8], millis: u64) -> IdempotencyKey {
        let mut bits = [0; 10];
        bits.copy_from_slice(&Sha256::digest(body)[..10]);
        let made_at = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
        let key = made_at.map(|made_at| IdempotencyKey {
            id: Builder::from_unix_timestamp_millis(millis, &bits).into_uuid(),
            made_at,
            lifetime: self.0,
        });
        let key = key.filter(|key| key.lasts(Duration::ZERO));
        key.unwrap_or_else(|| self.new_key())
    }
}

impl IdempotencyKey {
    /// Whether it may still be sent after `wait`.
    pub(super) fn lasts(&self, wait: Duration) -> bool {
        self.made_at.elapsed().unwrap_or_default() + wait < self.lifetime
    }
}

//! The credentials for one store, by the prefix that each covers.

use std::sync::Arc;

use storage_core::{Error, ErrorKind, Location, Result};

use crate::token_cache::{Cache, Expiring, Held};

/// One credential.
pub(super) type Grant<C> = Expiring<Arc<C>>;

/// Key prefixes, longest first. A grant that could not be read fails only its own prefix.
pub(crate) struct Keyring<C>(Vec<(String, Result<Grant<C>>)>);

impl<C> Keyring<C> {
    /// One grant for the whole store.
    pub(crate) fn single(grant: Grant<C>) -> Expiring<Self> {
        Self::by_prefix(vec![(String::new(), Ok(grant))])
    }

    /// Of equal prefixes, the first wins. The lease ends with its earliest grant.
    pub(crate) fn by_prefix(mut grants: Vec<(String, Result<Grant<C>>)>) -> Expiring<Self> {
        grants.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        let ends = grants
            .iter()
            .filter_map(|(_, grant)| grant.as_ref().ok()?.expires_at);
        Expiring {
            expires_at: ends.min(),
            value: Self(grants),
        }
    }

    /// The grant for a request that touches `at` and `others`.
    pub(crate) fn covering(&self, at: &Location, others: &[Location]) -> Result<&Grant<C>> {
        let position = |at: &Location| {
            let covers = |(prefix, _): &(String, _)| at.key_within(prefix).is_some();
            self.0.iter().position(covers)
        };
        let found = position(at);
        if others.iter().any(|other| position(other) != found) {
            let why = "one request cannot span prefixes that have different credentials";
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        match found {
            Some(index) => self.0[index].1.as_ref().map_err(Clone::clone),
            None => Err(Error::new(
                ErrorKind::CredentialsMissing,
                "the catalog vends no credential whose prefix covers this location",
            )),
        }
    }
}

impl<C: Send + Sync + 'static> Cache<Keyring<C>> {
    /// The keyring to use at `at`. When one grant has expired and cannot be renewed, the others
    /// keep serving. One with no readable grant for `at` is renewed, unless it is new.
    pub(crate) async fn get_for(self: &Arc<Self>, at: &Location) -> Result<Arc<Held<Keyring<C>>>> {
        let serves = |held: &Arc<Held<Keyring<C>>>| {
            let grant = held.value.covering(at, &[]);
            grant.is_ok_and(|grant| !grant.has_expired())
        };
        match self.get().await {
            Ok(held) if held.value.covering(at, &[]).is_err() => self.recent().await,
            Ok(held) => Ok(held),
            Err(failure) => self.last().filter(serves).ok_or(failure),
        }
    }
}

//! Reading a checkpoint back into a state.

use std::future::Future;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use storage_io::{Error, ErrorKind, Result};

use super::checkpoint_manifest::{Manifest, total_length};
use super::{Inner, MAX_RESTARTS, compute};
use crate::envelope::corrupt;
use crate::{Snapshot, State};

impl<S: State> Inner<S> {
    /// The state of a checkpoint, or with `None` that of version 0. `NotFound` if a part is gone.
    pub(super) async fn restore(&self, manifest: Option<Manifest>) -> Result<Snapshot<S>> {
        let Some(manifest) = manifest else {
            return Ok(Snapshot::default());
        };
        let sections = manifest.state_sections().copied().collect();
        let sections = self.store.sections(sections).await?;
        let size = total_length(manifest.state_sections());
        let state = compute(size, move || decode::<S>(&sections)).await;
        let state = state.map_err(|error| error.at(&self.store.layout().checkpoints))?;
        Ok(Snapshot::new(manifest.version, manifest.entry, state))
    }

    /// Runs `load` on the latest checkpoint, and again on a later one if expiry got there first.
    pub(super) async fn with_latest_checkpoint<T, F: Future<Output = Result<T>>>(
        &self,
        load: impl Fn(Option<Manifest>) -> F,
    ) -> Result<T> {
        let mut manifest = self.store.latest_checkpoint().await?;
        for _ in 0..MAX_RESTARTS {
            let gone = match load(manifest.clone()).await {
                Err(error) if error.kind() == ErrorKind::NotFound => error,
                other => return other,
            };
            let later = self.store.latest_checkpoint().await?;
            if later == manifest {
                let gone = gone.with_kind(ErrorKind::Corrupt);
                return Err(gone.context("a part of the latest checkpoint is missing"));
            }
            manifest = later;
        }
        Err(self.expired_too_fast())
    }
}

fn decode<S: State>(sections: &[Bytes]) -> Result<S> {
    let (base, changes) = sections.split_at(1);
    let mut state: S = serde_json::from_slice(&base[0]).map_err(unparsable)?;
    for change in lines(changes) {
        let applied = state.apply(&change?);
        applied
            .map_err(|clash| corrupt(format!("a checkpoint's change does not apply: {clash}")))?;
    }
    Ok(state)
}

/// The values in sections that hold one on each line.
pub(super) fn lines<T: DeserializeOwned>(sections: &[Bytes]) -> impl Iterator<Item = Result<T>> {
    let lines = sections
        .iter()
        .flat_map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n'));
    lines.map(|line| serde_json::from_slice(line).map_err(unparsable))
}

fn unparsable(why: serde_json::Error) -> Error {
    corrupt("a checkpoint is damaged: it does not parse").with_source(why)
}

//! The scheduler's part. It lists files and reads their footers, so it needs the handle too.

use std::collections::BTreeSet;
use std::sync::Arc;

use ballista_core::utils::default_session_builder;
use ballista_scheduler::config::SchedulerConfig;
use datafusion::execution::SessionStateBuilder;
use parking_lot::Mutex;
use storage_io::{Error, ErrorKind, Result};

use super::codec::SigningCodec;
use super::{Node, accepting_handles};
use crate::Cluster;
use crate::registry::external;
use crate::seal::{Opened, Purpose, Stamp};
use crate::setting::HandleSetting;

/// As many as the sessions that an executor keeps by default.
const KEPT_HANDLES: usize = 16;

impl Cluster {
    /// Finishes a scheduler's `config`, for Ballista's `BallistaCluster::new_from_config` and
    /// `start_server`. Each query is then planned through its own handle.
    ///
    /// A query is refused if its seal does not open, has been used before, or was made over 15
    /// minutes from now. One with no handle runs until it needs a store.
    ///
    /// A session builder, a config producer and codecs that `config` already has are kept, but for
    /// the sessions' stores and caches.
    pub fn scheduler(&self, mut config: SchedulerConfig) -> Arc<SchedulerConfig> {
        let (node, used) = (Node::new(self, KEPT_HANDLES), UsedSeals::default());
        let given = config.override_session_builder.take();
        let given = given.unwrap_or_else(|| Arc::new(default_session_builder));
        config.override_config_producer = Some(accepting_handles(config.override_config_producer));
        config.override_physical_codec =
            Some(SigningCodec::around(config.override_physical_codec, self));
        config.override_session_builder = Some(Arc::new(move |mut session| {
            let handle = match node.cluster.received(&session) {
                Ok(opened) => Ok(used.admit(opened).map_err(external)?),
                Err(missing) if missing.kind() == ErrorKind::CredentialsMissing => Err(missing),
                Err(error) => return Err(external(error)),
            };
            if let Ok(handle) = &handle {
                session = session.with_option_extension(HandleSetting::ToSend {
                    key: node.cluster.key.clone(),
                    purpose: Purpose::Task,
                    handle: handle.clone(),
                });
            }
            let state = given(session)?;
            let runtime = node.runtime(state.runtime_env(), handle)?;
            let id = state.session_id().to_owned();
            let state = SessionStateBuilder::new_from_existing(state).with_session_id(id);
            Ok(state.with_runtime_env(runtime).build())
        }));
        Arc::new(config)
    }
}

/// Seals are logged. If one could be sent again, whoever reads a log could run queries with it.
#[derive(Default)]
struct UsedSeals(Mutex<BTreeSet<Stamp>>);

impl UsedSeals {
    fn admit(&self, opened: &Opened) -> Result<Arc<[u8]>> {
        let mut used = self.0.lock();
        while used.first().is_some_and(Stamp::is_stale) {
            used.pop_first();
        }
        // A seal that has gone stale since it was opened may just have been forgotten.
        let is_new = opened.purpose == Purpose::Query && !opened.stamp.is_stale();
        if !(is_new && used.insert(opened.stamp)) {
            let why = "the sealed storage handle has been used before; each query needs its own";
            return Err(Error::new(ErrorKind::CredentialsInvalid, why));
        }
        Ok(opened.handle.clone())
    }
}

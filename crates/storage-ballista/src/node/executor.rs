//! An executor's part.

use std::sync::Arc;

use ballista_core::RuntimeProducer;
use ballista_executor::executor_process::ExecutorProcessConfig;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;

use super::codec::SigningCodec;
use super::{Node, accepting_handles};
use crate::Cluster;

impl Cluster {
    /// Finishes an executor's `config`, for Ballista's `start_executor_process`. Each task then
    /// reaches stores only through its query's handle. A task with a handle is refused unless the
    /// cluster's scheduler sent it, in the last 15 minutes.
    ///
    /// Producers and codecs that `config` already has are kept, but for stores and caches.
    /// Its `session_runtime_cache_capacity` becomes the number of handles that are kept open.
    pub fn executor(&self, mut config: ExecutorProcessConfig) -> Arc<ExecutorProcessConfig> {
        // Ballista's own cache would give a task the handle that its session id first came with.
        let capacity = std::mem::take(&mut config.session_runtime_cache_capacity);
        let node = Node::new(self, capacity);
        let given = config.override_runtime_producer.take();
        let given = given.unwrap_or_else(|| spilling_to(config.work_dir.clone()));
        config.override_config_producer = Some(accepting_handles(config.override_config_producer));
        config.override_physical_codec =
            Some(SigningCodec::around(config.override_physical_codec, self));
        config.override_runtime_producer = Some(Arc::new(move |session| {
            let handle = node.cluster.received(session).map(|it| it.handle.clone());
            node.runtime(&*given(session)?, handle)
        }));
        Arc::new(config)
    }
}

fn spilling_to(folder: Option<String>) -> RuntimeProducer {
    Arc::new(move |_| match &folder {
        Some(folder) => RuntimeEnvBuilder::new()
            .with_temp_file_path(folder)
            .build_arc(),
        None => RuntimeEnvBuilder::new().build_arc(),
    })
}

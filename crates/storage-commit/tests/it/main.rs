//! Everything that needs no server.

mod commit_loop;
mod conditions;
mod costs;
mod damage;
mod expiry;
mod file_set;
mod fixtures;
mod formats;
mod freeing;
mod groups;
mod limits;
mod log;
mod matrix;
mod outcomes;
mod pointer;
mod processes;
mod round_trips;
#[cfg(feature = "servers")]
mod servers;
mod simulation;
mod stale;
mod store;
mod workloads;

use storage_fs as _;

#[tokio::test]
async fn sixteen_processes_on_disk() {
    if !processes::played_a_writer().await {
        let folder = tempfile::tempdir().unwrap();
        let url = folder.path().to_str().unwrap();
        processes::race("sixteen_processes_on_disk", url, Vec::new()).await;
    }
}

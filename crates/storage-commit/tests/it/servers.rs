//! Racing processes on moto and Azurite.

use crate::processes;

use storage_test_servers::external::{self, Server};
use {storage_azure as _, storage_s3 as _};

async fn race_on(server: Server, test: &'static str) {
    if !processes::played_a_writer().await {
        let bucket = server.bucket().await;
        processes::race(test, &format!("{}t", bucket.url), bucket.properties).await;
    }
}

#[tokio::test]
async fn sixteen_processes_on_moto() {
    race_on(external::moto(), "servers::sixteen_processes_on_moto").await;
}

#[tokio::test]
async fn sixteen_processes_on_azurite() {
    race_on(external::azurite(), "servers::sixteen_processes_on_azurite").await;
}

//! What a factory and a REST catalog keep, and what happens past that.

use std::sync::Arc;

use iceberg::Catalog;
use iceberg::io::FileIOBuilder;
use parking_lot::Mutex;
use serde_json::json;
use storage_iceberg::{FileIoFactory, RestCatalogBuilder, Storage};
use storage_io::{
    Backend, Layer, Location, Metadata, Payload, Result, Version, WriteRequest, async_trait,
};
use tokio::sync::Barrier;

use crate::rest_server::{connect_with, start};
use crate::tables::*;

/// Records the backend behind each `stat`. Each handle has its own.
#[derive(Debug, Clone, Default)]
struct Backends(Arc<Mutex<Vec<Arc<dyn Backend>>>>);

#[async_trait]
impl Layer for Backends {
    async fn stat(&self, next: &Arc<dyn Backend>, at: &Location) -> Result<Metadata> {
        self.0.lock().push(next.clone());
        next.stat(at).await
    }
}

#[tokio::test]
async fn a_factory_keeps_256_handles() {
    for (others, is_kept) in [(255, true), (256, false)] {
        let backends = Backends::default();
        let storage = Storage::builder().layer(backends.clone()).build().unwrap();
        let factory = Arc::new(FileIoFactory::from(storage));
        for region in (0..=others).chain([0]) {
            let io = FileIOBuilder::new(factory.clone()).with_prop("s3.region", region);
            io.build().exists("mem://limits/none").await.unwrap();
        }
        let seen = backends.0.lock();
        assert_eq!(Arc::ptr_eq(&seen[0], &seen[others + 1]), is_kept);
    }
}

/// Stops before the write of a manifest list, from one meeting at the barrier to the next.
#[derive(Debug)]
struct Pause(Arc<Barrier>);

#[async_trait]
impl Layer for Pause {
    async fn write(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        data: Payload,
        request: &WriteRequest,
    ) -> Result<Option<Version>> {
        if at.key().contains("snap-") {
            self.0.wait().await;
            self.0.wait().await;
        }
        next.write(at, data, request).await
    }
}

#[tokio::test]
async fn a_rest_catalog_keeps_the_access_of_256_tables() {
    let (server, barrier) = (
        start("mem://many", |_| json!({})),
        Arc::new(Barrier::new(2)),
    );
    let storage = Storage::builder().layer(Pause(barrier.clone())).build();
    let builder = RestCatalogBuilder::default().with_storage(storage.unwrap());
    let catalog = connect_with(builder, &server, &[]).await;
    let create = async |name: &str| catalog.create_table(&db(), creation(name, &[])).await;
    let table = create("t").await.unwrap();
    // The commit itself is one request, and one more loads what was forgotten.
    for (others, requests) in [(255, 1), (256, 2)] {
        let meanwhile = async {
            barrier.wait().await;
            for number in 0..others {
                create(&number.to_string()).await.unwrap();
            }
            let before = server.requests_to("/tables/t").len();
            barrier.wait().await;
            before
        };
        let (committed, before) = tokio::join!(append(&catalog, &table, 0..1), meanwhile);
        committed.unwrap();
        assert_eq!(server.requests_to("/tables/t").len() - before, requests);
    }
}

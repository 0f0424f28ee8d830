//! The parts of `object_store`'s integration suite that moto cannot serve, on MinIO.

use storage_io::Storage;
use storage_s3 as _;
use storage_test_servers::external::minio;

mod v0_13 {
    use storage_object_store::v0_13::{Adapter, object_store};

    parts!(s3, crate::minio::on_s3(Adapter::new), |store| {
        put_get_attributes(&store);
    });
}

mod v0_14 {
    use storage_object_store::v0_14::{Adapter, object_store};

    parts!(s3, crate::minio::on_s3(Adapter::new), |store| {
        put_get_attributes(&store);
        multipart_with_opts(&store, &store);
    });
}

async fn on_s3<A>(new: fn(Storage, String) -> storage_io::Result<A>) -> (A, ()) {
    let bucket = minio().bucket().await;
    let storage = Storage::from_properties(bucket.properties).unwrap();
    (new(storage, bucket.url).unwrap(), ())
}

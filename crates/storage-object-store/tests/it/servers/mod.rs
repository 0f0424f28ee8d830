//! `object_store`'s integration suite on S3, as moto serves it.

use storage_io::Storage;
use storage_s3 as _;
use storage_test_servers::external::moto;

each_release!("each.rs");

mod since_0_14 {
    use storage_object_store::v0_14::{Adapter, object_store};

    parts!(s3, crate::servers::on_s3(Adapter::new), |store| {
        multipart_put_part_out_of_order(&store, &store);
    });
}

async fn on_s3<A>(new: fn(Storage, String) -> storage_io::Result<A>) -> (A, ()) {
    let bucket = moto().bucket().await;
    let storage = Storage::from_properties(bucket.properties).unwrap();
    (new(storage, format!("{}a prefix", bucket.url)).unwrap(), ())
}

//! One handle over moto and Azurite at once.

use storage_bundle::Storage;
use storage_test_servers::external::{azurite, moto};

use crate::spellings;
use spellings::assert_one_object;

fn handle() -> Storage {
    let properties = [moto().properties(), azurite().properties()].concat();
    Storage::from_properties(properties).unwrap()
}

#[tokio::test]
async fn every_spelling_of_a_bucket_or_container_is_one_store() {
    let storage = handle();
    let bucket = moto().bucket().await.name;
    let roots = ["s3", "s3a", "s3n", "S3"].map(|scheme| format!("{scheme}://{bucket}/"));
    assert_one_object(&storage, &roots).await;

    let container = azurite().bucket().await.name;
    let roots = [
        format!("abfss://{container}@devstoreaccount1.dfs.core.windows.net/"),
        format!("wasbs://{container}@devstoreaccount1.blob.core.windows.net/"),
        format!("az://{container}/"),
    ];
    assert_one_object(&storage, &roots).await;
}

#[tokio::test]
async fn a_delete_in_one_bucket_leaves_the_other_alone() {
    let storage = handle();
    let a = moto().bucket().await.url + "k";
    let b = moto().bucket().await.url + "k";
    storage.write(&b, "b").await.unwrap();
    storage.write(&a, "a").await.unwrap();
    storage.delete(&b).await.unwrap();
    assert_eq!(storage.read(&a).await.unwrap(), "a");
    assert!(!storage.exists(&b).await.unwrap());
}

#[tokio::test]
async fn an_object_is_copied_from_one_cloud_to_another() {
    let storage = handle();
    let from = moto().bucket().await.url + "k";
    let to = azurite().bucket().await.url + "k";
    let write = storage.write(&from, "a,b").content_type("text/csv");
    write.await.unwrap();
    storage.copy(&from, &to).await.unwrap();
    let (bytes, metadata) = storage.read(&to).with_metadata().await.unwrap();
    assert_eq!(bytes, "a,b");
    assert_eq!(metadata.attributes.content_type.unwrap(), "text/csv");
}

//! The Azure SDK reads what we wrote, and writes what we read.

use storage_io::{ErrorKind, Version};
use storage_test_servers::external::{self, ODD_KEYS};

use super::{handle, two_blocks};

#[tokio::test]
async fn the_sdk_reads_what_we_wrote() {
    let azurite = external::azurite();
    let container = azurite.bucket().await;
    let storage = handle(&container, &[]);
    for key in ODD_KEYS {
        storage
            .write(format!("{}d/{key}", container.url), *key)
            .await
            .unwrap();
    }
    let mut versions = String::new();
    for (key, data) in [
        ("small", two_blocks().slice(..251)),
        ("large", two_blocks()),
    ] {
        let write = storage.write(format!("{}{key}", container.url), data);
        let write = write.content_type("text/csv").cache_control("no-cache");
        let written = write
            .metadata("owner", "us")
            .tag("a b", "c=d+e")
            .await
            .unwrap();
        versions += &format!("\"{}\"\n", written.version.unwrap());
    }
    let script = r"
box, keys = blobs.get_container_client(sys.argv[1]), sys.argv[2:]
listed = list(box.list_blob_names(name_starts_with='d/'))
assert sorted(listed) == sorted('d/' + key for key in keys), listed
for key in keys:
    assert box.download_blob('d/' + key).readall() == key.encode(), key
for key, cycles, blocks in [('small', 1, 0), ('large', 21000, 2)]:
    blob = box.get_blob_client(key)
    assert blob.download_blob().readall() == bytes(range(251)) * cycles
    found = blob.get_blob_properties()
    content = found.content_settings
    assert (content.content_type, content.cache_control) == ('text/csv', 'no-cache')
    assert found.metadata['owner'] == 'us', found.metadata
    assert blob.get_blob_tags() == {'a b': 'c=d+e'}, blob.get_blob_tags()
    assert len(blob.get_block_list()[0]) == blocks
    print(found.etag)
";
    assert_eq!(
        azurite.python(script, &[&[&*container.name], ODD_KEYS].concat()),
        versions
    );
}

#[tokio::test]
async fn we_read_what_the_sdk_wrote_with_a_signature_that_it_made() {
    let azurite = external::azurite();
    let container = azurite.bucket().await;
    let script = r"
from azure.storage.blob import generate_container_sas
box = blobs.get_container_client(sys.argv[1])
for key in sys.argv[2:]:
    box.upload_blob('d/' + key, key.encode(), metadata={'By': 'sdk'})
for directory in ['d', 'd/s']:
    box.upload_blob(directory, b'', metadata={'hdi_isfolder': 'true'})
for empty in ['d/', 'd2/f']:
    box.upload_blob(empty, b'')
print(generate_container_sas(blobs.account_name, sys.argv[1], os.environ['SECRET_KEY'],
    permission='racwdl', expiry='2999-01-01T00:00:00Z'))
";
    let sas = azurite.python(script, &[&[&*container.name], ODD_KEYS].concat());
    let by_sas = [
        ("adls.account-key", ""),
        ("adls.sas-token.devstoreaccount1", &sas),
    ];
    let (storage, folder) = (handle(&container, &by_sas), format!("{}d", container.url));

    let listed = storage.list(&folder).recursive().ordered().await.unwrap();
    let mut expected = ODD_KEYS.to_vec();
    expected.sort_unstable();
    let found: Vec<_> = listed
        .iter()
        .map(|entry| &entry.location.key()[2..])
        .collect();
    assert_eq!(found, expected);
    assert!(!storage.exists(format!("{folder}/s")).await.unwrap());
    for (entry, key) in listed.iter().zip(expected) {
        let copy = format!("{folder}/copies/{key}");
        storage.copy(&entry.location, &copy).await.unwrap();
        let (data, metadata) = storage.read(&copy).with_metadata().await.unwrap();
        assert_eq!(
            (&*data, &*metadata.attributes.user["by"]),
            (key.as_bytes(), "sdk")
        );
    }

    let report = storage.delete_prefix(&folder).await.unwrap();
    assert_eq!(report.deleted, 2 * ODD_KEYS.len() as u64);
    let script = "print(*blobs.get_container_client(sys.argv[1]).list_blob_names())";
    assert_eq!(azurite.python(script, &[&container.name]), "d2/f\n");
}

#[tokio::test]
async fn a_presigned_url_allows_one_method_on_one_blob() {
    use storage_io::PresignMethod::{Get, Put};
    let azurite = external::azurite();
    let container = azurite.bucket().await;
    let storage = handle(&container, &[]);
    let at = format!("{}a b%41/ä+?", container.url);
    let hour = std::time::Duration::from_secs(3600);
    let get = storage.presign(&at, Get, hour).await.unwrap();
    let put = storage.presign(&at, Put, hour).await.unwrap();
    let script = r"
import requests
get, put, name, value = sys.argv[1:]
assert requests.put(put, b'theirs', headers={name: value}).status_code == 201
assert requests.get(get).content == b'theirs'
assert requests.put(get, b'more', headers={name: value}).status_code == 403
assert requests.get(get.replace('a%20b', 'other')).status_code == 403
";
    let (name, value) = &put.headers[0];
    azurite.python(script, &[&get.url, &put.url, name, value]);
    assert_eq!(storage.read(&at).await.unwrap(), "theirs");
}

#[tokio::test]
async fn an_upload_joins_the_unpublished_blocks_of_the_sdk_or_says_what_to_do() {
    let azurite = external::azurite();
    let container = azurite.bucket().await;
    let storage = handle(&container, &[]);
    let script = r"
for length in [5, 6, 32, 64]:
    blob = blobs.get_blob_client(sys.argv[1], str(length))
    blob.upload_blob(b'old')
    blob.stage_block('0' * length, b'theirs')
";
    azurite.python(script, &[&container.name]);
    let at = |length: usize| format!("{}{length}", container.url);

    let error = storage.write(at(5), two_blocks()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().contains("a small write"), "{error}");
    assert_eq!(storage.read(at(5)).await.unwrap(), "old");

    for at in [6, 32, 64].map(at) {
        let stale = storage
            .write(&at, two_blocks())
            .if_version(Version::new("0x1"));
        assert_eq!(stale.await.unwrap_err().kind(), ErrorKind::VersionMismatch);
        assert_eq!(storage.read(&at).await.unwrap(), "old");
        storage.write(&at, two_blocks()).await.unwrap();
        assert_eq!(storage.read(&at).await.unwrap(), two_blocks());
    }
}

//! What is tested alike on moto and on MinIO.

use std::time::Duration;

use storage_io::{Bytes, Condition, Effect, ErrorKind, Storage};
use storage_s3 as _;
use storage_test_servers::external::{Bucket, ODD_KEYS, Server};
use storage_test_servers::{Fault, FaultProxy, Request};

const QUICK: [(&str, &str); 3] = [
    ("io.part-size", "5MiB"),
    ("retry.min-wait", "5ms"),
    ("retry.max-wait", "50ms"),
];

/// With those that only S3 can hold.
pub(crate) fn odd_keys() -> Vec<&'static str> {
    [ODD_KEYS, &["spaced", "tab\tand\nline", "bell\u{7}"]].concat()
}

pub(crate) fn handle(bucket: &Bucket, more: &[(&str, &str)]) -> Storage {
    let builder = Storage::builder().properties(bucket.properties.clone());
    let builder = builder.properties(QUICK).properties(more.iter().copied());
    builder.build().unwrap()
}

/// Bytes for an upload of two parts, in which a misplaced piece shows.
pub(crate) fn two_parts() -> Bytes {
    let cycle: Vec<u8> = (0..251).collect();
    cycle.repeat(21_000).into()
}

pub(crate) async fn boto3_reads_what_we_wrote(server: Server, bucket: &Bucket) {
    let storage = handle(bucket, &[]);
    for key in odd_keys() {
        let at = format!("{}ours/{key}", bucket.url);
        storage.write(at, key).await.unwrap();
    }
    for (key, data) in [("small", two_parts().slice(..251)), ("large", two_parts())] {
        let write = storage.write(format!("{}{key}", bucket.url), data);
        let write = write.content_type("text/csv").cache_control("no-cache");
        let write = write.metadata("owner", "a  b").tag("a b", "c=d+e");
        write.await.unwrap();
    }
    let script = r"
bucket, keys = sys.argv[1], sys.argv[2:]
listed = [row['Key'] for row in s3.list_objects_v2(Bucket=bucket, Prefix='ours/')['Contents']]
assert sorted(listed) == sorted('ours/' + key for key in keys), listed
for key in keys:
    assert s3.get_object(Bucket=bucket, Key='ours/' + key)['Body'].read() == key.encode(), key
for key, cycles in [('small', 1), ('large', 21000)]:
    got = s3.get_object(Bucket=bucket, Key=key)
    assert got['Body'].read() == bytes(range(251)) * cycles
    assert (got['ContentType'], got['CacheControl']) == ('text/csv', 'no-cache')
    assert got['Metadata']['owner'] == 'a  b', got['Metadata']
    tags = s3.get_object_tagging(Bucket=bucket, Key=key)['TagSet']
    assert tags == [{'Key': 'a b', 'Value': 'c=d+e'}], tags
print(got['ETag'], end='')
";
    let etag = server.python(script, &[&[&*bucket.name], &*odd_keys()].concat());
    let ours = storage.stat(format!("{}large", bucket.url)).await.unwrap();
    assert_eq!(etag, format!("\"{}\"", ours.version.unwrap()));
    assert!(etag.ends_with("-2\""), "it went in two parts");
}

pub(crate) async fn we_read_what_boto3_wrote(server: Server, bucket: &Bucket, keys: &[&str]) {
    let script = r"
bucket = sys.argv[1]
for key in sys.argv[2:]:
    s3.put_object(Bucket=bucket, Key='d/' + key, Body=key.encode(), Metadata={'By': 'boto3'})
s3.put_object(Bucket=bucket, Key='d/', Body=b'')
s3.put_object(Bucket=bucket, Key='d2/f', Body=b'')
";
    server.python(script, &[&[&*bucket.name], keys].concat());
    let (storage, folder) = (handle(bucket, &[]), format!("{}d", bucket.url));
    let listed = storage.list(&folder).recursive().ordered().await.unwrap();
    let mut expected = keys.to_vec();
    expected.sort_unstable();
    let found: Vec<_> = listed.iter().map(|e| &e.location.key()[2..]).collect();
    assert_eq!(found, expected);
    for (entry, key) in listed.iter().zip(expected) {
        let (data, metadata) = storage.read(&entry.location).with_metadata().await.unwrap();
        assert_eq!(
            (&*data, &*metadata.attributes.user["by"]),
            (key.as_bytes(), "boto3")
        );
        assert_eq!(metadata.version, entry.metadata.as_ref().unwrap().version);
        let copy = format!("{folder}/copies/{key}");
        storage.copy(&entry.location, &copy).await.unwrap();
        assert_eq!(storage.read(&copy).await.unwrap(), key);
    }
    let spaced = [" spaced ", "tab\tand\nline"].map(|key| format!("{folder}/{key}"));
    storage.delete_many(spaced).await.unwrap();
    assert!(storage.exists(format!("{folder}/spaced")).await.unwrap());

    storage.delete_prefix(&folder).await.unwrap();
    let script = r"
for row in s3.list_objects_v2(Bucket=sys.argv[1], Prefix='d')['Contents']: print(row['Key'])";
    assert_eq!(server.python(script, &[&bucket.name]), "d2/f\n");
}

/// Whether this is the request that makes a write visible.
fn publishes(request: &Request) -> bool {
    request.method != "GET"
        && ["if-match", "if-none-match"]
            .iter()
            .any(|h| request.header(h).is_some())
}

pub(crate) async fn lost_replies_settle(server: Server, bucket: &Bucket) {
    let proxy = FaultProxy::start(&server.endpoint());
    let direct = handle(bucket, &[]);
    let faulty = handle(bucket, &[("s3.endpoint", &proxy.url())]);
    let late = || Fault::ApplyLate(Duration::from_millis(1));
    let faults: [fn() -> Fault; 4] = [
        || Fault::LoseReply,
        || Fault::FailAfter,
        late,
        || Fault::Refuse,
    ];
    for (size, data) in [("small", "ours".into()), ("large", two_parts())] {
        for (index, fault) in faults.iter().enumerate() {
            for is_swap in [false, true] {
                let at = format!("{}lost/{size}-{index}-{is_swap}", bucket.url);
                let condition = starting_condition(&direct, &at, is_swap).await;
                let before = proxy.faults();
                proxy.set_rule(fault().once(publishes));
                let written = faulty.write(&at, data.clone()).condition(condition).await;
                proxy.heal().await;
                assert_eq!(proxy.faults(), before + 1);
                let written = written.unwrap_or_else(|error| panic!("{:?}: {error}", fault()));
                let now = direct.stat(&at).await.unwrap();
                assert_eq!(
                    (now.size, now.version),
                    (data.len() as u64, written.version)
                );
            }
        }
        for is_swap in [false, true] {
            let at = format!("{}rival/{size}-{is_swap}", bucket.url);
            let condition = starting_condition(&direct, &at, is_swap).await;
            let rival = direct.write(&at, data.clone()).condition(condition.clone());
            // Our first attempt vanishes, and a rival writes the same bytes before our second.
            let mut script = vec![
                Fault::After(Box::pin(async { drop(rival.await.unwrap()) })),
                Fault::Refuse,
            ];
            proxy.set_rule(move |request| {
                script.pop_if(|_| publishes(request)).unwrap_or(Fault::None)
            });
            let ours = faulty.write(&at, data.clone()).condition(condition.clone());
            let error = ours.await.unwrap_err();
            assert_eq!(
                (Some(error.kind()), error.effect()),
                (condition.refusal(), Effect::NotApplied)
            );
        }
    }

    let at = format!("{}unsettled", bucket.url);
    let mut lose = Fault::LoseReply.once(publishes);
    proxy.set_rule(move |request| {
        if publishes(request) {
            lose(request)
        } else {
            Fault::Refuse
        }
    });
    let error = faulty.write(&at, "ours").if_absent().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Unsettled, Effect::Unknown)
    );
    let settled = direct.settle(error.pending_write().unwrap()).await.unwrap();
    assert!(
        matches!(settled, storage_io::Settlement::Landed(_)),
        "{settled:?}"
    );
}

async fn starting_condition(storage: &Storage, at: &str, is_swap: bool) -> Condition {
    match is_swap {
        true => Condition::IfVersion(storage.write(at, "old").await.unwrap().version.unwrap()),
        false => Condition::IfAbsent,
    }
}

pub(crate) async fn a_damaged_download_is_corrupt(server: Server, bucket: &Bucket) {
    let proxy = FaultProxy::start(&server.endpoint());
    let storage = handle(
        bucket,
        &[("s3.endpoint", &proxy.url()), ("io.hedge-reads", "false")],
    );
    let at = |key: &str| format!("{}download/{key}", bucket.url);
    storage.write(at("small"), "small").await.unwrap();
    storage.write(at("parts"), two_parts()).await.unwrap();
    let script = "s3.put_object(Bucket=sys.argv[1], Key='download/boto3', Body=b'theirs')";
    server.python(script, &[&bucket.name]);

    proxy.take_requests();
    storage.read(at("small")).await.unwrap();
    assert_eq!(proxy.take_requests().len(), 1);
    for (key, in_a_range) in [
        ("small", false),
        ("boto3", false),
        ("parts", false),
        ("parts", true),
    ] {
        storage.read(at(key)).await.unwrap();
        let is_chosen = move |request: &Request| request.header("range").is_some() == in_a_range;
        proxy.set_rule(Fault::damage_reply().once(is_chosen));
        let error = storage.read(at(key)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{key}");
    }
}

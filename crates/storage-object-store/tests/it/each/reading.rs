use futures::StreamExt;
use object_store::{Error, GetOptions, GetRange, PutMode, UpdateVersion};
use storage_test_servers::{GcsServer, Reply, Scripted};

use super::*;

#[tokio::test]
async fn a_get_of_any_form_is_one_request() {
    let rig = Rig::new();
    let at = path("k");
    let put = rig.store.put(&at, "0123456789".into()).await.unwrap();
    let tag = put.e_tag.unwrap();
    let new = GetOptions::new;
    let forms = [
        (new(), "0123456789"),
        (new().with_range(Some(2..4)), "23"),
        (new().with_range(Some(8..99)), "89"),
        (new().with_range(Some(GetRange::Offset(7))), "789"),
        (new().with_range(Some(GetRange::Suffix(1))), "9"),
        (new().with_if_match(Some(&tag)), "0123456789"),
        (new().with_if_match(Some(format!("a, {tag}"))), "0123456789"),
        (new().with_if_none_match(Some("other")), "0123456789"),
        (new().with_head(true), ""),
    ];
    for (options, wanted) in forms {
        let before = rig.requests();
        let found = rig.store.get_opts(&at, options.clone()).await.unwrap();
        assert_eq!(
            (found.meta.size, &found.meta.e_tag),
            (10, &Some(tag.clone()))
        );
        assert_eq!(found.bytes().await.unwrap(), wanted);
        assert_eq!(rig.requests() - before, 1, "{options:?}");
    }
}

#[tokio::test]
async fn near_ranges_share_a_request_and_far_ones_do_not() {
    let (rig, data) = (Rig::new(), pattern(MIB));
    rig.store
        .put(&path("k"), data.clone().into())
        .await
        .unwrap();
    let ranges = [900_000..900_010, 0..10, 5..20, 100..200, 7..7];
    let found = rig.store.get_ranges(&path("k"), &ranges).await.unwrap();
    let wanted = ranges.map(|range| data.slice(range.start as usize..range.end as usize));
    assert_eq!(found, wanted);
    assert_eq!(rig.faults.calls(Call::Read), 2);
    assert!(rig.storage.metrics().total().bytes_read < 1000);
}

#[tokio::test(start_paused = true)]
async fn a_large_get_streams_in_pieces_within_the_memory_budget() {
    let rig = Rig::with(|builder| builder.property("io.max-bytes-in-flight", "8MiB"));
    let data = pattern(40 * MIB);
    rig.store
        .put(&path("k"), data.clone().into())
        .await
        .unwrap();

    let mut body = rig.store.get(&path("k")).await.unwrap().into_stream();
    let mut all = body.next().await.unwrap().unwrap().to_vec();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert!(rig.storage.metrics().total().bytes_read <= 9 * MIB as u64);
    assert!(rig.faults.calls(Call::Read) > 1);

    rig.faults.script(Script::new(Fault::Cut).on(Call::Read));
    while let Some(bytes) = body.try_next().await.unwrap() {
        all.extend_from_slice(&bytes);
    }
    assert!(all == data);
    assert_eq!(rig.faults.injected().len(), 1);
}

#[tokio::test]
async fn conditions_agree_with_the_peers_own_rules() {
    let (rig, at) = (Rig::new(), path("k"));
    rig.fill(["t/k"]).await;
    let meta = rig.store.head(&at).await.unwrap();
    let tag = meta.e_tag.clone().unwrap();
    let tags = [
        "*",
        &tag,
        "\"x\"",
        &format!("\"x\", {tag}"),
        "\"x\",\"y\"",
        "",
    ];
    let tags = Vec::from_iter(
        tags.map(|tag| Some(tag.to_owned()))
            .into_iter()
            .chain([None]),
    );
    let earlier = meta.last_modified - chrono::TimeDelta::seconds(1);
    let times = [None, Some(earlier), Some(meta.last_modified)];
    for (if_match, if_none_match) in pairs(&tags) {
        for (if_modified_since, if_unmodified_since) in pairs(&times) {
            for head in [false, true] {
                let options = GetOptions {
                    if_match: if_match.clone(),
                    if_none_match: if_none_match.clone(),
                    if_modified_since,
                    if_unmodified_since,
                    head,
                    ..GetOptions::default()
                };
                let wanted = options.check_preconditions(&meta).err();
                let found = rig.store.get_opts(&at, options.clone()).await.err();
                let variant = |error: &Option<Error>| error.as_ref().map(std::mem::discriminant);
                assert_eq!(variant(&found), variant(&wanted), "{options:?}");
                assert!(found.is_none_or(|error| verdict(&error).1 == Effect::NotApplied));
            }
        }
    }
}

fn pairs<T: Clone>(all: &[T]) -> impl Iterator<Item = (T, T)> {
    (all.iter()).flat_map(move |a| all.iter().map(move |b| (a.clone(), b.clone())))
}

#[tokio::test]
async fn what_cannot_be_read_is_refused_by_kind() {
    let (rig, at) = (Rig::new(), path("k"));
    rig.fill(["t/k"]).await;
    for (start, end) in [(1, 1), (2, 1), (3, 9)] {
        let error = rig.store.get_range(&at, start..end).await.unwrap_err();
        assert_eq!(kind(error), ErrorKind::RangeNotSatisfiable);
    }
    let old = GetOptions::new().with_version(Some("1"));
    let error = rig.store.get_opts(&at, old).await.unwrap_err();
    assert!(matches!(error, Error::NotSupported { .. }), "{error}");
    let error = rig.store.head(&Path::default()).await.unwrap_err();
    assert!(matches!(error, Error::NotFound { .. }), "{error}");
}

#[tokio::test]
async fn on_gcs_a_tag_is_the_generation_so_equal_bytes_do_not_pass_a_stale_swap() {
    let server = GcsServer::start();
    let storage = Storage::from_properties(server.properties()).unwrap();
    let store = Adapter::new(storage, server.bucket("lake")).unwrap();
    let at = path("head");
    let update =
        |seen: UpdateVersion| store.put_opts(&at, "A".into(), PutMode::Update(seen).into());

    let first = store.put(&at, "A".into()).await.unwrap();
    let second = update(first.clone().into()).await.unwrap();
    let stale = update(first.into()).await;
    assert!(
        matches!(stale, Err(Error::Precondition { .. })),
        "{stale:?}"
    );
    let row = store.list(None).next().await.unwrap().unwrap();
    assert_eq!(row.e_tag, second.e_tag);

    let version = second.e_tag.map(|tag| tag.replace('"', ""));
    let e_tag = None;
    update(UpdateVersion { e_tag, version }).await.unwrap();
}

#[tokio::test]
async fn a_tag_with_a_comma_or_a_percent_sign_still_matches_itself() {
    let server = Scripted::always(Reply::ok("x").header("etag", "\"a,b%41\""));
    let store = Adapter::new(super::errors::s3_at(&server.url()), "s3://lake").unwrap();
    let tag = store.head(&path("k")).await.unwrap().e_tag;
    let same = GetOptions::new().with_if_match(tag.clone());
    store.get_opts(&path("k"), same).await.unwrap();
    let held = GetOptions::new().with_if_none_match(tag);
    let error = store.get_opts(&path("k"), held).await.unwrap_err();
    assert_eq!(kind(error), ErrorKind::NotModified);
}

#[tokio::test]
async fn twins_and_versions_that_were_written_at_one_time_differ_below_the_millisecond() {
    let written = |tag| {
        let reply = Reply::ok("x").header("etag", tag);
        reply.header("last-modified", "Wed, 01 Jan 2025 00:00:00 GMT")
    };
    let exact = chrono::DateTime::from_timestamp(1_735_689_600, 0).unwrap();
    let server = Scripted::always(written("\"1\""));
    let store = |prefix| Adapter::new(super::errors::s3_at(&server.url()), prefix).unwrap();
    let time = async |prefix, name| store(prefix).head(&path(name)).await.unwrap().last_modified;
    let read_if_changed = async |since| {
        let options = GetOptions::new().with_if_modified_since(Some(since));
        let found = store("s3://lake").get_opts(&path("t/k"), options).await;
        found.map(drop).map_err(kind)
    };

    let first = time("s3://lake", "t/k").await;
    assert_eq!(first.timestamp_millis(), exact.timestamp_millis());
    assert_eq!(first, time("s3://lake/t", "k").await);
    assert_ne!(first, time("s3://twin", "t/k").await);
    assert_ne!(first, time("s3://lake/twin", "t/k").await);
    for since in [first, exact, exact + chrono::TimeDelta::milliseconds(1)] {
        assert_eq!(read_if_changed(since).await, Err(ErrorKind::NotModified));
    }

    server.set_handler(move |_| written("\"2\""));
    assert_ne!(first, time("s3://lake", "t/k").await);
    assert_eq!(read_if_changed(first).await, Ok(()));
}

//! Conditional writes through a proxy that loses requests and replies.

use std::time::Duration;

use storage_io::{Condition, Effect, ErrorKind, Settlement, Storage};
use storage_test_servers::{Fault, Request, external};
use storage_testkit::race;

use super::{handle, proxied, two_blocks};

fn publishes(request: &Request) -> bool {
    let is_conditional = |name: &&str| request.header(name).is_some();
    request.method == "PUT" && ["if-match", "if-none-match"].iter().any(is_conditional)
}

/// A create and a swap, each of one request and of two blocks, on keys of their own.
async fn writes(direct: &Storage, folder: &str) -> Vec<(String, storage_io::Bytes, Condition)> {
    let mut writes = Vec::new();
    for data in ["ours".into(), two_blocks()] {
        let (new, old) = (
            format!("{folder}/new{}", data.len()),
            format!("{folder}/old{}", data.len()),
        );
        let seen = direct.write(&old, "old").await.unwrap().version.unwrap();
        writes.push((new, data.clone(), Condition::IfAbsent));
        writes.push((old, data, Condition::IfVersion(seen)));
    }
    writes
}

#[tokio::test]
async fn a_write_never_conflicts_with_itself() {
    let container = external::azurite().bucket().await;
    let (direct, (proxy, faulty)) = (handle(&container, &[]), proxied(&container));
    let faults: [fn() -> Fault; 3] = [
        || Fault::LoseReply,
        || Fault::FailAfter,
        || Fault::ApplyLate(Duration::from_millis(2)),
    ];
    for (round, fault) in faults.iter().enumerate() {
        for (at, data, condition) in writes(&direct, &format!("{}{round}", container.url)).await {
            let before = proxy.faults();
            proxy.set_rule(fault().once(publishes));
            let written = faulty.write(&at, data.clone()).condition(condition).await;
            proxy.heal().await;
            assert_eq!(proxy.faults(), before + 1);
            let now = direct.stat(&at).await.unwrap();
            assert_eq!(
                (now.size, now.version),
                (data.len() as u64, written.unwrap().version)
            );
            proxy.take_requests();
        }
    }
}

#[tokio::test]
async fn a_rivals_equal_bytes_are_a_conflict() {
    let container = external::azurite().bucket().await;
    let (direct, (proxy, faulty)) = (handle(&container, &[]), proxied(&container));
    for (at, data, condition) in writes(&direct, &format!("{}t", container.url)).await {
        let rival = direct.write(&at, data.clone()).condition(condition.clone());
        let mut last_first = vec![
            Fault::After(Box::pin(async { drop(rival.await.unwrap()) })),
            Fault::Refuse,
        ];
        proxy.set_rule(move |request| {
            last_first
                .pop_if(|_| publishes(request))
                .unwrap_or(Fault::None)
        });
        let error = faulty
            .write(&at, data)
            .condition(condition.clone())
            .await
            .unwrap_err();
        assert_eq!(
            (Some(error.kind()), error.effect()),
            (condition.refusal(), Effect::NotApplied)
        );
    }
}

#[tokio::test]
async fn what_cannot_be_read_back_is_unknown_and_settles_later() {
    let container = external::azurite().bucket().await;
    let (direct, (proxy, faulty)) = (handle(&container, &[]), proxied(&container));
    for (at, data, condition) in writes(&direct, &format!("{}t", container.url)).await {
        let mut lose = Fault::LoseReply.once(publishes);
        proxy.set_rule(move |request| match request.method.as_str() {
            "HEAD" => Fault::Refuse,
            _ => lose(request),
        });
        let error = faulty
            .write(&at, data)
            .condition(condition)
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.effect()),
            (ErrorKind::Unsettled, Effect::Unknown)
        );
        let settled = direct.settle(error.pending_write().unwrap()).await.unwrap();
        assert!(matches!(settled, Settlement::Landed(_)), "{settled:?}");
    }
}

#[tokio::test]
async fn a_copy_whose_reply_is_lost_settles_and_has_its_own_mark() {
    let container = external::azurite().bucket().await;
    let (proxy, storage) = proxied(&container);
    let at = |key| format!("{}{key}", container.url);
    let id = storage_io::WriteId::random();
    storage
        .write(at("from"), "data")
        .if_absent()
        .id(id)
        .await
        .unwrap();
    proxy.set_rule(Fault::LoseReply.once(publishes));
    storage
        .copy(at("from"), at("to"))
        .if_absent()
        .await
        .unwrap();
    assert_eq!(proxy.faults(), 1);

    storage.copy(at("from"), at("plain")).await.unwrap();
    let stranger =
        storage_io::PendingWrite::new(at("plain").parse().unwrap(), id, Condition::IfAbsent);
    assert_eq!(
        storage.settle(&stranger).await.unwrap(),
        Settlement::Unknown
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_keep_their_history_under_faults() {
    let container = external::azurite().bucket().await;
    let (direct, (proxy, faulty)) = (handle(&container, &[]), proxied(&container));
    for (seed, multipart, writes) in [(1, false, 6), (2, false, 6), (3, true, 2)] {
        let before = proxy.faults();
        proxy.set_rule(Fault::seeded(seed, 0.2));
        let race = race(&faulty, &container.url).observer(&direct);
        let race = race.writers(3).keys(1).writes(writes).multipart(multipart);
        let race = race
            .equal_bytes(seed == 2)
            .linger(Duration::from_millis(500));
        let summary = race.await.unwrap();
        assert!(
            summary.acknowledged > 0 && proxy.faults() > before,
            "{summary:?}"
        );
        proxy.take_requests();
    }
}

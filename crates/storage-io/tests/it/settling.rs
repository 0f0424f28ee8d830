use std::time::Duration;

use storage_io::*;
use storage_testkit::{Call, Claims, Fault, Faults, Script};
use tokio::time::sleep;

use crate::support::{MIB, pattern, private};

const K: &str = "mem://b/k";

/// A handle with faults, and one on the same store without.
fn pair(builder: StorageBuilder) -> (Faults, Storage, Storage) {
    let (faults, builder) = (Faults::new(0), builder.property("io.part-size", "5MiB"));
    let faulty = builder.clone().layer(faults.clone()).build().unwrap();
    (faults, faulty, builder.build().unwrap())
}

/// Runs `ours`, and `meanwhile` between its first attempt and its second.
async fn interleaved<T>(ours: impl IntoFuture<Output = T>, meanwhile: impl IntoFuture) -> T {
    let theirs = async {
        sleep(Duration::from_millis(1)).await;
        meanwhile.await
    };
    tokio::join!(ours.into_future(), theirs).0
}

#[tokio::test(start_paused = true)]
async fn a_write_that_landed_is_a_success_though_its_reply_was_lost() {
    for (data, publishing) in [
        (pattern(9, 0), Call::Write),
        (pattern(6 * MIB, 0), Call::CompleteUpload),
    ] {
        let (faults, storage, _) = pair(private());
        faults.script(Script::new(Fault::FailAfter).on(publishing));
        let created = storage.write(K, data.clone()).if_absent().await.unwrap();
        faults.script(Script::new(Fault::FailAfter).on(publishing));
        let swapped = storage
            .write(K, data)
            .if_version(created.version.unwrap())
            .await
            .unwrap();
        let now = storage.stat(K).await.unwrap();
        assert_eq!(swapped.version, now.version);
        assert!(now.attributes.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn the_common_path_costs_no_extra_request() {
    let (_, storage, _) = pair(private());
    storage.write(K, "a").if_absent().await.unwrap();
    let refused = storage.write(K, "a").if_absent().await.unwrap_err();
    assert_eq!(
        (refused.kind(), refused.effect()),
        (ErrorKind::AlreadyExists, Effect::NotApplied)
    );
    assert_eq!(storage.metrics().total().requests, 2);
}

fn lost_on_the_way() -> Script {
    Script::new(Fault::ApplyLate)
        .on(Call::Write)
        .delay(Duration::from_secs(3600))
}

#[tokio::test(start_paused = true)]
async fn a_rival_in_the_same_race_wins_even_with_equal_bytes() {
    let (faults, storage, rival) = pair(private());
    faults.script(lost_on_the_way());
    let ours = storage.write(K, "same").if_absent();
    let error = interleaved(ours, rival.write(K, "same").if_absent())
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::AlreadyExists, Effect::NotApplied)
    );
    assert_eq!((error.attempts(), error.pending_write()), (2, None));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_built_upon_is_unsettled_and_never_a_conflict() {
    let (faults, storage, rival) = pair(private());
    faults.script(Script::new(Fault::FailAfter).on(Call::Write));
    let build_upon = async {
        let version = rival.stat(K).await.unwrap().version.unwrap();
        rival.write(K, "next").if_version(version).await.unwrap();
    };
    let error = interleaved(storage.write(K, "first").if_absent(), build_upon)
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Unsettled, Effect::Unknown)
    );
    assert_eq!(
        storage
            .settle(error.pending_write().unwrap())
            .await
            .unwrap(),
        Settlement::Unknown
    );
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_settled_later_by_another_handle() {
    let (faults, storage, other) = pair(private().property("retry.max-attempts", "1"));
    faults.script(lost_on_the_way());
    let error = storage.write(K, "late").if_absent().await.unwrap_err();
    assert_eq!(
        (error.class(), error.effect()),
        (ErrorClass::Transient, Effect::Unknown)
    );

    let shipped: Error = serde_json::from_slice(&serde_json::to_vec(&error).unwrap()).unwrap();
    let write = shipped.pending_write().unwrap();
    assert_eq!(other.settle(write).await.unwrap(), Settlement::Unknown);
    faults.drain().await;
    assert!(matches!(other.settle(write).await.unwrap(), Settlement::Landed(w) if w.size == 4));
}

#[tokio::test(start_paused = true)]
async fn without_a_readable_mark_a_refusal_is_unsettled() {
    let (faults, storage, _) = pair(private());
    faults.script(Script::new(Fault::FailAfter).on(Call::Write));
    faults.script(Script::new(Fault::FailBefore).on(Call::Stat).always());
    let error = storage.write(K, "x").if_absent().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.pending_write().is_some()),
        (ErrorKind::Unsettled, true)
    );

    let (faults, storage, _) = pair(private().layer(Claims::new().without(Capability::Attributes)));
    faults.script(Script::new(Fault::FailAfter).on(Call::Write));
    let error = storage.write(K, "x").if_absent().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Unsettled, Effect::Unknown)
    );
}

#[tokio::test(start_paused = true)]
async fn a_supplied_id_makes_a_repeat_succeed_but_a_copy_does_not_inherit_it() {
    let (_, storage, _) = pair(private());
    let id = WriteId::random();
    let first = storage.write(K, "x").if_absent().id(id).await.unwrap();
    assert_eq!(
        storage.write(K, "x").if_absent().id(id).await.unwrap(),
        first
    );
    let other = storage
        .write(K, "x")
        .if_absent()
        .id(WriteId::random())
        .await;
    assert_eq!(other.unwrap_err().kind(), ErrorKind::AlreadyExists);

    for to in ["mem://b/copy", "mem://elsewhere/copy"] {
        let copy = storage.copy(K, to).await.unwrap();
        let write = PendingWrite::new(copy.location, id, Condition::IfAbsent);
        assert_eq!(storage.settle(&write).await.unwrap(), Settlement::Unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn deletes_and_renames_do_not_report_their_own_echo_as_a_refusal() {
    let (faults, storage, _) = pair(private());
    let version = storage.write(K, "x").await.unwrap().version.unwrap();
    faults.script(Script::new(Fault::FailAfter).on(Call::Delete));
    let error = storage.delete(K).if_version(version).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Unsettled, Effect::Unknown)
    );

    storage.write(K, "x").await.unwrap();
    faults.script(Script::new(Fault::FailAfter).on(Call::Rename));
    let error = storage.rename(K, "mem://b/to").await.unwrap_err();
    assert_eq!(
        (error.effect(), faults.calls(Call::Rename)),
        (Effect::Unknown, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_repeat_never_conflicts_with_its_first_call() {
    let (faults, storage, rival) = pair(private());
    let write = PendingWrite::new(K.parse().unwrap(), WriteId::random(), Condition::IfAbsent);
    let data = pattern(11 * MIB, 0);
    let first = storage.write(K, data.clone()).repeat(&write).await.unwrap();

    let refusal = |call, kind| Script::new(Fault::FailBefore).on(call).kind(kind);
    for (call, kind) in [
        (Call::StartUpload, ErrorKind::AlreadyExists),
        (Call::WritePart, ErrorKind::NotFound),
        (Call::CompleteUpload, ErrorKind::NotFound),
    ] {
        faults.script(refusal(call, kind));
        let mut writer = storage.writer(K).repeat(&write).await.unwrap();
        writer.put(data.slice(..6 << 20)).await.unwrap();
        writer.put(data.slice(6 << 20..)).await.unwrap();
        assert_eq!(writer.close().await.unwrap(), first);
    }

    rival
        .write(K, "next")
        .if_version(first.version.unwrap())
        .await
        .unwrap();
    let error = storage.write(K, data).repeat(&write).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.pending_write()),
        (ErrorKind::Unsettled, Some(&write))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rival_that_left_the_version_as_it_was_has_decided_nothing() {
    /// Versions that follow from the content, as on S3, where the content never changes.
    #[derive(Debug)]
    struct SameVersion(Version);
    #[async_trait]
    impl Layer for SameVersion {
        async fn stat(
            &self,
            next: &std::sync::Arc<dyn Backend>,
            at: &Location,
        ) -> Result<Metadata> {
            Ok(next.stat(at).await?.with_version(self.0.clone()))
        }
    }
    let (_, storage, _) = pair(private());
    let version = storage.write(K, "a").await.unwrap().version.unwrap();
    let rival = storage.write(K, "a").if_version(&version).await.unwrap();
    let condition = Condition::IfVersion(version.clone());
    let ours = PendingWrite::new(rival.location, WriteId::random(), condition);
    assert_eq!(storage.settle(&ours).await.unwrap(), Settlement::NotApplied);
    let like_s3 = storage
        .to_builder()
        .layer(SameVersion(version))
        .build()
        .unwrap();
    assert_eq!(like_s3.settle(&ours).await.unwrap(), Settlement::Unknown);
}

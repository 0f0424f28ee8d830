//! Who gets whose bytes.

use super::*;

const DATA: &[u8] = b"for ann";

#[tokio::test(start_paused = true)]
async fn other_credentials_get_cached_bytes_only_once_the_store_agrees() {
    let rig = Rig::holding(&DATA.into()).await;
    rig.world.lock().denied.insert("eve");
    let as_user = |user| rig.handle(&[("toy.user", user)]);
    for at in [PLAIN, FROZEN] {
        let ann = as_user("ann");
        ann.read(at).await.unwrap();
        let scoped = rig.builder().scope("toy://lake/t", [("toy.user", "eve")]);
        for eve in [as_user("eve"), scoped.build().unwrap()] {
            assert_eq!(kind_of(eve.read(at)).await, ErrorKind::PermissionDenied);
            // She may stat it, which must not count.
            let reader = eve.read(at).reader();
            assert_eq!(kind_of(reader).await, ErrorKind::PermissionDenied);
        }
        assert_eq!(rig.cost_of(&as_user("bob"), at, DATA).await, CHECKED);
    }
    for user in ["ann", "bob"] {
        assert_eq!(rig.cost_of(&as_user(user), FROZEN, DATA).await, FREE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_waits_for_another_is_still_refused() {
    let rig = Rig::holding(&pattern(MIB, 1)).await;
    rig.world.lock().denied.insert("eve");
    let (ann, eve) = (rig.handle(&[]), rig.handle(&[("toy.user", "eve")]));
    let (allowed, refused) =
        tokio::join!(ann.read(FROZEN).into_future(), kind_of(eve.read(FROZEN)));
    allowed.unwrap();
    assert_eq!(refused, ErrorKind::PermissionDenied);
}

#[tokio::test(start_paused = true)]
async fn credentials_that_change_under_a_handle_are_other_credentials() {
    let rig = Rig::holding(&DATA.into()).await;
    let storage = rig.handle(&[]);
    storage.read(FROZEN).await.unwrap();
    rig.world.lock().ambient_user = Some("ann, renewed");
    assert_eq!(rig.cost_of(&storage, FROZEN, DATA).await, CHECKED);
    assert_eq!(rig.cost_of(&storage, FROZEN, DATA).await, FREE);
    rig.world.lock().ambient_user = Some("eve");
    rig.world.lock().denied.insert("eve");
    let refused = kind_of(storage.read(FROZEN)).await;
    assert_eq!(refused, ErrorKind::PermissionDenied);
}

#[tokio::test(start_paused = true)]
async fn credentials_with_no_name_are_checked_once_for_each_handle() {
    let rig = Rig::holding(&DATA.into()).await;
    rig.world.lock().ambient_user = None;
    let (first, second) = (rig.handle(&[]), rig.handle(&[]));
    first.read(FROZEN).await.unwrap();
    assert_eq!(rig.cost_of(&second, FROZEN, DATA).await, CHECKED);
    for storage in [first, second] {
        assert_eq!(rig.cost_of(&storage, FROZEN, DATA).await, FREE);
    }
}

#[tokio::test(start_paused = true)]
async fn two_endpoints_share_nothing() {
    let rig = Rig::new();
    let endpoints = ["one", "two"].map(|name| (name, rig.handle(&[("toy.endpoint", name)])));
    // The key, version, size and time are all equal.
    for (name, storage) in &endpoints {
        storage.write(FROZEN, *name).await.unwrap();
    }
    for (name, storage) in endpoints.iter().cycle().take(4) {
        assert_eq!(storage.read(FROZEN).await.unwrap(), name);
    }
    assert_eq!(rig.cost().1, 6);
}

#[tokio::test(start_paused = true)]
async fn objects_under_a_customers_key_stay_off_the_disk() {
    let rig = Rig::holding(&DATA.into()).await;
    let storage = rig.handle(&[("toy.customer-key", "k")]);
    storage.read(FROZEN).await.unwrap();
    assert_eq!(rig.cost_of(&storage, FROZEN, DATA).await, FREE);
    assert!(tree(rig.dir.path()).is_empty());
    let without_it = rig.cost_of(&rig.handle(&[]), FROZEN, DATA).await;
    assert_eq!(without_it, (1, DATA.len() as u64));
}

/// Stands for a layer that decrypts.
#[derive(Debug)]
struct Shout;

#[async_trait]
impl Layer for Shout {
    async fn read(
        &self,
        next: &Arc<dyn Backend>,
        at: &Location,
        request: &ReadRequest,
    ) -> Result<ReadReply> {
        let reply = next.read(at, request).await?;
        let chunks: Vec<Bytes> = futures::TryStreamExt::try_collect(reply.body).await?;
        let loud = chunks.concat().to_ascii_uppercase();
        Ok(ReadReply::from_bytes(
            reply.metadata,
            reply.range.start,
            loud,
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_layer_makes_of_the_bytes_stays_with_its_handle() {
    let rig = Rig::holding(&DATA.into()).await;
    let loud = rig.builder().layer(Shout).build().unwrap();
    loud.read(FROZEN).await.unwrap();
    assert_eq!(rig.cost_of(&loud, FROZEN, b"FOR ANN").await, FREE);
    assert!(rig.files().is_empty());
    rig.cost_of(&rig.handle(&[]), FROZEN, DATA).await;
    rig.cost_of(&loud, FROZEN, b"FOR ANN").await;
}

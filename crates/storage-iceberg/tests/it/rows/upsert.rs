//! Upserts.

use super::*;

#[tokio::test]
async fn an_upsert_replaces_rows_by_key_in_any_partition() {
    for (version, properties) in MODES {
        let lake = Lake::new(version, properties).await;
        lake.append(&rows(0..6)).await;
        let new = [row(1, 7, "moved"), row(2, 0, "changed"), row(6, 0, "new")];
        lake.writer.upsert(&["id"], batch(&new)).await.unwrap();
        let mut expected = rows(0..7);
        [expected[1], expected[2], expected[6]] = new;
        assert_eq!(lake.rows().await, expected);

        // The row 0 has that day and no name. The row 3 has no name either.
        lake.writer
            .upsert(&["day", "name"], batch(&[row(9, 0, "")]))
            .await
            .unwrap();
        assert_eq!(lake.ids().await, [1, 2, 3, 4, 5, 6, 9]);
        let nothing = lake.writer.upsert(&["id"], Vec::new()).await.unwrap();
        assert_eq!(nothing.snapshot_id, None);
    }
}

#[tokio::test]
async fn a_repeated_or_unknown_key_is_refused() {
    let lake = Lake::new(V2, &[]).await;
    let twice = || vec![batch(&rows(0..2)), batch(&rows(1..3))];
    assert_invalid(lake.writer.upsert(&["id"], twice()).await, "same key `id`");
    assert_invalid(lake.writer.upsert(&["nope"], twice()).await, "`nope`");
    assert_invalid(lake.writer.upsert(&[], twice()).await, "at least one");
    lake.assert_no_litter().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_upserts_of_one_key_leave_one_row() {
    for (version, properties) in MODES {
        let lake = Lake::new(version, properties).await;
        lake.append(&rows(0..4)).await;
        // One key is in the table, and the other is new.
        for id in [2, 4] {
            let (own, other) = (lake.writer.clone(), lake.rival().await.0);
            let racers = [own.clone(), own, other]
                .into_iter()
                .zip(0..)
                .map(|(writer, day)| {
                    let writer = writer.isolation(Isolation::Snapshot);
                    tokio::spawn(async move {
                        writer.upsert(&["id"], batch(&[row(id, day, "x")])).await
                    })
                });
            for outcome in futures::future::join_all(racers).await {
                outcome.unwrap().unwrap();
            }
        }
        assert_eq!(lake.ids().await, [0, 1, 2, 3, 4]);
        lake.assert_no_litter().await;
    }
}

#[tokio::test]
async fn a_conflict_is_final_only_when_the_retries_run_out() {
    for (retries, expected) in [("0", "rival"), ("1", "own")] {
        let lake = Lake::new(V2, &[("commit.retry.num-retries", retries)]).await;
        let rival = lake.writer.clone();
        let meanwhile = async move { drop(rival.append(batch(&[row(1, 0, "rival")])).await) };
        let outcome = lake
            .writer
            .upsert(&["id"], after(meanwhile, &[row(1, 0, "own")]))
            .await;
        assert_eq!(
            matches!(outcome, Err(WriteError::Conflict(_))),
            retries == "0"
        );
        assert_eq!(lake.rows().await, [row(1, 0, expected)]);
        lake.assert_no_litter().await;
    }
}

//! Removal by filter, against the rows themselves.

use iceberg::spec::FormatVersion::V2;
use storage_iceberg::ConflictKind;

use super::*;

fn id() -> Reference {
    Reference::new("id")
}

#[tokio::test]
async fn a_file_that_matches_in_part_is_never_removed() {
    let (_warehouse, writer, read) = filled(V2, &[]).await;
    let below = |limit| [Change::delete_matching(id().less_than(Datum::long(limit)))];
    let partial = writer.commit(&read, below(15)).await.unwrap_err();
    assert!(
        partial
            .to_string()
            .contains("only some rows of `mem://files/b`")
    );
    let straddles = described("d", 3, 5..=15).build().unwrap();
    let straddles = Change::append([TableFile::new(&read, straddles).unwrap()]);
    let rival = writer.commit(&read, [straddles]).await.unwrap();
    let found = conflict(writer.commit(&read, below(10)).await);
    assert_eq!(
        (found.kind, found.snapshot_id),
        (ConflictKind::DataAdded, rival.snapshot_id)
    );
    writer.commit(&read, below(20)).await.unwrap();
    assert_eq!(live(&writer).await, "c");
    assert_eq!(
        writer.commit(&read, below(20)).await.unwrap().snapshot_id,
        None
    );
}

/// A filter, and what it says of a row. `None` is SQL's null.
type Judged = (Predicate, Box<dyn Fn(i64, Option<i64>) -> Option<bool>>);

fn random_filter(rng: &mut fastrand::Rng, depth: u8) -> Judged {
    if depth > 0 && rng.bool() {
        let ((a, of_a), (b, of_b)) = (random_filter(rng, depth - 1), random_filter(rng, depth - 1));
        let decisive = rng.bool();
        let both = move |id, day| match (of_a(id, day), of_b(id, day)) {
            (a, b) if a == Some(decisive) || b == Some(decisive) => Some(decisive),
            (a, b) => a.and(b),
        };
        let joined = if decisive { a.or(b) } else { a.and(b) };
        return (
            !joined,
            Box::new(move |id, day| both(id, day).map(|it| !it)),
        );
    }
    let (is_day, x, y) = (rng.bool(), rng.i32(-1..8), rng.i32(-1..8));
    let column = Reference::new(if is_day { "day" } else { "id" });
    let (a, b, x, y) = (Datum::int(x), Datum::int(y), i64::from(x), i64::from(y));
    let (filter, test): (_, fn(i64, i64, i64) -> bool) = match rng.u8(..9) {
        0 => (column.less_than(a), |v, x, _| v < x),
        1 => (column.less_than_or_equal_to(a), |v, x, _| v <= x),
        2 => (column.greater_than(a), |v, x, _| v > x),
        3 => (column.greater_than_or_equal_to(a), |v, x, _| v >= x),
        4 => (column.equal_to(a), |v, x, _| v == x),
        5 => (column.not_equal_to(a), |v, x, _| v != x),
        6 => (column.is_in([a, b]), |v, x, y| v == x || v == y),
        7 => (column.is_not_in([a, b]), |v, x, y| v != x && v != y),
        _ => {
            return (
                column.is_null(),
                Box::new(move |_, day| Some(is_day && day.is_none())),
            );
        }
    };
    let value = move |id, day| if is_day { day } else { Some(id) };
    (
        filter,
        Box::new(move |id, day| value(id, day).map(|v| test(v, x, y))),
    )
}

#[tokio::test]
async fn a_filter_removes_the_files_whose_rows_all_match_or_fails() {
    let (mut rng, warehouse) = (fastrand::Rng::with_seed(16), Warehouse::new().await);
    let writer = create(&warehouse.catalog, V2, &[]).await;
    let table = writer.load().await.unwrap();
    let files = [
        ("p", Some(1), 0..=2),
        ("q", Some(4), 3..=3),
        ("r", None, 5..=6),
    ];
    let added = files.clone().map(|(name, day, ids)| {
        let mut file = described(name, 0, ids);
        file.partition(Struct::from_iter([day.map(Literal::int)]));
        TableFile::new(&table, file.build().unwrap()).unwrap()
    });
    let read = writer
        .commit(&table, [Change::append(added)])
        .await
        .unwrap()
        .table;
    let mut decided = 0;
    for round in 0..80 {
        let (filter, of_row) = random_filter(&mut rng, 2);
        let branch = writer.branch(format!("b{round}"));
        let outcome = branch
            .commit(&read, [Change::delete_matching(filter.clone())])
            .await;
        if outcome.is_err_and(|error| error.to_string().contains("only some rows")) {
            continue;
        }
        let left = live(&branch).await;
        for (name, day, ids) in files.clone() {
            for id in ids {
                let matches = of_row(id, day.map(i64::from)) == Some(true);
                assert_eq!(left.contains(name), !matches, "{filter}: {name} {id}");
            }
        }
        decided += 1;
    }
    assert!(decided > 40, "{decided}");
}

#[tokio::test]
async fn the_days_of_a_promoted_date_are_not_taken_for_microseconds() {
    let (warehouse, _, table) = filled(V2, &[]).await;
    let with_id_as = async |kind: &str, table: &Table| {
        let mut metadata = serde_json::json!(table.metadata());
        metadata["schemas"][0]["fields"][0]["type"] = kind.into();
        let at = format!("{}/{kind}.metadata.json", warehouse.url);
        storage_iceberg::Storage::new()
            .write(&at, metadata.to_string())
            .await
            .unwrap();
        iceberg::Catalog::register_table(&warehouse.catalog, &named(kind), at)
            .await
            .unwrap();
        warehouse.catalog.writer(&named(kind)).await.unwrap()
    };
    let dates = with_id_as("date", &table).await;
    let (read, mut file) = (dates.load().await.unwrap(), described("d", 1, 0..=9));
    let bounds = HashMap::from([(1, Datum::date(20_000))]);
    file.lower_bounds(bounds.clone()).upper_bounds(bounds);
    let file = TableFile::new(&read, file.build().unwrap()).unwrap();
    let only_it = [Change::overwrite(Predicate::AlwaysTrue, [file])];
    let times = with_id_as(
        "timestamp",
        &dates.commit(&read, only_it).await.unwrap().table,
    )
    .await;
    let in_1970 = Change::delete_matching(id().less_than(Datum::timestamp_micros(1_000_000)));
    let error = times
        .commit(&times.load().await.unwrap(), [in_1970])
        .await
        .unwrap_err();
    assert!(error.to_string().contains("only some rows"), "{error}");
}

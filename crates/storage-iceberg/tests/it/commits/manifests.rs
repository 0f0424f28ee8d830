//! Merging manifests.

use iceberg::spec::FormatVersion::V3;

use super::*;

/// The number of manifests after each of 12 appends.
async fn counts(properties: &[(&str, &str)]) -> Vec<usize> {
    let (warehouse, writer, read) = filled(V3, properties).await;
    let mut counts = Vec::new();
    for number in 0..12 {
        let table = append(&writer, &read, &format!("d{number}"))
            .await
            .unwrap()
            .table;
        let list = table.manifest_list_reader(table.metadata().current_snapshot().unwrap());
        counts.push(list.load().await.unwrap().entries().len());
    }
    let table = writer.load().await.unwrap();
    let files = writer.files(&table, &Predicate::AlwaysTrue).await.unwrap();
    let mut numbers: Vec<_> = files.iter().flat_map(TableFile::sequence_number).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]);
    assert_no_litter(&warehouse, &writer).await;
    counts
}

#[tokio::test]
async fn manifests_merge_as_the_table_says() {
    let (four, unmerged) = (
        ("commit.manifest.min-count-to-merge", "4"),
        Vec::from_iter(2..14),
    );
    assert_eq!(counts(&[]).await, unmerged);
    assert_eq!(
        counts(&[four, ("commit.manifest-merge.enabled", "False")]).await,
        unmerged
    );
    assert_eq!(
        counts(&[four, ("commit.manifest.target-size-bytes", "1000")]).await,
        unmerged
    );
    let merged = counts(&[four]).await;
    assert!(merged.iter().all(|count| *count < 4), "{merged:?}");
}

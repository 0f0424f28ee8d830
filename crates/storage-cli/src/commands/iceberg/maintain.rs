//! `iceberg compact`, `expire` and `orphans`.

use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::json;
use storage_iceberg::{Expiry, OrphanSearch, WriteError};

use super::args::{Expire, Orphans, Table};
use super::counted;
use super::show::time;
use super::warehouse::Warehouse;
use crate::commands::Outcome;
use crate::failure::Failure;
use crate::output::Output;

pub(super) async fn compact(warehouse: &Warehouse, table: &Table, output: &Output) -> Outcome {
    let writer = warehouse.catalog().writer(&table.name).await?;
    let done = writer.compact().await?;
    let row = json!({
        "snapshot_id": done.snapshot_id,
        "removed_files": done.removed_files,
        "added_files": done.added_files,
        "removed_delete_files": done.removed_delete_files,
    });
    let text = match done.snapshot_id {
        Some(id) => format!(
            "packed {} and {} into {}, as snapshot {id}",
            counted(done.removed_files as u64, "data file"),
            counted(done.removed_delete_files as u64, "delete file"),
            done.added_files,
        ),
        None => "there was nothing to compact".to_owned(),
    };
    output.outcome(&row, text);
    Ok(())
}

pub(super) async fn expire(warehouse: &Warehouse, expire: &Expire, output: &Output) -> Outcome {
    let writer = warehouse.catalog().writer(&expire.table.name).await?;
    let mut expiry = Expiry::default();
    if let Some(age) = expire.older_than {
        expiry = expiry.older_than(age);
    }
    if let Some(count) = expire.retain_last {
        expiry = expiry.retain_last(count);
    }
    let done = writer.expire_snapshots(expiry).await?;
    let mut row = json!({"snapshots": done.snapshots, "refs": done.refs});
    let mut deleted = 0;
    for (kind, count) in [
        ("data_files", done.data_files),
        ("delete_files", done.delete_files),
        ("manifests", done.manifests),
        ("manifest_lists", done.manifest_lists),
        ("statistics_files", done.statistics_files),
        ("metadata_files", done.metadata_files),
    ] {
        row[kind] = count.into();
        deleted += count as u64;
    }
    row["deleted"] = deleted.into();
    let refs: String = done.refs.iter().map(|name| format!("`{name}`, ")).collect();
    let (snapshots, files) = (
        counted(done.snapshots as u64, "snapshot"),
        counted(deleted, "file"),
    );
    output.outcome(
        &row,
        format_args!("expired {refs}{snapshots}, and deleted {files}"),
    );
    done.clean_up_error.map_or(Ok(()), |error| {
        let why = "the snapshots are expired, but files are left for `storage iceberg orphans`";
        Err(Failure::from(error).context(why).with_unknown_effect())
    })
}

pub(super) async fn orphans(
    warehouse: &Warehouse,
    orphans: &Orphans,
    bar: &ProgressBar,
    output: &Output,
) -> Outcome {
    let writer = warehouse.catalog().writer(&orphans.table.name).await?;
    let mut search = OrphanSearch::default();
    if let Some(age) = orphans.older_than {
        search = search.older_than(age);
    }
    if orphans.allow_recent {
        search = search.allow_recent();
    }
    let is_unsafe = |age| age < Duration::from_hours(24) && !orphans.allow_recent;
    let found = match orphans.delete {
        true => writer.delete_orphans(search).await,
        false => writer.orphans(search).await,
    };
    bar.finish_and_clear();
    let found = found.map_err(|error| match error {
        _ if orphans.older_than.is_some_and(is_unsafe) => {
            Failure::from(error).advising("add --allow-recent, if nothing is writing to the table")
        }
        // It makes no commit, so the effect is that of the delete which failed.
        WriteError::Failed(error) => Failure::from(error),
        other => other.into(),
    })?;
    for file in found.iter().take_while(|_| output.is_open()) {
        let row = json!({
            "location": file.location,
            "size": file.size,
            "modified": time(file.modified.try_into()),
            "deleted": orphans.delete,
        });
        match orphans.delete {
            true => output.outcome(&row, format_args!("deleted {}", file.location)),
            false => output.row(&row, &file.location),
        }
    }
    Ok(())
}

//! `iceberg ls`, `history` and `location`.

use iceberg::NamespaceIdent;
use jiff::Timestamp;
use serde_json::json;
use storage_bundle::{Error, ErrorKind};

use super::args::Table;
use super::warehouse::Warehouse;
use crate::commands::Outcome;
use crate::failure::Failure;
use crate::output::Output;

pub(super) async fn ls(
    warehouse: &Warehouse,
    within: Option<&NamespaceIdent>,
    output: &Output,
) -> Outcome {
    let catalog = warehouse.catalog();
    let mut waiting = match within {
        Some(namespace) => vec![namespace.clone()],
        None => catalog.list_namespaces(None).await?,
    };
    if waiting.is_empty() && warehouse.is_bucket() {
        let error = Error::new(
            ErrorKind::NotFound,
            "there is no namespace in this warehouse",
        );
        return Err(Failure::from(error.not_applied())
            .advising("check the URL; `storage iceberg create` makes the first table"));
    }
    while output.is_open() {
        waiting.sort_by(|a, b| b.cmp(a));
        let Some(namespace) = waiting.pop() else {
            break;
        };
        let (mut tables, name) = (
            catalog.list_tables(&namespace).await?,
            namespace.to_string(),
        );
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        if tables.is_empty() {
            output.row(
                &json!({"namespace": name, "table": null}),
                format_args!("{name}."),
            );
        }
        for table in tables {
            output.row(
                &json!({"namespace": name, "table": table.to_string()}),
                &table,
            );
        }
        // A server that has no nested namespaces may answer with the outer ones.
        let is_inside = |it: &NamespaceIdent| it.parent().as_ref() == Some(&namespace);
        let inside = catalog.list_namespaces(Some(&namespace)).await?;
        waiting.extend(inside.into_iter().filter(is_inside));
    }
    Ok(())
}

pub(super) async fn history(warehouse: &Warehouse, table: &Table, output: &Output) -> Outcome {
    let table = warehouse.catalog().load_table(&table.name).await?;
    let mut snapshots: Vec<_> = table.metadata().snapshots().collect();
    snapshots.sort_by_key(|it| (it.sequence_number(), it.timestamp_ms()));
    for snapshot in snapshots.into_iter().take_while(|_| output.is_open()) {
        let (id, summary) = (snapshot.snapshot_id(), snapshot.summary());
        let time = time(Timestamp::from_millisecond(snapshot.timestamp_ms()));
        let is_current = table.metadata().current_snapshot_id() == Some(id);
        let row = json!({
            "snapshot_id": id,
            "parent_id": snapshot.parent_snapshot_id(),
            "time": time,
            "operation": summary.operation.as_str(),
            "current": is_current,
            "summary": summary.additional_properties,
        });
        let count = |name| {
            summary
                .additional_properties
                .get(name)
                .map_or("0", String::as_str)
        };
        let text = format!(
            "{}  {id:>19}  {:<9}  +{} -{} rows{}",
            time.unwrap_or_default(),
            summary.operation.as_str(),
            count("added-records"),
            count("deleted-records"),
            if is_current { "  (current)" } else { "" },
        );
        output.row(&row, text);
    }
    Ok(())
}

pub(super) async fn location(warehouse: &Warehouse, table: &Table, output: &Output) -> Outcome {
    let table = warehouse.catalog().load_table(&table.name).await?;
    let metadata = table.metadata_location_result()?;
    output.row(&json!({"metadata_location": metadata}), metadata);
    Ok(())
}

/// RFC 3339, in UTC and whole seconds.
pub(super) fn time(time: Result<Timestamp, jiff::Error>) -> Option<String> {
    time.ok().map(|time| format!("{time:.0}"))
}

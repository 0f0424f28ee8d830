//! Creating, committing to and dropping tables.

use std::collections::HashMap;

use iceberg::spec::{FormatVersion, Schema, SortOrder, UnboundPartitionSpec};
use iceberg::{Catalog, ErrorKind, TableCreation, TableIdent, TableRequirement, TableUpdate};
use serde::Deserialize;
use storage_iceberg::TableChange;

use super::{entries, loaded, loaded_file, no_content};
use crate::call::{Call, check_has_path};
use crate::error::{ErrorReply, Result};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Create {
    name: String,
    location: Option<String>,
    schema: Schema,
    partition_spec: Option<UnboundPartitionSpec>,
    write_order: Option<SortOrder>,
    stage_create: Option<bool>,
    properties: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Commit {
    identifier: Option<TableIdent>,
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
}

impl Commit {
    fn to(self, name: TableIdent) -> Result<TableChange> {
        if self.requirements.contains(&TableRequirement::NotExist) {
            check_has_path(&name.name)?;
        }
        Ok(TableChange {
            name,
            requirements: self.requirements,
            updates: self.updates,
        })
    }
}

pub(super) async fn create(call: Call) -> Result {
    let asked: Create = call.json()?;
    let TableIdent { namespace, name } = entries::new_name(&call, asked.name)?;
    let mut properties = asked.properties.unwrap_or_default();
    let format_version = match properties
        .remove("format-version")
        .as_deref()
        .map(str::trim)
    {
        Some("1") => FormatVersion::V1,
        Some("2") | None => FormatVersion::V2,
        Some("3") => FormatVersion::V3,
        Some(_) => {
            return Err(ErrorReply::bad_request(
                "`format-version` must be 1, 2 or 3",
            ));
        }
    };
    let creation = TableCreation {
        name,
        location: asked.location.filter(|location| !location.is_empty()),
        schema: asked.schema,
        partition_spec: asked.partition_spec,
        sort_order: asked.write_order,
        properties,
        format_version,
    };
    if asked.stage_create == Some(true) {
        return loaded(None, call.catalog.stage_table(&namespace, creation).await?);
    }
    let table = call.catalog.create_table(&namespace, creation).await?;
    loaded(table.metadata_location(), table.metadata())
}

/// The path names the table. Clients differ in what they put in `identifier`.
pub(super) async fn commit(call: Call) -> Result {
    let change = call.json::<Commit>()?.to(call.name()?)?;
    loaded_file(&call.catalog.commit_tables(&[change]).await?[0])
}

pub(super) async fn commit_several(call: Call) -> Result {
    #[derive(Deserialize)]
    struct Transaction {
        #[serde(rename = "table-changes")]
        commits: Vec<Commit>,
    }
    let named = |mut commit: Commit| match commit.identifier.take() {
        Some(name) => commit.to(name),
        None => Err(ErrorReply::bad_request(
            "each of `table-changes` needs an `identifier`",
        )),
    };
    let commits = call.json::<Transaction>()?.commits.into_iter();
    let changes: Vec<_> = commits.map(named).collect::<Result<_>>()?;
    call.catalog.commit_tables(&changes).await?;
    Ok(no_content())
}

pub(super) async fn drop(call: Call) -> Result {
    let purge = call.query("purgeRequested").unwrap_or_default();
    match purge.to_ascii_lowercase().as_str() {
        "true" => {}
        "false" | "" => return entries::drop(call).await,
        _ => {
            return Err(ErrorReply::bad_request(
                "`purgeRequested` must be true or false",
            ));
        }
    }
    match call.catalog.purge_table(&call.name()?).await {
        Ok(()) => Ok(no_content()),
        Err(error) => Err(match error.kind() {
            ErrorKind::TableNotFound | ErrorKind::CatalogCommitConflicts => error.into(),
            _ => ErrorReply::unknown("the table may have been dropped, with files left", error),
        }),
    }
}

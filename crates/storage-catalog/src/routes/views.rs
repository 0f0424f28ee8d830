//! Creating views and committing to them.

use std::collections::HashMap;

use iceberg::ViewUpdate;
use iceberg::spec::{Schema, ViewVersion};
use serde::Deserialize;
use uuid::Uuid;

use super::{entries, loaded_file};
use crate::call::Call;
use crate::error::{ErrorReply, Result};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Create {
    name: String,
    location: Option<String>,
    schema: Schema,
    view_version: ViewVersion,
    properties: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Commit {
    requirements: Option<Vec<Requirement>>,
    updates: Vec<ViewUpdate>,
}

#[derive(Deserialize, PartialEq)]
#[serde(tag = "type")]
enum Requirement {
    #[serde(rename = "assert-view-uuid")]
    Uuid { uuid: Uuid },
}

pub(super) async fn create(call: Call) -> Result {
    let Create {
        name,
        location,
        schema,
        view_version,
        properties,
    } = call.json()?;
    let (name, properties) = (
        entries::new_name(&call, name)?,
        properties.unwrap_or_default(),
    );
    let location = location.as_deref().filter(|location| !location.is_empty());
    let created = call
        .catalog
        .create_view(&name, location, &schema, &view_version, &properties);
    loaded_file(&created.await?)
}

pub(super) async fn commit(call: Call) -> Result {
    let Commit {
        requirements,
        updates,
    } = call.json()?;
    let mut requirements = requirements.unwrap_or_default();
    requirements.dedup();
    let uuid = match requirements[..] {
        [] => None,
        [Requirement::Uuid { uuid }] => Some(uuid),
        _ => return Err(ErrorReply::bad_request("a view has only one UUID")),
    };
    loaded_file(
        &call
            .catalog
            .update_view(&call.name()?, uuid, &updates)
            .await?,
    )
}

//! Namespaces and their properties.

use std::collections::{BTreeSet, HashMap, HashSet};

use iceberg::{Catalog, NamespaceIdent};
use serde::{Deserialize, Serialize};
use serde_json::json;
use storage_iceberg::MetadataFile;

use super::{no_content, reply};
use crate::call::{Call, check_has_path, namespace};
use crate::error::{ErrorReply, Result};

#[derive(Serialize, Deserialize)]
struct Described {
    namespace: NamespaceIdent,
    properties: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Update {
    removals: Option<HashSet<String>>,
    updates: Option<HashMap<String, String>>,
}

pub(super) async fn list(call: Call) -> Result {
    let parent = call.query("parent").filter(|parent| !parent.is_empty());
    let parent = parent.as_deref().map(namespace).transpose()?;
    reply(json!({"namespaces": call.catalog.list_namespaces(parent.as_ref()).await?}))
}

pub(super) async fn load(call: Call) -> Result {
    let found = call.catalog.get_namespace(&call.namespace()?).await?;
    reply(json!({"namespace": found.name(), "properties": found.properties()}))
}

pub(super) async fn exists(call: Call) -> Result {
    load(call).await.map(|_| no_content())
}

pub(super) async fn create(call: Call) -> Result {
    let Described {
        namespace,
        properties,
    } = call.json()?;
    namespace
        .iter()
        .try_for_each(|level| check_has_path(level))?;
    let properties = properties.unwrap_or_default();
    call.catalog
        .create_namespace(&namespace, properties)
        .await?;
    created(&call, None)
}

pub(super) fn created(call: &Call, _: Option<MetadataFile>) -> Result {
    let mut described: Described = call.json()?;
    described.properties.get_or_insert_default();
    reply(described)
}

pub(super) async fn update(call: Call) -> Result {
    let (updates, removals) = changes(&call)?;
    if let Some(key) = removals.iter().find(|key| updates.contains_key(*key)) {
        let why = format!("`{key:.200}` is both set and removed");
        return Err(ErrorReply::new(422, "UnprocessableEntityException", why));
    }
    let (namespace, catalog) = (call.namespace()?, &call.catalog);
    let removed = catalog.change_namespace_properties(&namespace, updates, removals);
    summary(&call, &removed.await?)
}

/// Which of the removals were missing is not kept.
pub(super) fn updated(call: &Call, _: Option<MetadataFile>) -> Result {
    summary(call, &changes(call)?.1)
}

pub(super) async fn drop(call: Call) -> Result {
    call.catalog.drop_namespace(&call.namespace()?).await?;
    Ok(no_content())
}

fn changes(call: &Call) -> Result<(HashMap<String, String>, HashSet<String>)> {
    let Update { removals, updates } = call.json()?;
    Ok((updates.unwrap_or_default(), removals.unwrap_or_default()))
}

fn summary(call: &Call, removed: &HashSet<String>) -> Result {
    let (updates, removals) = changes(call)?;
    reply(json!({
        "updated": BTreeSet::from_iter(updates.keys()),
        "removed": BTreeSet::from_iter(removed),
        "missing": BTreeSet::from_iter(removals.difference(removed)),
    }))
}

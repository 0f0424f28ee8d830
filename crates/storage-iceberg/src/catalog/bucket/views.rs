//! Creating views and committing to them.

use std::collections::{BTreeSet, HashMap};

use iceberg::spec::{Schema, ViewFormatVersion, ViewMetadata, ViewMetadataBuilder, ViewVersion};
use iceberg::{Error, ErrorKind, Result, TableIdent, ViewUpdate};
use uuid::Uuid;

use super::directory::{Change, Directory, Entry};
use super::publish::NewVersion;
use super::table_metadata::without_panic;
use super::{BucketCatalog, EntryKind, MetadataFile, names};
use crate::error::invalid;

const METADATA_PATH: &str = "write.metadata.path";

impl BucketCatalog {
    /// Creates a view whose first version is `version`. Without a `location`, it gets a folder as
    /// a table would.
    pub async fn create_view(
        &self,
        name: &TableIdent,
        location: Option<&str>,
        schema: &Schema,
        version: &ViewVersion,
        properties: &HashMap<String, String>,
    ) -> Result<MetadataFile> {
        let plan = async |directory: Directory| {
            names::check_table(name)?;
            directory.check_vacant(name)?;
            let uuid = Uuid::new_v4();
            let folder = match location {
                Some(folder) => folder.to_owned(),
                None => names::default_folder(&self.warehouse, &directory, name, uuid)?,
            };
            let (schema, version, format) =
                (schema.clone(), version.clone(), ViewFormatVersion::V1);
            let builder =
                ViewMetadataBuilder::new(folder, schema, version, format, properties.clone());
            let view = builder?.assign_uuid(uuid).build()?.metadata;
            let (entry, file) = self.view_file(&view, None)?;
            Ok(vec![NewVersion::new(
                Change::add(EntryKind::View, name, entry),
                file,
            )])
        };
        Ok(self.plan_and_publish(plan).await?.remove(0))
    }

    /// Applies `updates` to a view, if it has the UUID `uuid` or none is given.
    pub async fn update_view(
        &self,
        name: &TableIdent,
        uuid: Option<Uuid>,
        updates: &[ViewUpdate],
    ) -> Result<MetadataFile> {
        let plan = async |directory: Directory| {
            let known = directory.entry(EntryKind::View, name)?.clone();
            let (current, file) = self.file_of(EntryKind::View, name, known).await?;
            if uuid.is_some_and(|uuid| uuid != current.uuid) {
                let why = "Requirement failed: the view has another UUID";
                return Err(Error::new(ErrorKind::CatalogCommitConflicts, why));
            }
            let builder = file.parse::<ViewMetadata>()?.into_builder();
            let view = updates
                .iter()
                .cloned()
                .try_fold(builder, apply)?
                .build()?
                .metadata;
            if view.uuid() != current.uuid {
                return Err(invalid("a view's UUID cannot change"));
            }
            let (entry, file) = self.view_file(&view, Some(&current))?;
            let change = Change::update(EntryKind::View, name, &current.metadata, entry);
            Ok(vec![NewVersion::new(change, file)])
        };
        Ok(self.plan_and_publish(plan).await?.remove(0))
    }

    fn view_file(
        &self,
        view: &ViewMetadata,
        last: Option<&Entry>,
    ) -> Result<(Entry, MetadataFile)> {
        let number_after = |last: &Entry| {
            let (number, _) = last.metadata.rsplit('/').next()?.split_once('-')?;
            number.parse::<u32>().ok()?.checked_add(1)
        };
        let (number, id) = (last.and_then(number_after).unwrap_or(0), Uuid::new_v4());
        let folder = match view.properties().get(METADATA_PATH) {
            Some(folder) => folder.trim_end_matches('/').to_owned(),
            None => format!("{}/metadata", view.location()),
        };
        let location = format!("{folder}/{number:05}-{id}.metadata.json");
        let folders = last.map(|last| last.folders.clone()).unwrap_or_default();
        let entry = entry(view, &location, &folders);
        self.check_locations(&entry.folders, &folders)?;
        let file = MetadataFile::new(location, without_panic(|| Ok(serde_json::to_value(view)?))?)?;
        file.parse::<ViewMetadata>()?;
        Ok((entry, file))
    }
}

/// `folders` are those that the view has had so far.
pub(super) fn entry(view: &ViewMetadata, location: &str, folders: &BTreeSet<String>) -> Entry {
    let mut folders = folders.clone();
    folders.insert(view.location().to_owned());
    folders.extend(view.properties().get(METADATA_PATH).cloned());
    Entry {
        uuid: view.uuid(),
        metadata: location.to_owned(),
        folders,
    }
}

fn apply(view: ViewMetadataBuilder, update: ViewUpdate) -> Result<ViewMetadataBuilder> {
    use ViewUpdate::*;
    match update {
        AssignUuid { uuid } => Ok(view.assign_uuid(uuid)),
        UpgradeFormatVersion { format_version } => view.upgrade_format_version(format_version),
        AddSchema { schema, .. } => Ok(view.add_schema(schema)),
        SetLocation { location } => Ok(view.set_location(location)),
        SetProperties { updates } => view.set_properties(updates),
        RemoveProperties { removals } => Ok(view.remove_properties(&removals)),
        AddViewVersion { view_version } => view.add_version(view_version),
        SetCurrentViewVersion { view_version_id } => view.set_current_version_id(view_version_id),
    }
}

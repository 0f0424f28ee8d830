//! A client of an Iceberg REST catalog.

mod access;
mod auth;
mod builder;
mod client;
mod path;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use access::Reply;
use async_trait::async_trait;
pub use builder::RestCatalogBuilder;
use client::{Client, Kinds};
use futures::future::BoxFuture;
use iceberg::ErrorKind::{self, *};
use iceberg::io::FileIO;
use iceberg::spec::FormatVersion;
use iceberg::table::Table;
use iceberg::{
    Catalog, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent,
    TableRequirement, TableUpdate,
};
use iceberg_catalog_rest::{
    AuthManager, CreateTableRequest, ListNamespaceResponse, ListTablesResponse, NamespaceResponse,
};
use lru::LruCache;
use parking_lot::Mutex;
use path::{escaped, levels, namespace_path, table_path};
use serde::de::DeserializeOwned;
use serde_json::json;
use storage_io::{Effect, Storage, classify};
use tokio::sync::OnceCell;

use super::outcome::{refused, refused_or_unknown};
use super::tables::Tables;
use crate::commit::target::Target;
use crate::error::invalid;
use crate::{TableWriter, WritableCatalog};

const OF_NAMESPACE: Kinds = &[(404, NamespaceNotFound), (409, PreconditionFailed)];
const OF_NEW_NAMESPACE: Kinds = &[(404, NamespaceNotFound), (409, NamespaceAlreadyExists)];
const OF_TABLE: Kinds = &[(404, TableNotFound), (409, TableAlreadyExists)];
const OF_NEW_TABLE: Kinds = &[(404, NamespaceNotFound), (409, TableAlreadyExists)];
const OF_COMMIT: Kinds = &[
    (400, DataInvalid),
    (404, TableNotFound),
    (409, CatalogCommitConflicts),
];

/// An Iceberg REST catalog, whose tables use the `storage-credentials` or the remote signing that
/// the server offers for them. Vended credentials renew from the server, also in a `FileIO` that
/// was serialized. Clones share their connections and their token.
///
/// A name with `/`, `\`, `?`, `#`, `%` or a control character is refused, as not every server
/// would find the table that it names.
#[derive(Clone)]
pub struct RestCatalog {
    /// Connected by the first call.
    client: Arc<OnceCell<Client>>,
    auth_manager: Option<Arc<dyn AuthManager>>,
    tables: Arc<Tables>,
    /// The properties that the user gave.
    given: Arc<HashMap<String, String>>,
    /// The reply to a commit grants no access, so the table keeps that of its last load.
    recent: Arc<Mutex<LruCache<TableIdent, Access>>>,
}

#[derive(Clone)]
struct Access {
    file_io: FileIO,
    /// The table's UUID and location, which the access was granted for.
    granted_for: (uuid::Uuid, String),
}

impl Access {
    fn of(table: &Table) -> Self {
        let metadata = table.metadata();
        Self {
            file_io: table.file_io().clone(),
            granted_for: (metadata.uuid(), metadata.location().to_owned()),
        }
    }
}

impl RestCatalog {
    async fn client(&self) -> Result<&Client> {
        let handle = self.tables.handles.base().base_properties();
        let connect = || Client::connect(&self.given, handle, self.auth_manager.as_deref());
        self.client.get_or_try_init(connect).await
    }

    /// The table in the reply to a load, a create or a register.
    async fn table(&self, name: &TableIdent, reply: &[u8]) -> Result<Table> {
        let reply = Reply::parse(reply)?;
        let properties = self.storage_properties(name, &reply).await?;
        let table = self.tables.build(
            name,
            reply.metadata.into(),
            reply.metadata_location.as_deref(),
            self.tables.file_io(properties)?,
        )?;
        self.recent.lock().put(name.clone(), Access::of(&table));
        Ok(table)
    }

    async fn storage_properties(
        &self,
        name: &TableIdent,
        reply: &Reply,
    ) -> Result<HashMap<String, String>> {
        let client = self.client().await?;
        Ok(access::properties(
            client.properties.clone(),
            &self.given,
            &format!("{}{}", client.root, table_path(name)?),
            reply,
            self.tables.handles.base(),
        ))
    }

    /// Every item of a listing. `path` ends where a parameter can follow.
    async fn list<Page: DeserializeOwned, T>(
        &self,
        path: &str,
        open: fn(Page) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let (client, mut all, mut seen) = (self.client().await?, Vec::new(), HashSet::new());
        let mut next = path.trim_end_matches(['?', '&']).to_owned();
        loop {
            let (items, token) = open(client.get(&next, OF_NAMESPACE).await?);
            all.extend(items);
            let Some(token) = token.filter(|token| !token.is_empty()) else {
                return Ok(all);
            };
            next = format!("{path}pageToken={}", escaped(&token));
            if !seen.insert(token) {
                return Err(invalid("the catalog's listing goes in a circle"));
            }
        }
    }

    async fn update(
        &self,
        name: &TableIdent,
        mut access: Access,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Table> {
        let path = table_path(name).map_err(refused)?;
        let client = self.client().await.map_err(refused)?;
        let body = json!({"identifier": name, "requirements": requirements, "updates": updates});
        let reply = client.post(&path, body, OF_COMMIT).await.map_err(|error| {
            let is_race = error.kind() == CatalogCommitConflicts;
            match classify(&error).map(|found| found.effect()) {
                Some(Effect::NotApplied) => refused(error).with_retryable(is_race),
                _ => refused_or_unknown(error),
            }
        })?;
        let Reply {
            metadata,
            metadata_location,
            ..
        } = Reply::parse(&reply).map_err(refused_or_unknown)?;
        if (metadata.uuid(), metadata.location().to_owned()) != access.granted_for {
            match self.load_table(name).await {
                Ok(moved) => access = Access::of(&moved),
                Err(error) => tracing::warn!(%error, "a table that moved keeps its old access"),
            }
        }
        let location = metadata_location.as_deref();
        let table = self
            .tables
            .build(name, metadata.into(), location, access.file_io);
        table.map_err(refused_or_unknown)
    }
}

fn exists<T>(found: Result<T>, missing: ErrorKind) -> Result<bool> {
    match found {
        Err(error) if error.kind() == missing => Ok(false),
        found => found.map(|_| true),
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn list_namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> Result<Vec<NamespaceIdent>> {
        let path = match parent {
            Some(parent) => format!("namespaces?parent={}&", levels(parent)?),
            None => "namespaces?".to_owned(),
        };
        let open = |page: ListNamespaceResponse| (page.namespaces, page.next_page_token);
        self.list(&path, open).await
    }

    async fn create_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<Namespace> {
        levels(namespace)?;
        let body = json!({"namespace": namespace, "properties": properties});
        let client = self.client().await?;
        let reply = client.post("namespaces", body, OF_NEW_NAMESPACE).await?;
        client::parse::<NamespaceResponse>(&reply).map(Namespace::from)
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        let path = namespace_path(namespace)?;
        let reply: NamespaceResponse = self.client().await?.get(&path, OF_NAMESPACE).await?;
        Ok(reply.into())
    }

    async fn namespace_exists(&self, namespace: &NamespaceIdent) -> Result<bool> {
        exists(self.get_namespace(namespace).await, NamespaceNotFound)
    }

    async fn update_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<()> {
        let before = self.get_namespace(namespace).await?;
        let names = before.properties().keys();
        let removals: Vec<_> = names.filter(|n| !properties.contains_key(*n)).collect();
        let body = json!({"removals": removals, "updates": properties});
        let path = format!("{}/properties", namespace_path(namespace)?);
        self.client().await?.post(&path, body, OF_NAMESPACE).await?;
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        let path = namespace_path(namespace)?;
        self.client().await?.delete(&path, OF_NAMESPACE).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        let path = format!("{}/tables?", namespace_path(namespace)?);
        let open = |page: ListTablesResponse| (page.identifiers, page.next_page_token);
        self.list(&path, open).await
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        mut creation: TableCreation,
    ) -> Result<Table> {
        let table = TableIdent::new(namespace.clone(), creation.name.clone());
        table_path(&table)?;
        // The request has no field for the version, and 2 is what a creation has unasked.
        if creation.format_version != FormatVersion::V2 {
            let version = (creation.format_version as u8).to_string();
            creation.properties.insert("format-version".into(), version);
        }
        let body = json!(CreateTableRequest {
            name: creation.name,
            location: creation.location,
            schema: creation.schema,
            partition_spec: creation.partition_spec,
            write_order: creation.sort_order,
            stage_create: Some(false),
            properties: creation.properties,
        });
        let path = format!("{}/tables", namespace_path(namespace)?);
        let reply = self.client().await?.post(&path, body, OF_NEW_TABLE).await?;
        self.table(&table, &reply).await
    }

    async fn load_table(&self, table: &TableIdent) -> Result<Table> {
        let path = table_path(table)?;
        let reply = self.client().await?.get_bytes(&path, OF_TABLE).await?;
        self.table(table, &reply).await
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        let path = table_path(table)?;
        self.client().await?.delete(&path, OF_TABLE).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        let path = format!("{}?purgeRequested=true", table_path(table)?);
        self.client().await?.delete(&path, OF_TABLE).await
    }

    /// Not every server answers `HEAD`.
    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        let path = table_path(table)?;
        let found = self.client().await?.get_bytes(&path, OF_TABLE).await;
        exists(found, TableNotFound)
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        table_path(to)?;
        let body = json!({"source": table, "destination": to});
        let client = self.client().await?;
        client.post("tables/rename", body, OF_TABLE).await.map(drop)
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        table_path(table)?;
        let body = json!({"name": table.name, "metadata-location": metadata_location});
        let path = format!("{}/register", namespace_path(&table.namespace)?);
        let reply = self.client().await?.post(&path, body, OF_NEW_TABLE).await?;
        self.table(table, &reply).await
    }

    async fn update_table(&self, mut commit: TableCommit) -> Result<Table> {
        // Access comes first: once the commit has landed, no request may fail this call.
        let name = commit.identifier().clone();
        self.tables.in_use.check_commit(&name)?;
        let known = self.recent.lock().get(&name).cloned();
        let access = match known {
            Some(access) => access,
            None => Access::of(&self.load_table(&name).await.map_err(refused)?),
        };
        let (requirements, updates) = (commit.take_requirements(), commit.take_updates());
        self.update(&name, access, &requirements, &updates).await
    }
}

#[async_trait]
impl WritableCatalog for RestCatalog {
    async fn writer(&self, table: &TableIdent) -> Result<TableWriter> {
        let (target, table) = (Arc::new(self.clone()), self.load_table(table).await?);
        Ok(TableWriter::new(&self.tables.queues, target, table))
    }
}

#[async_trait]
impl Target for RestCatalog {
    async fn reload(&self, known: &Table) -> Result<Table> {
        self.load_table(known.identifier()).await
    }

    async fn commit(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: BoxFuture<'_, Result<()>>,
    ) -> Result<Table> {
        uploads.await.map_err(refused)?;
        self.update(base.identifier(), Access::of(base), requirements, updates)
            .await
    }

    fn may_repeat_requests(&self) -> bool {
        true
    }

    async fn storage(&self, table: &Table) -> Result<Storage> {
        let (name, client) = (table.identifier(), self.client().await?);
        let reply = Reply::parse(&client.get_bytes(&table_path(name)?, OF_TABLE).await?)?;
        let properties = self.storage_properties(name, &reply).await?;
        self.tables.handles.handle(properties.into_iter().collect())
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").finish_non_exhaustive()
    }
}

//! A client of an Iceberg REST catalog.

mod access;
mod auth;
mod builder;
mod client;
mod config;
mod idempotency;
mod path;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use access::Reply;
use async_trait::async_trait;
pub use builder::RestCatalogBuilder;
use bytes::Bytes;
use client::{Client, Kinds};
use futures::future::BoxFuture;
use http::Method;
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
use path::{escaped, segment};
use serde::de::DeserializeOwned;
use serde_json::json;
use storage_io::{Effect, Storage, classify, keys};
use tokio::sync::OnceCell;
use uuid::Uuid;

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
    /// The `token` that each table last came with, by its UUID.
    table_tokens: Arc<Mutex<LruCache<Uuid, String>>>,
}

#[derive(Clone)]
struct Access {
    file_io: FileIO,
    /// The table's UUID and location, which the access was granted for.
    granted_for: (Uuid, String),
}

/// Who sends a commit again, when its reply is lost.
#[derive(Clone, Copy)]
enum Resends {
    Here,
    ByCaller,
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

    /// The client, and the path of `namespace`. A bad name costs no request.
    async fn at_namespace(&self, namespace: &NamespaceIdent) -> Result<(&Client, String)> {
        namespace
            .iter()
            .try_for_each(|level| segment(level).map(drop))?;
        let client = self.client().await?;
        Ok((client, client.paths.namespace(namespace)?))
    }

    async fn at_table(&self, table: &TableIdent) -> Result<(&Client, String)> {
        segment(&table.name)?;
        let (client, _) = self.at_namespace(&table.namespace).await?;
        Ok((client, client.paths.table(table)?))
    }

    fn token_of(&self, table: Uuid) -> Option<String> {
        self.table_tokens.lock().get(&table).cloned()
    }

    /// The reply to a load. A table that is `known` is asked for with its own token.
    async fn fetch(&self, name: &TableIdent, known: Option<&Table>) -> Result<Bytes> {
        let (client, path) = self.at_table(name).await?;
        let mut ask = client.ask(Method::GET, &path, None, OF_TABLE);
        ask.table_token = known.and_then(|table| self.token_of(table.metadata().uuid()));
        client.send(&ask).await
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
        let (client, path) = self.at_table(name).await?;
        reply.check_planning(client, name)?;
        let (id, storage) = (reply.metadata.uuid(), self.tables.handles.base());
        if let Some(token) = reply.token() {
            self.table_tokens.lock().put(id, token.to_owned());
        }
        let mut properties = access::properties(client, &self.given, &path, reply, storage);
        let name = keys::CATALOG_TABLE_TOKEN.name().to_owned();
        properties.extend(self.token_of(id).map(|token| (name, token)));
        Ok(properties)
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
        resends: Resends,
    ) -> Result<Table> {
        let (client, path) = self.at_table(name).await.map_err(refused)?;
        let body = json!({"identifier": name, "requirements": requirements, "updates": updates});
        let mut ask = client.ask(Method::POST, &path, Some(body), OF_COMMIT);
        ask.table_token = self.token_of(access.granted_for.0);
        let reply = match resends {
            Resends::Here => client.send(&ask).await,
            Resends::ByCaller => {
                if let Some(TableUpdate::AddSnapshot { snapshot }) = updates.first() {
                    client.key_by_content(&mut ask, snapshot.timestamp_ms().unsigned_abs());
                }
                client.send_once(&ask).await
            }
        };
        let reply = reply.map_err(|error| {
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
        let paths = &self.client().await?.paths;
        let mut path = format!("{}namespaces?", paths.root);
        if let Some(parent) = parent {
            path += &format!("parent={}&", paths.levels(parent)?);
        }
        let open = |page: ListNamespaceResponse| (page.namespaces, page.next_page_token);
        self.list(&path, open).await
    }

    async fn create_namespace(
        &self,
        namespace: &NamespaceIdent,
        properties: HashMap<String, String>,
    ) -> Result<Namespace> {
        let (client, _) = self.at_namespace(namespace).await?;
        let body = json!({"namespace": namespace, "properties": properties});
        let path = format!("{}namespaces", client.paths.root);
        let reply = client.post(&path, body, OF_NEW_NAMESPACE).await?;
        client::parse::<NamespaceResponse>(&reply).map(Namespace::from)
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        let (client, path) = self.at_namespace(namespace).await?;
        let reply: NamespaceResponse = client.get(&path, OF_NAMESPACE).await?;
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
        let (client, path) = self.at_namespace(namespace).await?;
        let path = format!("{path}/properties");
        client.post(&path, body, OF_NAMESPACE).await.map(drop)
    }

    async fn drop_namespace(&self, namespace: &NamespaceIdent) -> Result<()> {
        let (client, path) = self.at_namespace(namespace).await?;
        client.delete(&path, OF_NAMESPACE).await
    }

    async fn list_tables(&self, namespace: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        let path = format!("{}/tables?", self.at_namespace(namespace).await?.1);
        let open = |page: ListTablesResponse| (page.identifiers, page.next_page_token);
        self.list(&path, open).await
    }

    async fn create_table(
        &self,
        namespace: &NamespaceIdent,
        mut creation: TableCreation,
    ) -> Result<Table> {
        let table = TableIdent::new(namespace.clone(), creation.name.clone());
        let (client, _) = self.at_table(&table).await?;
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
        let path = format!("{}/tables", client.paths.namespace(namespace)?);
        let reply = client.post(&path, body, OF_NEW_TABLE).await?;
        self.table(&table, &reply).await
    }

    async fn load_table(&self, table: &TableIdent) -> Result<Table> {
        self.table(table, &self.fetch(table, None).await?).await
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        let (client, path) = self.at_table(table).await?;
        client.delete(&path, OF_TABLE).await
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<()> {
        let (client, path) = self.at_table(table).await?;
        let path = format!("{path}?purgeRequested=true");
        client.delete(&path, OF_TABLE).await
    }

    /// Not every server answers `HEAD`.
    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        exists(self.fetch(table, None).await, TableNotFound)
    }

    async fn rename_table(&self, table: &TableIdent, to: &TableIdent) -> Result<()> {
        let (client, _) = self.at_table(to).await?;
        let body = json!({"source": table, "destination": to});
        let path = format!("{}tables/rename", client.paths.root);
        client.post(&path, body, OF_TABLE).await.map(drop)
    }

    async fn register_table(&self, table: &TableIdent, metadata_location: String) -> Result<Table> {
        let (client, _) = self.at_table(table).await?;
        let body = json!({"name": table.name, "metadata-location": metadata_location});
        let path = format!("{}/register", client.paths.namespace(&table.namespace)?);
        let reply = client.post(&path, body, OF_NEW_TABLE).await?;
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
        self.update(&name, access, &requirements, &updates, Resends::Here)
            .await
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
        let name = known.identifier();
        self.table(name, &self.fetch(name, Some(known)).await?)
            .await
    }

    async fn commit(
        &self,
        base: &Table,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
        uploads: BoxFuture<'_, Result<()>>,
    ) -> Result<Table> {
        uploads.await.map_err(refused)?;
        let (name, access) = (base.identifier(), Access::of(base));
        self.update(name, access, requirements, updates, Resends::ByCaller)
            .await
    }

    fn may_repeat_requests(&self) -> bool {
        true
    }

    async fn storage(&self, table: &Table) -> Result<Storage> {
        let name = table.identifier();
        let reply = Reply::parse(&self.fetch(name, Some(table)).await?)?;
        let properties = self.storage_properties(name, &reply).await?;
        self.tables.handles.handle(properties.into_iter().collect())
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").finish_non_exhaustive()
    }
}

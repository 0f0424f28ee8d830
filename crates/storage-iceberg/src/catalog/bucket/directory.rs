//! The catalog's state, and the changes to it, as they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iceberg::{NamespaceIdent, TableIdent};
use rpds::RedBlackTreeMapSync as Map;
use serde::{Deserialize, Serialize};
use storage_commit::{Clash, State};
use uuid::Uuid;

use super::rejection::Rejection;

type Properties = BTreeMap<String, String>;

/// Every namespace and table. It is stored as the changes that would build it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "Vec<Change>", try_from = "Vec<Change>")]
pub(super) struct Directory {
    namespaces: Map<NamespaceIdent, Contents>,
    table_count: u64,
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub(super) properties: Arc<Properties>,
    pub(super) tables: Map<String, TableEntry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TableEntry {
    pub(super) uuid: Uuid,
    /// The location of its current metadata file.
    pub(super) metadata: String,
    /// Every folder that it has been set to write in.
    pub(super) folders: BTreeSet<String>,
}

/// A table's name. Iceberg's own type is not stored, as its form may change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TableName {
    namespace: Vec<String>,
    name: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "kebab-case")]
pub(super) enum Change {
    CreateNamespace {
        namespace: Vec<String>,
        properties: Properties,
    },
    UpdateNamespace {
        namespace: Vec<String>,
        properties: Properties,
    },
    DropNamespace {
        namespace: Vec<String>,
    },
    AddTable {
        table: TableName,
        entry: TableEntry,
    },
    /// Holds only if the table's metadata is still at `from`.
    UpdateTable {
        table: TableName,
        from: String,
        entry: TableEntry,
    },
    RenameTable {
        table: TableName,
        to: TableName,
    },
    DropTable {
        table: TableName,
    },
}

impl Directory {
    pub(super) fn namespace(&self, name: &NamespaceIdent) -> Result<&Contents, Rejection> {
        let missing = || Rejection::NoNamespace(name.clone());
        self.namespaces.get(name).ok_or_else(missing)
    }

    /// The namespaces directly inside `parent`, in order.
    pub(super) fn children<'a>(
        &'a self,
        parent: Option<&'a NamespaceIdent>,
    ) -> Box<dyn Iterator<Item = &'a NamespaceIdent> + 'a> {
        match parent {
            None => Box::new(self.namespaces.keys().filter(|name| name.len() == 1)),
            Some(parent) => {
                let later = self
                    .namespaces
                    .range(parent.clone()..)
                    .map(|(name, _)| name);
                let inside = later.take_while(move |name| name.starts_with(parent));
                Box::new(inside.filter(move |name| name.len() == parent.len() + 1))
            }
        }
    }

    pub(super) fn table(&self, table: &TableIdent) -> Result<&TableEntry, Rejection> {
        let contents = self.namespaces.get(&table.namespace);
        let entry = contents.and_then(|contents| contents.tables.get(&table.name));
        entry.ok_or_else(|| Rejection::NoTable(table.clone()))
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = (TableIdent, &TableEntry)> {
        self.namespaces.iter().flat_map(|(namespace, contents)| {
            let tables = contents.tables.iter();
            tables.map(|(name, entry)| (TableIdent::new(namespace.clone(), name.clone()), entry))
        })
    }

    /// Whether a table could be given this name.
    pub(super) fn check_vacant(&self, table: &TableIdent) -> Result<(), Rejection> {
        let contents = self.namespace(&table.namespace)?;
        match contents.tables.contains_key(&table.name) {
            true => Err(Rejection::TableExists(table.clone())),
            false => Ok(()),
        }
    }

    /// Makes `change`, or else leaves everything as it was.
    pub(super) fn make(&mut self, change: &Change) -> Result<(), Rejection> {
        match change {
            Change::CreateNamespace {
                namespace,
                properties,
            } => {
                let name = namespace_named(namespace)?;
                if let Some(parent) = name.parent() {
                    self.namespace(&parent)?;
                }
                if self.namespaces.contains_key(&name) {
                    return Err(Rejection::NamespaceExists(name));
                }
                let contents = Contents {
                    properties: Arc::new(properties.clone()),
                    ..Contents::default()
                };
                self.namespaces.insert_mut(name, contents);
            }
            Change::UpdateNamespace {
                namespace,
                properties,
            } => {
                let contents = self.namespace_mut(&namespace_named(namespace)?)?;
                contents.properties = Arc::new(properties.clone());
            }
            Change::DropNamespace { namespace } => {
                let name = namespace_named(namespace)?;
                if !self.namespace(&name)?.tables.is_empty()
                    || self.children(Some(&name)).next().is_some()
                {
                    return Err(Rejection::NotEmpty(name));
                }
                self.namespaces.remove_mut(&name);
            }
            Change::AddTable { table, entry } => {
                let table = table.ident()?;
                self.check_vacant(&table)?;
                self.put(table, entry.clone())?;
                self.table_count += 1;
            }
            Change::UpdateTable { table, from, entry } => {
                let table = table.ident()?;
                let current = self.table(&table)?;
                if current.uuid != entry.uuid {
                    return Err(Rejection::Replaced(table));
                }
                if current.metadata != *from {
                    return Err(Rejection::Overtaken(table));
                }
                self.put(table, entry.clone())?;
            }
            Change::RenameTable { table, to } => {
                let (table, to) = (table.ident()?, to.ident()?);
                let entry = self.table(&table)?.clone();
                self.check_vacant(&to)?;
                self.put(to, entry)?;
                self.remove(&table)?;
            }
            Change::DropTable { table } => {
                let table = table.ident()?;
                self.table(&table)?;
                self.remove(&table)?;
                self.table_count -= 1;
            }
        }
        Ok(())
    }

    fn namespace_mut(&mut self, name: &NamespaceIdent) -> Result<&mut Contents, Rejection> {
        let missing = || Rejection::NoNamespace(name.clone());
        self.namespaces.get_mut(name).ok_or_else(missing)
    }

    fn put(&mut self, table: TableIdent, entry: TableEntry) -> Result<(), Rejection> {
        let contents = self.namespace_mut(&table.namespace)?;
        contents.tables.insert_mut(table.name, entry);
        Ok(())
    }

    fn remove(&mut self, table: &TableIdent) -> Result<(), Rejection> {
        let contents = self.namespace_mut(&table.namespace)?;
        contents.tables.remove_mut(&table.name);
        Ok(())
    }
}

impl State for Directory {
    const NAME: &'static str = "iceberg-catalog/1";
    type Change = Change;

    fn apply(&mut self, change: &Change) -> Result<(), Clash> {
        self.make(change).map_err(|rejection| rejection.clash())
    }

    fn weight(&self) -> u64 {
        self.namespaces.size() as u64 + self.table_count
    }
}

impl From<Directory> for Vec<Change> {
    /// A namespace sorts before those inside it.
    fn from(directory: Directory) -> Self {
        let namespaces = directory.namespaces.iter();
        let namespaces = namespaces.map(|(name, contents)| Change::CreateNamespace {
            namespace: name.to_vec(),
            properties: Properties::clone(&contents.properties),
        });
        let tables = directory.tables().map(|(table, entry)| Change::AddTable {
            table: (&table).into(),
            entry: entry.clone(),
        });
        namespaces.chain(tables).collect()
    }
}

impl TryFrom<Vec<Change>> for Directory {
    type Error = Clash;

    fn try_from(changes: Vec<Change>) -> Result<Self, Clash> {
        let mut directory = Self::default();
        for change in &changes {
            directory.apply(change)?;
        }
        Ok(directory)
    }
}

impl From<&TableIdent> for TableName {
    fn from(table: &TableIdent) -> Self {
        Self {
            namespace: table.namespace.to_vec(),
            name: table.name.clone(),
        }
    }
}

impl TableName {
    fn ident(&self) -> Result<TableIdent, Rejection> {
        let namespace = namespace_named(&self.namespace)?;
        Ok(TableIdent::new(namespace, self.name.clone()))
    }
}

fn namespace_named(levels: &[String]) -> Result<NamespaceIdent, Rejection> {
    NamespaceIdent::from_vec(levels.to_vec()).map_err(|_| Rejection::Nameless)
}

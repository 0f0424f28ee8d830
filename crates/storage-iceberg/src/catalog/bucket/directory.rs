//! The catalog's state, and the changes to it, as they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iceberg::{NamespaceIdent, TableIdent};
use rpds::RedBlackTreeMapSync as Map;
use serde::{Deserialize, Serialize};
use storage_commit::{Clash, State};
use uuid::Uuid;

use super::EntryKind::{self, Table, View};
use super::rejection::Rejection;

pub(super) type Properties = BTreeMap<String, String>;

/// Every namespace, table and view. It is stored as the changes that would build it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "Vec<Change>", try_from = "Vec<Change>")]
pub(super) struct Directory {
    namespaces: Map<NamespaceIdent, Contents>,
    entry_count: u64,
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub(super) properties: Arc<Properties>,
    /// Tables and views share their names.
    entries: Map<String, (EntryKind, Entry)>,
}

/// A table or a view.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) uuid: Uuid,
    /// The location of its current metadata file.
    pub(super) metadata: String,
    /// Every folder that it has been set to write in.
    pub(super) folders: BTreeSet<String>,
}

/// The name of a table or a view. Iceberg's own type is not stored, as its form may change.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Name {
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
        table: Name,
        entry: Entry,
    },
    /// Holds only if the table's metadata is still at `from`.
    UpdateTable {
        table: Name,
        from: String,
        entry: Entry,
    },
    RenameTable {
        table: Name,
        to: Name,
    },
    DropTable {
        table: Name,
    },
    /// One of the four changes above, made to a view.
    View {
        of: Box<Change>,
    },
}

impl Change {
    /// This change of a table, as one of an entry of `kind`.
    pub(super) fn of(self, kind: EntryKind) -> Self {
        match kind {
            Table => self,
            View => Self::View { of: self.into() },
        }
    }

    pub(super) fn add(kind: EntryKind, name: &TableIdent, entry: Entry) -> Self {
        let table = name.into();
        Self::AddTable { table, entry }.of(kind)
    }

    pub(super) fn update(kind: EntryKind, name: &TableIdent, from: &str, entry: Entry) -> Self {
        let (table, from) = (name.into(), from.to_owned());
        Self::UpdateTable { table, from, entry }.of(kind)
    }

    pub(super) fn drop(kind: EntryKind, name: &TableIdent) -> Self {
        let table = name.into();
        Self::DropTable { table }.of(kind)
    }

    /// The entry that it stores, if any.
    pub(super) fn entry(&self) -> Option<&Entry> {
        match self {
            Self::AddTable { entry, .. } | Self::UpdateTable { entry, .. } => Some(entry),
            Self::View { of } => of.entry(),
            _ => None,
        }
    }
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

    pub(super) fn table(&self, name: &TableIdent) -> Result<&Entry, Rejection> {
        self.entry(Table, name)
    }

    pub(super) fn entry(&self, kind: EntryKind, name: &TableIdent) -> Result<&Entry, Rejection> {
        let contents = self.namespaces.get(&name.namespace);
        match contents.and_then(|contents| contents.entries.get(&name.name)) {
            Some((found, entry)) if *found == kind => Ok(entry),
            _ => Err(Rejection::Missing(kind, name.clone())),
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (EntryKind, TableIdent, &Entry)> {
        let all = self.namespaces.iter();
        all.flat_map(|(namespace, contents)| contents.entries(namespace))
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = (TableIdent, &Entry)> {
        let tables = self.entries().filter(|(kind, ..)| *kind == Table);
        tables.map(|(_, name, entry)| (name, entry))
    }

    /// Whether a table or a view could be given this name.
    pub(super) fn check_vacant(&self, name: &TableIdent) -> Result<(), Rejection> {
        match self.namespace(&name.namespace)?.entries.get(&name.name) {
            Some((kind, _)) => Err(Rejection::Taken(*kind, name.clone())),
            None => Ok(()),
        }
    }

    /// Makes `change`, or else leaves everything as it was.
    pub(super) fn make(&mut self, change: &Change) -> Result<(), Rejection> {
        self.make_to(Table, change)
    }

    fn make_to(&mut self, kind: EntryKind, change: &Change) -> Result<(), Rejection> {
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
                if !self.namespace(&name)?.entries.is_empty()
                    || self.children(Some(&name)).next().is_some()
                {
                    return Err(Rejection::NotEmpty(name));
                }
                self.namespaces.remove_mut(&name);
            }
            Change::AddTable { table, entry } => {
                let table = table.ident()?;
                self.check_vacant(&table)?;
                self.put(kind, table, entry.clone())?;
                self.entry_count += 1;
            }
            Change::UpdateTable { table, from, entry } => {
                let table = table.ident()?;
                let current = self.entry(kind, &table)?;
                if current.uuid != entry.uuid {
                    return Err(Rejection::Replaced(table));
                }
                if current.metadata != *from {
                    return Err(Rejection::Overtaken(table));
                }
                self.put(kind, table, entry.clone())?;
            }
            Change::RenameTable { table, to } => {
                let (table, to) = (table.ident()?, to.ident()?);
                let entry = self.entry(kind, &table)?.clone();
                self.check_vacant(&to)?;
                self.put(kind, to, entry)?;
                self.remove(&table)?;
            }
            Change::DropTable { table } => {
                let table = table.ident()?;
                self.entry(kind, &table)?;
                self.remove(&table)?;
                self.entry_count -= 1;
            }
            Change::View { of } => self.make_to(View, of)?,
        }
        Ok(())
    }

    fn namespace_mut(&mut self, name: &NamespaceIdent) -> Result<&mut Contents, Rejection> {
        let missing = || Rejection::NoNamespace(name.clone());
        self.namespaces.get_mut(name).ok_or_else(missing)
    }

    fn put(&mut self, kind: EntryKind, table: TableIdent, entry: Entry) -> Result<(), Rejection> {
        let contents = self.namespace_mut(&table.namespace)?;
        contents.entries.insert_mut(table.name, (kind, entry));
        Ok(())
    }

    fn remove(&mut self, table: &TableIdent) -> Result<(), Rejection> {
        let contents = self.namespace_mut(&table.namespace)?;
        contents.entries.remove_mut(&table.name);
        Ok(())
    }
}

impl Contents {
    pub(super) fn entries<'a>(
        &'a self,
        namespace: &'a NamespaceIdent,
    ) -> impl Iterator<Item = (EntryKind, TableIdent, &'a Entry)> {
        self.entries.iter().map(|(name, (kind, entry))| {
            (
                *kind,
                TableIdent::new(namespace.clone(), name.clone()),
                entry,
            )
        })
    }
}

impl State for Directory {
    const NAME: &'static str = "iceberg-catalog/1";
    /// Five minutes of commits, at over 600 a second.
    const ID_WINDOW: u64 = 200_000;
    type Change = Change;

    fn apply(&mut self, change: &Change) -> Result<(), Clash> {
        self.make(change).map_err(|rejection| rejection.clash())
    }

    fn weight(&self) -> u64 {
        self.namespaces.size() as u64 + self.entry_count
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
        let entries = directory.entries();
        let entries = entries.map(|(kind, name, entry)| Change::add(kind, &name, entry.clone()));
        namespaces.chain(entries).collect()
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

impl From<&TableIdent> for Name {
    fn from(table: &TableIdent) -> Self {
        Self {
            namespace: table.namespace.to_vec(),
            name: table.name.clone(),
        }
    }
}

impl Name {
    fn ident(&self) -> Result<TableIdent, Rejection> {
        let namespace = namespace_named(&self.namespace)?;
        Ok(TableIdent::new(namespace, self.name.clone()))
    }
}

fn namespace_named(levels: &[String]) -> Result<NamespaceIdent, Rejection> {
    NamespaceIdent::from_vec(levels.to_vec()).map_err(|_| Rejection::Nameless)
}

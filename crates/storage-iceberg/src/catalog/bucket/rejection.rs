//! Why the catalog's state does not allow a change.

use iceberg::{ErrorKind, NamespaceIdent, TableIdent};
use storage_commit::{Clash, ClashKind};

use super::EntryKind;

pub(super) enum Rejection {
    Nameless,
    NoNamespace(NamespaceIdent),
    NamespaceExists(NamespaceIdent),
    NotEmpty(NamespaceIdent),
    TooManyProperties(NamespaceIdent),
    Missing(EntryKind, TableIdent),
    Taken(EntryKind, TableIdent),
    /// The name now belongs to another table, which a retry would commit to.
    Replaced(TableIdent),
    /// Another commit to the table won the race.
    Overtaken(TableIdent),
}

impl Rejection {
    pub(super) fn clash(&self) -> Clash {
        use ClashKind::{Changed, Exists, Gone};
        let (kind, subject, why): (_, &dyn ToString, _) = match self {
            Self::Nameless => (Gone, &"", "is no name for a namespace"),
            Self::NoNamespace(name) => (Gone, name, "is not a namespace of this catalog"),
            Self::NamespaceExists(name) => (Exists, name, "is a namespace already"),
            Self::NotEmpty(name) => (Exists, name, "still holds tables, views or namespaces"),
            Self::TooManyProperties(name) => {
                (Changed, name, "can have at most 1 MiB of properties")
            }
            Self::Missing(EntryKind::Table, name) => (Gone, name, "is not a table of this catalog"),
            Self::Missing(EntryKind::View, name) => (Gone, name, "is not a view of this catalog"),
            Self::Taken(EntryKind::Table, name) => (Exists, name, "is a table already"),
            Self::Taken(EntryKind::View, name) => (Exists, name, "is a view already"),
            Self::Replaced(name) => (Gone, name, "has become the name of another table"),
            Self::Overtaken(name) => (Changed, name, "was changed by another commit"),
        };
        Clash::new(kind, subject.to_string(), why)
    }
}

impl From<Rejection> for iceberg::Error {
    fn from(rejection: Rejection) -> Self {
        let message = rejection.clash().to_string();
        let kind = match rejection {
            Rejection::Nameless | Rejection::TooManyProperties(_) => ErrorKind::DataInvalid,
            Rejection::NoNamespace(_) => ErrorKind::NamespaceNotFound,
            Rejection::NamespaceExists(_) => ErrorKind::NamespaceAlreadyExists,
            Rejection::NotEmpty(_) => ErrorKind::PreconditionFailed,
            Rejection::Missing(..) | Rejection::Replaced(_) => ErrorKind::TableNotFound,
            Rejection::Taken(..) => ErrorKind::TableAlreadyExists,
            Rejection::Overtaken(_) => ErrorKind::CatalogCommitConflicts,
        };
        Self::new(kind, message).with_retryable(kind == ErrorKind::CatalogCommitConflicts)
    }
}

//! Why the catalog's state does not allow a change.

use iceberg::{ErrorKind, NamespaceIdent, TableIdent};
use storage_commit::{Clash, ClashKind};

pub(super) enum Rejection {
    Nameless,
    NoNamespace(NamespaceIdent),
    NamespaceExists(NamespaceIdent),
    NotEmpty(NamespaceIdent),
    NoTable(TableIdent),
    TableExists(TableIdent),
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
            Self::NotEmpty(name) => (Exists, name, "still holds tables or namespaces"),
            Self::NoTable(name) => (Gone, name, "is not a table of this catalog"),
            Self::TableExists(name) => (Exists, name, "is a table already"),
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
            Rejection::Nameless => ErrorKind::DataInvalid,
            Rejection::NoNamespace(_) => ErrorKind::NamespaceNotFound,
            Rejection::NamespaceExists(_) => ErrorKind::NamespaceAlreadyExists,
            Rejection::NotEmpty(_) => ErrorKind::PreconditionFailed,
            Rejection::NoTable(_) | Rejection::Replaced(_) => ErrorKind::TableNotFound,
            Rejection::TableExists(_) => ErrorKind::TableAlreadyExists,
            Rejection::Overtaken(_) => ErrorKind::CatalogCommitConflicts,
        };
        Self::new(kind, message).with_retryable(kind == ErrorKind::CatalogCommitConflicts)
    }
}

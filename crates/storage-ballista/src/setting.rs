//! `storage.handle`, the session setting in which a sealed handle travels.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::error::Result;
use storage_io::{Error, ErrorKind};

use crate::registry::external;
use crate::seal::{Key, Opened, Purpose};

const NAME: &str = "handle";

#[derive(Clone)]
pub(crate) enum HandleSetting {
    /// Ballista reads the settings as it sends a query or launches tasks, so each gets a new seal.
    ToSend {
        key: Arc<Key>,
        purpose: Purpose,
        handle: Arc<[u8]>,
    },
    /// What came with a query or a task.
    Received(Option<Arc<Received>>),
}

pub(crate) struct Received {
    sealed: String,
    opened: OnceLock<storage_io::Result<Opened>>,
}

impl Received {
    /// A seal's age counts once, on arrival, however long its task then waits.
    pub(crate) fn open(&self, key: &Key) -> storage_io::Result<&Opened> {
        let opened = self.opened.get_or_init(|| key.open(&self.sealed));
        opened.as_ref().map_err(Error::clone)
    }
}

impl ConfigExtension for HandleSetting {
    const PREFIX: &'static str = "storage";
}

impl ExtensionOptions for HandleSetting {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    // Ballista only logs an error from here, so a seal is checked when it is used.
    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match self {
            Self::Received(received) if name == NAME => {
                *received = Some(Arc::new(Received {
                    sealed: value.to_owned(),
                    opened: OnceLock::new(),
                }));
                Ok(())
            }
            _ => {
                let why = "`storage.*` cannot be set; give a handle to `Cluster::client`";
                Err(external(Error::new(ErrorKind::InvalidConfig, why)))
            }
        }
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let value = match self {
            Self::ToSend {
                key,
                purpose,
                handle,
            } => key.seal(*purpose, handle),
            Self::Received(received) => received.as_ref().map(|it| it.sealed.clone()),
        };
        vec![ConfigEntry {
            key: format!("{}.{NAME}", Self::PREFIX),
            value,
            description: "The session's storage handle, sealed with the cluster key",
        }]
    }
}

impl fmt::Debug for HandleSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandleSetting").finish_non_exhaustive()
    }
}

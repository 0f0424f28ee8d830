//! A layer that changes what a backend claims.

use std::sync::Arc;

use storage_io::{Backend, Capabilities, Capability, Layer};

/// A layer that adds and withdraws capabilities, and changes nothing else.
///
/// Withdraw one to test your code against a poorer store. Add [`Capability::Remote`] to make the
/// handle split and hedge reads of a local one.
#[derive(Debug, Clone, Default)]
pub struct Claims {
    changes: Vec<(Capability, bool)>,
}

impl Claims {
    /// Claims what the wrapped backend does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Claims `capability`.
    #[must_use]
    pub fn with(mut self, capability: Capability) -> Self {
        self.changes.push((capability, true));
        self
    }

    /// Withdraws `capability`.
    #[must_use]
    pub fn without(mut self, capability: Capability) -> Self {
        self.changes.push((capability, false));
        self
    }
}

impl Layer for Claims {
    fn is_transparent(&self) -> bool {
        true
    }

    fn capabilities(&self, next: &Arc<dyn Backend>) -> Capabilities {
        let change = |all: Capabilities, &(capability, claimed): &(Capability, bool)| {
            if claimed {
                all.with(capability)
            } else {
                all.without(capability)
            }
        };
        self.changes.iter().fold(next.capabilities(), change)
    }
}

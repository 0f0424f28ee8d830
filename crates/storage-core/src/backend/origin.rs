//! What the read cache must know of a store.

/// Where a backend's bytes come from, and how far their copies may go.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The endpoint in use, whether a property or the environment chose it. With it, cached bytes
    /// are shared by all credentials that the store accepts. Without it, only by equal properties.
    pub address: Option<String>,
    /// Whether cached bytes must stay in memory, for this backend alone, as those of objects under
    /// a customer's key must.
    pub is_private: bool,
}

impl Origin {
    /// A store at `address`.
    pub fn at(address: impl Into<String>) -> Self {
        Self {
            address: Some(address.into()),
            is_private: false,
        }
    }

    /// Sets [`is_private`](Self::is_private) if `is_private`, and never clears it.
    #[must_use]
    pub fn private_if(mut self, is_private: bool) -> Self {
        self.is_private |= is_private;
        self
    }
}

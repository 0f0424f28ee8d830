//! A [`Storage`](storage_io::Storage) prefix as an `object_store::ObjectStore`, and the other way
//! round.
//!
//! Each release line of `object_store` has a feature, and a module of the same name with the same
//! items: `v0_14`, which is the default, and `v0_13`.
//!
//! | item | job |
//! |---|---|
//! | `Adapter` | serves a prefix as an `ObjectStore` |
//! | `ObjectStoreFactory` | registers an `ObjectStore` as a scheme |
//! | [`classify()`] | gives a failure's kind and effect, through an engine's wrappers |
//!
//! ```
//! # #[cfg(feature = "v0_14")]
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use storage_io::{ErrorKind, Storage};
//! use storage_mem as _;
//! use storage_object_store::classify;
//! use storage_object_store::v0_14::Adapter;
//! use storage_object_store::v0_14::object_store::ObjectStoreExt;
//!
//! let store = Adapter::new(Storage::new(), "mem://lake/t")?;
//! store.put(&"a".into(), "abc".into()).await?;
//!
//! let error = store.get_range(&"a".into(), 7..9).await.unwrap_err();
//! assert_eq!(classify(&error).unwrap().kind(), ErrorKind::RangeNotSatisfiable);
//! # Ok(()) }
//! # #[cfg(not(feature = "v0_14"))] fn main() {}
//! ```

// `shared` is one source, compiled against each release line.
#![allow(clippy::duplicate_mod)]

#[cfg(feature = "v0_13")]
pub mod v0_13;
#[cfg(feature = "v0_14")]
pub mod v0_14;

use std::error::Error as StdError;

use storage_io::{Classification, Error, causes};

/// Classifies a storage failure through `object_store`'s, Arrow's, Parquet's, DataFusion's or any
/// other wrappers.
///
/// A storage error anywhere in the chain wins. Failing that, the outermost `object_store::Error`
/// of an enabled release is classified by its variant, and then a raw `io::Error` as in
/// [`storage_io::classify`]. Any other chain, such as a planning error, gives `None`.
///
/// `object_store` sends a request again without saying so. A raw `AlreadyExists` or
/// `Precondition` may thus be the echo of the call's own write, and is `Unsettled`.
///
/// | raw variant | kind | effect |
/// |---|---|---|
/// | `NotFound`, `PermissionDenied` | the same name | `Unknown` |
/// | `Unauthenticated` | `CredentialsInvalid` | `Unknown` |
/// | `AlreadyExists`, `Precondition` | `Unsettled`: it may be the echo of the call's own write | `Unknown` |
/// | `NotModified` | `NotModified` | `NotApplied` |
/// | `InvalidPath` | `InvalidLocation` | `NotApplied` |
/// | `NotSupported`, `NotImplemented` | `Unsupported` | `NotApplied` |
/// | `UnknownConfigurationKey` | `InvalidConfig` | `NotApplied` |
/// | `Generic` and others | that of an `io::Error` inside, such as `Connection`; else `Unknown`, throttling and timeouts included | `Unknown` |
pub fn classify(error: &(dyn StdError + 'static)) -> Option<Classification> {
    type Classify = fn(&(dyn StdError + 'static)) -> Option<Classification>;
    const RELEASES: &[Classify] = &[
        #[cfg(feature = "v0_13")]
        v0_13::classify_raw,
        #[cfg(feature = "v0_14")]
        v0_14::classify_raw,
    ];
    if let Some(ours) = Error::find_in(error) {
        return Some(ours.classification());
    }
    causes(error)
        .find_map(|link| RELEASES.iter().find_map(|classify| classify(link)))
        .or_else(|| storage_io::classify(error))
}

#[cfg(all(doctest, feature = "v0_14"))]
#[doc = include_str!("../../../docs/adapters/object-store.md")]
struct Manual;

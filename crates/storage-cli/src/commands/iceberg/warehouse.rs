//! The catalog that WAREHOUSE names.

use std::collections::HashMap;

use iceberg::CatalogBuilder;
use storage_bundle::{Error, ErrorKind, Location, Storage};
use storage_iceberg::{BucketCatalog, RestCatalog, RestCatalogBuilder, WritableCatalog};

use crate::commands::Outcome;

pub(super) struct Warehouse {
    /// The command's own handle, for its inputs.
    pub(super) storage: Storage,
    catalog: Catalog,
}

enum Catalog {
    Bucket(BucketCatalog),
    Rest(RestCatalog),
}

pub(super) fn is_rest(url: &str) -> bool {
    let scheme = url
        .split_once("://")
        .map(|(scheme, _)| scheme.to_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

impl Warehouse {
    /// `at` is where `url` leads. Opening writes nothing.
    pub(super) async fn open(storage: &Storage, url: &str, at: &Location) -> Outcome<Self> {
        let catalog = match is_rest(url) {
            true => Catalog::Rest(rest(storage, url).await?),
            false => Catalog::Bucket(BucketCatalog::open(storage, at).await?),
        };
        let storage = storage.clone();
        Ok(Self { storage, catalog })
    }

    pub(super) fn catalog(&self) -> &dyn WritableCatalog {
        match &self.catalog {
            Catalog::Bucket(catalog) => catalog,
            Catalog::Rest(catalog) => catalog,
        }
    }

    pub(super) fn is_bucket(&self) -> bool {
        matches!(self.catalog, Catalog::Bucket(_))
    }

    pub(super) async fn flush(&self) {
        if let Catalog::Bucket(catalog) = &self.catalog {
            catalog.flush().await;
        }
    }
}

async fn rest(storage: &Storage, url: &str) -> Outcome<RestCatalog> {
    let (settings, uri) = (storage.base_properties(), "uri");
    let is_another = |set: &str| set.trim_end_matches('/') != url.trim_end_matches('/');
    if settings.get(uri).is_some_and(is_another) {
        // Their token must not be sent to this one.
        let why = "the settings have the `uri` of another catalog than WAREHOUSE";
        return Err(Error::new(ErrorKind::InvalidConfig, why)
            .not_applied()
            .into());
    }
    let all = settings.iter().chain([(uri, url)]);
    let properties: HashMap<_, _> = all.map(|(k, v)| (k.to_owned(), v.to_owned())).collect();
    let builder = RestCatalogBuilder::default().with_storage(storage.clone());
    Ok(builder.load("storage", properties).await?)
}

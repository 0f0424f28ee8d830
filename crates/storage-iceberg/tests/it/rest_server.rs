//! The test catalog, with tables that it creates, registers, loads and commits to.

use std::collections::HashMap;

use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{CatalogBuilder, TableCreation};
use iceberg_catalog_rest::{CommitTableRequest, CreateTableRequest, RegisterTableRequest};
use parking_lot::Mutex;
use serde_json::{Value, json};
use storage_iceberg::{RestCatalog, RestCatalogBuilder};
use storage_test_servers::{Catalog, Reply, Request};

use crate::tables::map;

/// Keeps each table in `WAREHOUSE/NAME`. `access` gives the fields that the reply to a load or a
/// create has beside the metadata. As in the specification, the reply to a commit has none.
pub(crate) fn start(
    warehouse: &str,
    access: impl Fn(&TableMetadata) -> Value + Send + Sync + 'static,
) -> Catalog {
    let (server, warehouse) = (Catalog::start(), warehouse.to_owned());
    let tables = Mutex::new(HashMap::<String, TableMetadata>::new());
    let late = Mutex::new(Late::default());
    server.serve_tables_with(move |request| {
        let (mut tables, path) = (tables.lock(), request.decoded_path());
        if path.ends_with("/register") {
            let asked: RegisterTableRequest = serde_json::from_slice(&request.body).unwrap();
            let is_it =
                |known: &&TableMetadata| metadata_location(known) == asked.metadata_location;
            let metadata = tables.values().find(is_it).unwrap().clone();
            let reply = table_reply(&metadata, access(&metadata));
            tables.insert(asked.name, metadata);
            return reply;
        }
        let Some((_, name)) = path.split_once("/tables/") else {
            let (name, metadata) = create(request, &warehouse);
            let reply = table_reply(&metadata, access(&metadata));
            tables.insert(name, metadata);
            return reply;
        };
        if let Some(metadata) = tables.get_mut(name)
            && late.lock().holds_back(request, metadata)
        {
            return Reply::new(409);
        }
        match (request.method.as_str(), tables.get_mut(name)) {
            (_, None) => Reply::new(404),
            ("GET", Some(metadata)) => table_reply(metadata, access(metadata)),
            ("POST", Some(metadata)) => commit(&request.body, metadata),
            _ => Reply::new(405),
        }
    });
    server
}

pub(crate) async fn connect(server: &Catalog, properties: &[(&str, &str)]) -> RestCatalog {
    connect_with(RestCatalogBuilder::default(), server, properties).await
}

pub(crate) async fn connect_with(
    builder: RestCatalogBuilder,
    server: &Catalog,
    properties: &[(&str, &str)],
) -> RestCatalog {
    let mut all = map(&[("uri", &server.url()), ("credential", Catalog::CREDENTIAL)]);
    all.extend(map(properties));
    builder.load("test", all).await.unwrap()
}

fn create(request: &Request, warehouse: &str) -> (String, TableMetadata) {
    let mut asked: CreateTableRequest = serde_json::from_slice(&request.body).unwrap();
    let version = asked.properties.remove("format-version");
    let creation = TableCreation::builder()
        .name(asked.name.clone())
        .location(format!("{warehouse}/{}", asked.name))
        .schema(asked.schema)
        .partition_spec_opt(asked.partition_spec)
        .format_version(serde_json::from_str(version.as_deref().unwrap_or("2")).unwrap())
        .properties(asked.properties)
        .build();
    let builder = TableMetadataBuilder::from_table_creation(creation).unwrap();
    (asked.name, builder.build().unwrap().metadata)
}

/// The first commit to a table with `land-after-requests` is refused, and lands even so, as one
/// that a proxy has sent twice.
#[derive(Default)]
struct Late(Option<(Vec<u8>, i64)>);

impl Late {
    fn holds_back(&mut self, request: &Request, metadata: &mut TableMetadata) -> bool {
        let wait = metadata.properties().get("land-after-requests");
        match (&mut self.0, wait.map(|wait| wait.parse().unwrap())) {
            (None, Some(wait)) if request.method == "POST" => {
                self.0 = Some((request.body.to_vec(), wait));
                return true;
            }
            (Some((body, wait)), _) => {
                if *wait == 0 {
                    commit(body, metadata);
                }
                *wait -= 1;
            }
            _ => {}
        }
        false
    }
}

fn commit(body: &[u8], metadata: &mut TableMetadata) -> Reply {
    let asked: CommitTableRequest = serde_json::from_slice(body).unwrap();
    let mut requirements = asked.requirements.iter();
    if requirements.any(|required| required.check(Some(metadata)).is_err()) {
        return Reply::new(409);
    }
    let mut builder = metadata.clone().into_builder(None);
    for update in asked.updates {
        builder = update.apply(builder).unwrap();
    }
    *metadata = builder.build().unwrap().metadata;
    // A commit that sets this property lands, and is answered with that status and no body.
    match metadata.properties().get("reply-with") {
        Some(status) => Reply::new(status.parse().unwrap()),
        None => table_reply(metadata, json!({})),
    }
}

fn metadata_location(metadata: &TableMetadata) -> String {
    let (folder, version) = (metadata.location(), metadata.last_sequence_number());
    format!("{folder}/metadata/v{version}.metadata.json")
}

fn table_reply(metadata: &TableMetadata, mut fields: Value) -> Reply {
    fields["metadata-location"] = json!(metadata_location(metadata));
    fields["metadata"] = json!(metadata);
    Reply::ok(fields.to_string())
}

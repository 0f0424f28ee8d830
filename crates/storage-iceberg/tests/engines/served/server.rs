//! A process of `storage iceberg serve`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use iceberg::CatalogBuilder;
use serde_json::Value;
use storage_iceberg::{RestCatalog, RestCatalogBuilder};

pub(super) const TOKEN: &str = "a-token-for-tests";

pub(super) struct Server {
    pub(super) uri: String,
    warehouse: PathBuf,
    process: Child,
}

impl Server {
    pub(super) fn start(warehouse: &Path) -> Self {
        Self::try_start(warehouse, "127.0.0.1:0").expect("the server starts")
    }

    fn try_start(warehouse: &Path, address: &str) -> Option<Self> {
        let command = std::env::var_os("STORAGE_TEST_COMMAND");
        let mut process =
            Command::new(command.expect("use `cargo xtask release-check iceberg-engines`"))
                .args(["iceberg", "serve", "--json", "--listen", address])
                .arg(warehouse)
                .env("STORAGE_CATALOG_TOKEN", TOKEN)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let first = lines
            .next()
            .and_then(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        let uri = first.and_then(|line| Some(line["uri"].as_str()?.to_owned()));
        let server = Self {
            uri: uri.unwrap_or_default(),
            warehouse: warehouse.to_owned(),
            process,
        };
        (!server.uri.is_empty()).then_some(server)
    }

    /// Ends it with `SIGKILL`, and starts another at its address.
    pub(super) fn crash(&mut self) {
        assert!(
            self.process.try_wait().unwrap().is_none(),
            "the server stopped by itself"
        );
        self.kill();
        // A client's own socket can hold the port for a moment.
        let address = self.uri.trim_start_matches("http://");
        let next = (0..100).find_map(|_| Self::try_start(&self.warehouse, address));
        *self = next.expect("the server starts again");
    }

    fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }

    pub(super) async fn client(&self) -> RestCatalog {
        let properties = [("uri", &*self.uri), ("token", TOKEN)];
        let properties = HashMap::from(properties.map(|(name, value)| (name.into(), value.into())));
        RestCatalogBuilder::default()
            .load("served", properties)
            .await
            .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

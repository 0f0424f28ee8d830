//! Requests straight to a router, on a warehouse in memory.

use std::time::SystemTime;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use serde_json::{Value, json};
use storage_catalog::Server;
use storage_iceberg::{BucketCatalog, Storage};
use storage_testkit::Faults;
use tower_service::Service;
use uuid::Uuid;

pub(crate) const TABLES: &str = "/v1/namespaces/db/tables";
pub(crate) const TABLE: &str = "/v1/namespaces/db/tables/t";

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) router: Router,
    pub(crate) warehouse: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    /// Gives the message.
    #[track_caller]
    pub(crate) fn fails(self, status: u16, exception: &str) -> String {
        let error = self.is(status)["error"].take();
        assert_eq!(
            (&error["code"], &error["type"]),
            (&json!(status), &json!(exception))
        );
        error["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn refuses(self) -> String {
        self.fails(400, "BadRequestException")
    }

    #[track_caller]
    pub(crate) fn conflicts(self) {
        self.fails(409, "CommitFailedException");
    }
}

pub(crate) async fn server(storage: &Storage, warehouse: &str) -> Server {
    Server::new(BucketCatalog::open(storage, warehouse).await.unwrap())
}

impl Client {
    pub(crate) fn of(server: &Server, warehouse: &str) -> Self {
        Self {
            router: server.router(),
            warehouse: warehouse.to_owned(),
            headers: vec![("content-type".into(), "application/json".into())],
        }
    }

    /// A new warehouse with the empty table `db.t`.
    pub(crate) async fn new() -> Self {
        let warehouse = format!("mem://{}/lake", Uuid::new_v4());
        let client = Self::of(&server(&Storage::new(), &warehouse).await, &warehouse);
        client
            .post("/v1/namespaces", json!({"namespace": ["db"]}))
            .await
            .is(200);
        client.create("t").await;
        client
    }

    /// Another server of the same warehouse.
    pub(crate) async fn other(&self, storage: &Storage) -> Self {
        Self::of(&server(storage, &self.warehouse).await, &self.warehouse)
    }

    /// Another server, whose store can fail.
    pub(crate) async fn faulty(&self, faults: &Faults) -> Self {
        let storage = Storage::builder().layer(faults.clone());
        self.other(&storage.build().unwrap()).await
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|header| header.0 != name);
        client.headers.push((name.into(), value.into()));
        client
    }

    pub(crate) fn keyed(&self, key: u128) -> Self {
        self.with("idempotency-key", &Uuid::from_u128(key).to_string())
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: impl Into<Body>) -> Reply {
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.body(body.into()).unwrap();
        let (head, body) = self
            .router
            .clone()
            .call(request)
            .await
            .unwrap()
            .into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        Reply {
            status: head.status.as_u16(),
            body: serde_json::from_slice(&body)
                .unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    pub(crate) async fn create(&self, name: &str) -> Value {
        self.post(TABLES, json!({"name": name, "schema": schema()}))
            .await
            .is(200)
    }

    pub(crate) async fn metadata(&self, name: &str) -> Value {
        self.get(&format!("{TABLES}/{name}")).await.is(200)["metadata"].take()
    }

    /// The ids of the table's snapshots, as they are listed.
    pub(crate) async fn snapshots(&self, name: &str) -> Vec<i64> {
        let all = self.metadata(name).await["snapshots"].take();
        let all = all.as_array().into_iter().flatten();
        all.map(|it| it["snapshot-id"].as_i64().unwrap()).collect()
    }

    /// Every file but those of the catalog's log.
    pub(crate) async fn files(&self) -> Vec<String> {
        let listed = Storage::new()
            .list(&self.warehouse)
            .recursive()
            .await
            .unwrap();
        let files = listed.iter().map(|entry| entry.location.to_string());
        files.filter(|file| !file.contains("/_catalog/")).collect()
    }

    /// A commit that puts the snapshot `id` on `parent`, with the sequence number `number`.
    pub(crate) fn append(&self, id: i64, parent: Option<i64>, number: i64) -> Value {
        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": parent,
            "sequence-number": number,
            "timestamp-ms": now_ms(),
            "manifest-list": format!("{}/lists/{id}-{number}.avro", self.warehouse),
            "summary": {"operation": "append"},
        });
        json!({
            "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent}],
            "updates": [
                {"action": "add-snapshot", "snapshot": snapshot},
                {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id},
            ],
        })
    }
}

pub(crate) fn now_ms() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

pub(crate) fn schema() -> Value {
    json!({"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": true}]})
}

pub(crate) fn name(name: &str) -> Value {
    json!({"namespace": ["db"], "name": name})
}

pub(crate) fn update(update: Value) -> Value {
    json!({"requirements": [], "updates": [update]})
}

pub(crate) fn set(key: &str, value: &str) -> Value {
    update(json!({"action": "set-properties", "updates": {key: value}}))
}

pub(crate) fn transaction<const N: usize>(parts: [(&str, Value); N]) -> Value {
    let named = parts.map(|(table, mut commit)| {
        commit["identifier"] = name(table);
        commit
    });
    json!({"table-changes": named.to_vec()})
}

//! The part of an Iceberg REST catalog that grants access to storage: its configuration, OAuth2
//! tokens, vended credentials and remote signing. Tables' metadata is left to the test, so that this
//! crate need not build Iceberg.

mod auth;
mod sign;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Reply, Request, Server};

/// A prefix, and the properties that give access to it.
pub type Vended = (String, Vec<(String, String)>);

type Vendor = Arc<dyn Fn(&str) -> Vec<Vended> + Send + Sync>;

type TableCalls = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// A catalog with the prefix `main` and one namespace, `db`, in which every table exists.
pub struct Catalog {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    tokens: auth::Tokens,
    config: Value,
    vendor: Option<Vendor>,
    signer: Option<sign::Signer>,
    table_calls: Option<TableCalls>,
    is_cacheable: bool,
    outage: Option<Arc<dyn Fn() -> Reply + Send + Sync>>,
    requests: Vec<Request>,
}

impl Catalog {
    /// A bearer token that is always accepted.
    pub const TOKEN: &'static str = "catalog-bearer-token";
    /// The OAuth2 client that it gives tokens to, as `id:secret`.
    pub const CREDENTIAL: &'static str = "engine:catalog client&secret";

    /// Starts a catalog that vends and signs nothing yet.
    pub fn start() -> Self {
        let table = "/v1/{prefix}/namespaces/{namespace}/tables/{table}";
        let config = json!({
            "defaults": {},
            "overrides": {"prefix": "main"},
            "endpoints": [format!("GET {table}/credentials")],
        });
        let state = Arc::new(Mutex::new(State {
            config,
            ..State::default()
        }));
        let shared = state.clone();
        let server = Server::start(move |request| answer(shared.clone(), request));
        Self { server, state }
    }

    /// The value of the property `uri`.
    pub fn url(&self) -> String {
        format!("{}/catalog", self.server.url())
    }

    /// The refresh endpoint of a table, relative to [`url`](Self::url).
    pub fn refresh_endpoint(table: &str) -> String {
        format!("v1/main/namespaces/db/tables/{table}/credentials")
    }

    /// The signing endpoint of a table, relative to [`url`](Self::url).
    pub fn sign_endpoint(table: &str) -> String {
        format!("v1/main/namespaces/db/tables/{table}/sign")
    }

    /// Sets a field of its configuration. At the start, `endpoints` lists only `/credentials`.
    pub fn configure(&self, field: &str, value: Value) {
        self.state.lock().config[field] = value;
    }

    /// Answers each request for a table's credentials with `vendor`, which is given its name.
    pub fn vend_with(&self, vendor: impl Fn(&str) -> Vec<Vended> + Send + Sync + 'static) {
        self.state.lock().vendor = Some(Arc::new(vendor));
    }

    /// Signs with this S3 key the path-style requests that stay within `BUCKET/FOLDER/`.
    pub fn sign_with(&self, access_key: &str, secret_key: &str, within: &str) {
        self.state.lock().signer = Some(sign::Signer::new(access_key, secret_key, within));
    }

    /// Has `answer` serve the other authorized calls in `db`, such as loads and commits of tables.
    pub fn serve_tables_with(&self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.lock().table_calls = Some(Arc::new(answer));
    }

    /// Whether signatures come with `Cache-Control: private`, or `no-cache` as at the start.
    pub fn set_cacheable(&self, is_cacheable: bool) {
        self.state.lock().is_cacheable = is_cacheable;
    }

    /// Sets how long new OAuth2 tokens last. It starts at an hour.
    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.state.lock().tokens.lifetime = lifetime;
    }

    /// A new OAuth2 token, such as for one table.
    pub fn new_token(&self) -> String {
        self.state.lock().tokens.new_token()
    }

    /// Ends every OAuth2 token so far, so that it gets 419.
    pub fn expire_tokens(&self) {
        self.state.lock().tokens.expire_all();
    }

    /// Answers every request with `reply`, until [`recover`](Self::recover).
    pub fn fail_with(&self, reply: impl Fn() -> Reply + Send + Sync + 'static) {
        self.state.lock().outage = Some(Arc::new(reply));
    }

    /// Ends [`fail_with`](Self::fail_with).
    pub fn recover(&self) {
        self.state.lock().outage = None;
    }

    /// The requests so far whose paths end in `ending`, such as `/tokens` or `/sign`.
    pub fn requests_to(&self, ending: &str) -> Vec<Request> {
        let state = self.state.lock();
        let matching = state.requests.iter().filter(|r| r.path().ends_with(ending));
        matching.cloned().collect()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.server.connections()
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Catalog").field(&self.url()).finish()
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request) -> Reply {
    let path = request.path().strip_prefix("/catalog/v1/").unwrap_or("");
    let (vendor, signer, is_cacheable) = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        if let Some(reply) = &state.outage {
            return reply();
        }
        if request.method == Method::POST && path == "oauth/tokens" {
            return state.tokens.issue(&request);
        }
        if let Some(refusal) = state.tokens.refusal(&request) {
            return refusal;
        }
        let (vendor, signer) = (state.vendor.clone(), state.signer.clone());
        (vendor, signer, state.is_cacheable)
    };
    let table_calls = state.lock().table_calls.clone();
    let segments: Vec<_> = path.split('/').collect();
    match (request.method.as_str(), &segments[..], vendor, signer) {
        ("GET", ["config"], ..) => json_reply(200, &state.lock().config),
        ("GET", ["main", "namespaces", "db", "tables", table, "credentials"], Some(vendor), _) => {
            let entry = |(prefix, config): Vended| json!({"prefix": prefix, "config": BTreeMap::from_iter(config)});
            let entries: Vec<_> = vendor(table).into_iter().map(entry).collect();
            json_reply(200, &json!({"storage-credentials": entries}))
        }
        (
            "POST",
            ["aws", "s3", "sign"] | ["main", "namespaces", "db", "tables", _, "sign"],
            _,
            Some(signer),
        ) => {
            let caching = if is_cacheable { "private" } else { "no-cache" };
            signer.sign(&request).await.header("cache-control", caching)
        }
        (_, ["main", "namespaces", "db", ..], ..) if let Some(answer) = table_calls => {
            answer(&request)
        }
        _ => error(404, "NoSuchTableException"),
    }
}

fn json_reply(status: u16, body: &Value) -> Reply {
    Reply::new(status)
        .header("content-type", "application/json")
        .body(body.to_string())
}

fn error(status: u16, kind: &str) -> Reply {
    let error = json!({"message": kind, "type": kind, "code": status});
    json_reply(status, &json!({"error": error}))
}

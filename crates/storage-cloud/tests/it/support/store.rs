//! A store that speaks just enough of each cloud, and accepts only tokens that it issued.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use storage_core::Credentials;
use storage_test_servers::{Reply, Request, Scripted};

use super::{Pairs, pairs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cloud {
    S3,
    Gcs,
    Azure,
}

pub(crate) const CLOUDS: [Cloud; 3] = [Cloud::S3, Cloud::Gcs, Cloud::Azure];

impl Cloud {
    pub(crate) fn url(self, key: &str) -> String {
        match self {
            Self::S3 => format!("s3://lake/{key}"),
            Self::Gcs => format!("gs://lake/{key}"),
            Self::Azure => format!("abfss://lake@acct.dfs.core.windows.net/{key}"),
        }
    }

    /// The same place, under another scheme.
    pub(crate) fn alias(self, key: &str) -> String {
        match self {
            Self::S3 => format!("s3a://lake/{key}"),
            Self::Gcs => format!("gcs://lake/{key}"),
            Self::Azure => format!("wasbs://lake@acct.blob.core.windows.net/{key}"),
        }
    }

    pub(crate) fn refresh_key(self) -> &'static str {
        match self {
            Self::S3 => "client.refresh-credentials-endpoint",
            Self::Gcs => "gcs.oauth2.refresh-credentials-endpoint",
            Self::Azure => "adls.refresh-credentials-endpoint",
        }
    }

    /// `token` in the properties that a catalog vends it in.
    pub(crate) fn properties(self, token: &str, expires_at: Option<SystemTime>) -> Pairs {
        let (mut properties, expiry_key) = match self {
            Self::S3 => (
                pairs(&[
                    ("s3.access-key-id", "ASIATEMPORARY"),
                    ("s3.secret-access-key", "temporary-secret"),
                    ("s3.session-token", token),
                ]),
                "s3.session-token-expires-at-ms",
            ),
            Self::Gcs => (
                pairs(&[("gcs.oauth2.token", token)]),
                "gcs.oauth2.token-expires-at",
            ),
            Self::Azure => (
                pairs(&[(
                    "adls.sas-token.acct.dfs.core.windows.net",
                    &format!("sv=2023-11-03&sp=racwdl&sig={token}"),
                )]),
                "adls.sas-token-expires-at-ms.acct.dfs.core.windows.net",
            ),
        };
        if let Some(time) = expires_at {
            let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
            properties.push((expiry_key.into(), since_epoch.as_millis().to_string()));
        }
        properties
    }

    fn refusal(self) -> Reply {
        match self {
            Self::S3 => Reply::xml_error(400, "ExpiredToken"),
            Self::Gcs => Reply::xml_error(401, "AuthenticationRequired"),
            Self::Azure => Reply::xml_error(403, "AuthenticationFailed")
                .header("x-ms-error-code", "AuthenticationFailed"),
        }
    }
}

/// The properties that send all three clouds to `endpoint`, and never to a metadata service.
pub(crate) fn endpoints(endpoint: &str) -> Pairs {
    pairs(&[
        ("s3.endpoint", endpoint),
        ("s3.region", "us-east-1"),
        ("s3.disable-ec2-metadata", "true"),
        ("gcs.endpoint", endpoint),
        ("gcs.disable-vm-metadata", "true"),
        ("adls.endpoint", &format!("{endpoint}/acct")),
        ("adls.account-name", "acct"),
        ("adls.disable-managed-identity", "true"),
        // Keeps the counts of requests exact.
        ("io.hedge-reads", "false"),
    ])
}

pub(crate) fn token_of(request: &Request) -> String {
    let bearer = || request.header("authorization")?.strip_prefix("Bearer ");
    let in_header = request.header("x-amz-security-token").or_else(bearer);
    let token = in_header.map(str::to_owned).or(request.query("sig"));
    token.unwrap_or_default()
}

/// Every key holds `data` until something is uploaded, and then every key holds that.
#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) cloud: Cloud,
    pub(crate) server: Arc<Scripted>,
    state: Arc<Mutex<State>>,
}

struct State {
    tokens: HashMap<String, Token>,
    uses_per_token: usize,
    refusals: usize,
    parts: BTreeMap<String, Bytes>,
    object: Bytes,
}

struct Token {
    expires_at: Option<SystemTime>,
    uses_left: usize,
}

impl Store {
    pub(crate) fn start(cloud: Cloud) -> Self {
        let state = Arc::new(Mutex::new(State {
            tokens: HashMap::new(),
            uses_per_token: usize::MAX,
            refusals: 0,
            parts: BTreeMap::new(),
            object: "data".into(),
        }));
        let shared = state.clone();
        let server = Scripted::with(move |request| shared.lock().answer(cloud, request));
        Self {
            cloud,
            server: Arc::new(server),
            state,
        }
    }

    pub(crate) fn properties(&self) -> Pairs {
        endpoints(&self.server.url())
    }

    /// A new token, named `LABEL-token-N`, as properties.
    pub(crate) fn issue(&self, label: &str, lifetime: Option<Duration>) -> Pairs {
        let mut state = self.state.lock();
        let name = format!("{label}-token-{}", state.tokens.len());
        let expires_at = lifetime.map(|lifetime| SystemTime::now() + lifetime);
        let uses_left = state.uses_per_token;
        let token = Token {
            expires_at,
            uses_left,
        };
        state.tokens.insert(name.clone(), token);
        self.cloud.properties(&name, expires_at)
    }

    pub(crate) fn credentials(&self, lifetime: Option<Duration>) -> Credentials {
        Credentials::new(self.issue("provided", lifetime).into_iter().collect())
    }

    pub(crate) fn issued(&self) -> usize {
        self.state.lock().tokens.len()
    }

    pub(crate) fn refusals(&self) -> usize {
        self.state.lock().refusals
    }

    pub(crate) fn revoke_all(&self) {
        let mut state = self.state.lock();
        state.tokens.values_mut().for_each(|t| t.uses_left = 0);
    }

    /// Makes later tokens run out after so many requests, whatever the machine's speed.
    pub(crate) fn limit_uses(&self, uses: usize) {
        self.state.lock().uses_per_token = uses;
    }

    /// The token of each request since the last call.
    pub(crate) fn take_tokens(&self) -> Vec<String> {
        self.server.take_requests().iter().map(token_of).collect()
    }
}

impl State {
    fn answer(&mut self, cloud: Cloud, request: &Request) -> Reply {
        let token = self.tokens.get_mut(&token_of(request)).filter(|token| {
            token.uses_left > 0 && token.expires_at.is_none_or(|end| SystemTime::now() < end)
        });
        let Some(token) = token else {
            self.refusals += 1;
            return cloud.refusal();
        };
        token.uses_left -= 1;
        let reply = match request.method.as_str() {
            "GET" if request.path().starts_with("/storage/v1/") => self.describe(),
            "POST" if request.path().starts_with("/upload/") => {
                let text = request.text();
                let (_, last_part) = text.rsplit_once("\r\n\r\n").unwrap();
                self.object = last_part.rsplit_once("\r\n--").unwrap().0.to_owned().into();
                self.describe()
            }
            "GET" | "HEAD" => self.read(request),
            "DELETE" => Reply::new(if cloud == Cloud::Azure { 202 } else { 204 }),
            _ => self.write(request, if cloud == Cloud::Azure { 201 } else { 200 }),
        };
        reply.header("etag", "\"1\"").header("x-goog-generation", 1)
    }

    /// The object in Google's JSON API.
    fn describe(&self) -> Reply {
        Reply::ok(format!(
            r#"{{"size": "{}", "generation": "1"}}"#,
            self.object.len()
        ))
    }

    fn read(&self, request: &Request) -> Reply {
        let Some(range) = request.header("range").or(request.header("x-ms-range")) else {
            return Reply::ok(self.object.clone());
        };
        let size = self.object.len();
        let (first, last) = range["bytes=".len()..].split_once('-').unwrap();
        let first: usize = first.parse().unwrap();
        let last = last.parse().unwrap_or(usize::MAX).min(size - 1);
        Reply::new(206)
            .header("content-range", format!("bytes {first}-{last}/{size}"))
            .body(self.object.slice(first..=last))
    }

    fn write(&mut self, request: &Request, stored: u16) -> Reply {
        if request.query("uploads").is_some() {
            let id = "<UploadId>u</UploadId>";
            let root = "InitiateMultipartUploadResult";
            return Reply::ok(format!("<{root}>{id}</{root}>"));
        }
        if let Some(part) = request.query("partNumber").or(request.query("blockid")) {
            self.parts.insert(part, request.body.clone());
            return Reply::new(stored);
        }
        if self.parts.is_empty() {
            self.object = request.body.clone();
            return Reply::new(stored);
        }
        let list = storage_cloud::Element::parse(&request.body).unwrap();
        let names = list
            .elements()
            .map(|part| part.text_of("PartNumber").unwrap_or(part.text()));
        let parts: Vec<_> = names.map(|name| self.parts.remove(name).unwrap()).collect();
        self.object = parts.concat().into();
        let root = "CompleteMultipartUploadResult";
        Reply::new(stored).body(format!("<{root}><ETag>\"1\"</ETag></{root}>"))
    }
}

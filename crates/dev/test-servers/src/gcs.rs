//! What GCS does and fake-gcs-server does not, in memory, written from Google's reference: tokens
//! and signed URLs, customer keys, the XML API's multipart uploads, and conditions on every call.

mod auth;
mod download;
mod failure;
mod headers;
mod json;
mod multipart;
mod resumable;
mod route;
mod store;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;

use self::store::{Bucket, Store};
use crate::serve::Server;

/// A running GCS server. It stops when dropped.
///
/// ```
/// let gcs = storage_test_servers::GcsServer::start();
/// let (url, properties) = (gcs.bucket("lake"), gcs.properties());
/// assert_eq!(url, "gs://lake/");
/// ```
pub struct GcsServer {
    server: Server,
    store: Arc<Mutex<Store>>,
}

impl GcsServer {
    /// A token that the server accepts from the start.
    pub const TOKEN: &'static str = "gcs-test-token";

    /// The service account whose key it knows.
    pub const SERVICE_ACCOUNT: &'static str = "tester@project.iam.gserviceaccount.com";

    /// Starts a server with no buckets.
    pub fn start() -> Self {
        let store = Arc::new(Mutex::new(Store::new()));
        let shared = store.clone();
        let server = Server::start(move |request| {
            std::future::ready(route::answer(&mut shared.lock(), &request))
        });
        let gcs = Self { server, store };
        gcs.allow_token(Self::TOKEN, None);
        gcs
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The properties that reach this server with [`TOKEN`](Self::TOKEN).
    pub fn properties(&self) -> Vec<(String, String)> {
        vec![
            ("gcs.service.host".into(), self.url()),
            ("gcs.oauth2.token".into(), Self::TOKEN.into()),
        ]
    }

    /// Creates a bucket if need be, and gives `gs://NAME/`.
    pub fn bucket(&self, name: &str) -> String {
        self.edit_bucket(name, |_| {});
        format!("gs://{name}/")
    }

    /// Lets anyone read and list a bucket.
    pub fn make_public(&self, bucket: &str) {
        self.edit_bucket(bucket, |bucket| bucket.is_public = true);
    }

    /// Makes a bucket refuse requests that name no project to bill.
    pub fn make_requester_pay(&self, bucket: &str) {
        self.edit_bucket(bucket, |bucket| bucket.requester_pays = true);
    }

    /// Accepts a bearer token, for good or for `lifetime`.
    pub fn allow_token(&self, token: &str, lifetime: Option<Duration>) {
        self.allow_token_within(token, lifetime, "");
    }

    /// Accepts a downscoped token, which reaches only what starts with `BUCKET/KEY`.
    pub fn allow_token_within(&self, token: &str, lifetime: Option<Duration>, prefix: &str) {
        let grant = auth::Grant {
            expires_at: lifetime.map(|lifetime| SystemTime::now() + lifetime),
            prefix: prefix.to_owned(),
        };
        self.store.lock().tokens.insert(token.to_owned(), grant);
    }

    /// Stops accepting every token so far.
    pub fn revoke_tokens(&self) {
        self.store.lock().tokens.clear();
    }

    /// A key file for [`SERVICE_ACCOUNT`](Self::SERVICE_ACCOUNT), whose `token_uri` is on this
    /// server. Assertions and signed URLs are checked against the key.
    pub fn service_account_json(&self) -> String {
        serde_json::json!({
            "type": "service_account",
            "client_email": Self::SERVICE_ACCOUNT,
            "private_key": auth::PRIVATE_KEY,
            "token_uri": format!("{}{}", self.url(), auth::TOKEN_PATH),
        })
        .to_string()
    }

    /// Signs with the service account's key, as IAM's `signBlob` does.
    pub fn sign_blob(blob: &[u8]) -> Vec<u8> {
        auth::sign(blob)
    }

    /// How many tokens it has given in exchange for the service account's key.
    pub fn tokens_issued(&self) -> usize {
        self.store.lock().tokens_issued
    }

    /// Sets the most entries in a page of a listing. It starts at 1,000.
    pub fn set_page_size(&self, entries: usize) {
        self.store.lock().page_size = entries;
    }

    /// Keeps at most this many new bytes of each request to a resumable upload, as the real
    /// service may.
    pub fn set_persist_limit(&self, bytes: usize) {
        self.store.lock().persist_limit = bytes;
    }

    /// Stores an object directly, under any key.
    pub fn insert(&self, bucket: &str, key: &str, data: impl Into<Bytes>) {
        let mut store = self.store.lock();
        store.buckets.entry(bucket.to_owned()).or_default();
        let new_object = store::NewObject::plain(bucket, key);
        store
            .publish(&new_object, data.into())
            .expect("no condition");
    }

    /// The stored bytes of an object.
    pub fn object(&self, bucket: &str, key: &str) -> Option<Bytes> {
        let store = self.store.lock();
        Some(store.object(bucket, key).ok()?.data.clone())
    }

    /// The keys in a bucket, in order.
    pub fn keys(&self, bucket: &str) -> Vec<String> {
        let store = self.store.lock();
        let bucket = store.buckets.get(bucket).expect("a bucket");
        bucket.objects.keys().cloned().collect()
    }

    /// How many uploads of either sort were started, and neither finished nor aborted.
    pub fn open_uploads(&self) -> usize {
        let store = self.store.lock();
        store.uploads.len() + store.sessions.values().filter(|s| s.is_open()).count()
    }

    fn edit_bucket(&self, name: &str, edit: impl FnOnce(&mut Bucket)) {
        let mut store = self.store.lock();
        edit(store.buckets.entry(name.to_owned()).or_default());
    }
}

impl fmt::Debug for GcsServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GcsServer").field(&self.url()).finish()
    }
}

//! A backend that the workspace has never heard of gets vended credentials, and renews them.

mod backend;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use storage_io::{ErrorKind, Storage};
use storage_test_servers::{Catalog, Reply, Scripted};

/// A store that takes only the current token, and a catalog that vends it for the table `t`.
struct Lake {
    store: Scripted,
    catalog: Catalog,
    generation: Arc<AtomicU64>,
    table: String,
}

impl Lake {
    fn start() -> Self {
        let generation = Arc::new(AtomicU64::new(1));
        let token = {
            let generation = generation.clone();
            move || format!("token-{}", generation.load(SeqCst))
        };
        let accepted = token.clone();
        let store = Scripted::with(move |request| {
            match request.header("authorization") == Some(&format!("Bearer {}", accepted())) {
                true => Reply::ok("rows"),
                false => Reply::new(401),
            }
        });
        let (catalog, table) = (Catalog::start(), format!("acme://{}/t", store.address()));
        let prefix = table.clone();
        catalog.vend_with(move |_| vec![(prefix.clone(), vec![("acme.token".into(), token())])]);
        Self {
            store,
            catalog,
            generation,
            table,
        }
    }

    /// A handle as an engine builds it from a loaded table, with `vended` for the table's prefix.
    fn handle(&self, vended: &[(&str, &str)]) -> Storage {
        let builder = Storage::builder()
            .property("uri", self.catalog.url())
            .property("credential", Catalog::CREDENTIAL)
            .property("acme.refresh-endpoint", Catalog::refresh_endpoint("t"))
            .vended(&self.table, vended.iter().copied());
        builder.build().unwrap()
    }

    fn revoke_token(&self) {
        self.generation.fetch_add(1, SeqCst);
    }

    fn file(&self) -> String {
        format!("{}/file", self.table)
    }

    async fn read(&self, storage: &Storage) {
        assert_eq!(storage.read(self.file()).await.unwrap(), "rows");
    }

    /// Those that the store has been sent since the last call.
    fn tokens_sent(&self) -> Vec<String> {
        let requests = self.store.take_requests();
        let headers = requests.iter().filter_map(|r| r.header("authorization"));
        headers
            .map(|header| header.replace("Bearer ", ""))
            .collect()
    }

    fn renewals(&self) -> usize {
        self.catalog.requests_to("/credentials").len()
    }
}

#[tokio::test]
async fn a_vended_token_serves_until_it_is_refused() {
    let lake = Lake::start();
    let storage = lake.handle(&[("acme.token", "token-1")]);
    lake.read(&storage).await;
    assert_eq!(lake.renewals(), 0);

    lake.revoke_token();
    lake.read(&storage).await;
    lake.read(&storage).await;
    let sent = ["token-1", "token-1", "token-2", "token-2"];
    assert_eq!(lake.tokens_sent(), sent);
    assert_eq!(lake.renewals(), 1);
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_sent() {
    let lake = Lake::start();
    let expired = [("acme.token", "token-0"), ("acme.token-expires-at-ms", "1")];
    lake.read(&lake.handle(&expired)).await;
    assert_eq!(lake.tokens_sent(), ["token-1"]);
}

#[tokio::test]
async fn a_token_is_vended_to_a_handle_that_starts_with_none() {
    let lake = Lake::start();
    lake.read(&lake.handle(&[])).await;
    assert_eq!(lake.tokens_sent(), ["token-1"]);
}

#[tokio::test]
async fn a_deserialized_handle_still_renews() {
    let lake = Lake::start();
    let original = lake.handle(&[("acme.token", "token-1")]);
    let bytes = original.scoped(&lake.table).unwrap().to_bytes().unwrap();
    drop(original);

    let storage = Storage::from_bytes(&bytes).unwrap();
    for _ in 0..2 {
        lake.revoke_token();
        lake.catalog.expire_tokens();
        lake.read(&storage).await;
    }
    let sent = ["token-1", "token-2", "token-2", "token-3"];
    assert_eq!(lake.tokens_sent(), sent);
}

#[tokio::test]
async fn a_handle_without_secrets_neither_holds_nor_renews_a_token() {
    let lake = Lake::start();
    let storage = lake.handle(&[("acme.token", "token-1")]);
    assert!(!format!("{storage:?}").contains("token-1"));

    let bytes = storage.without_secrets().to_bytes().unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("token-1"));
    let read = Storage::from_bytes(&bytes).unwrap().read(lake.file()).await;
    assert_eq!(read.unwrap_err().kind(), ErrorKind::CredentialsMissing);
    assert_eq!(lake.renewals(), 0);
}

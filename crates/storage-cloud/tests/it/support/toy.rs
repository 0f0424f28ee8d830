//! The smallest possible cloud, for testing the client without a backend.

use std::time::SystemTime;

use http::{Method, request::Parts};
use parking_lot::Mutex;
use storage_cloud::{
    AttributeHeaders, Client, Cloud, ErrorTable, Reply, Request, Settings, Source,
};
use storage_core::{Context, ErrorKind, Location, Properties, Result, async_trait};

pub(crate) const TOKEN: &str = "toy-bearer-token";

pub(crate) const HEADERS: AttributeHeaders = AttributeHeaders::new("x-meta-");

pub(crate) struct Toy(Mutex<Option<Source<String>>>);

#[async_trait]
impl Cloud for Toy {
    type Credential = String;

    const ERRORS: ErrorTable = ErrorTable::new(
        &[
            ("NoSuchKey", ErrorKind::NotFound),
            ("SlowDown", ErrorKind::RateLimited),
            ("InternalError", ErrorKind::Unavailable),
            ("ExpiredToken", ErrorKind::CredentialsExpired),
        ],
        "x-request-id",
    )
    .with_code_header("x-error-code")
    .with_statuses(&[(409, ErrorKind::Contended)])
    .with_upload_gone(&["NoSuchUpload"]);

    fn explicit(&self, _: &Properties) -> Result<Option<Source<String>>> {
        Ok(None)
    }

    fn ambient(&self, _: &Properties) -> Result<Source<String>> {
        Ok(self.0.lock().take().unwrap())
    }

    fn expires_at(_: &String) -> Option<SystemTime> {
        None
    }

    async fn sign(&self, head: &mut Parts, token: &String) -> Result<()> {
        let value = format!("Bearer {token}").parse().unwrap();
        head.headers.insert("authorization", value);
        Ok(())
    }
}

pub(crate) fn at() -> Location {
    Location::parse("toy://b/k").unwrap()
}

pub(crate) fn open(properties: &[(&str, &str)], source: Source<String>) -> Result<Client<Toy>> {
    let context = Context::new(&at(), properties.iter().copied().collect());
    Client::open(&context, Toy(Mutex::new(Some(source))), Settings::default())
}

pub(crate) fn client(properties: &[(&str, &str)]) -> Client<Toy> {
    open(properties, Source::fixed(TOKEN.to_owned())).unwrap()
}

pub(crate) fn get(url: &str) -> Request {
    Request::new(Method::GET, format!("{url}/k"), &at())
}

pub(crate) fn put(url: &str) -> Request {
    Request::new(Method::PUT, format!("{url}/k"), &at()).body("data")
}

pub(crate) async fn fetch(client: &Client<Toy>, url: &str) -> Result<bytes::Bytes> {
    Reply::bytes(client.send(&get(url)).await?).await
}

//! The bridge over HTTP: wsgidav, moto, and servers that misbehave.

mod limits;
mod replies;
mod s3;
mod tls;
mod webdav;

use storage_io::Storage;
use storage_opendal as _;

/// A handle that makes one attempt.
fn once(properties: &[(&str, &str)]) -> Storage {
    let builder = Storage::builder().property("retry.max-attempts", "1");
    builder
        .properties(properties.iter().copied())
        .build()
        .unwrap()
}

fn as_webdav(url: &str) -> String {
    url.replacen("http", "webdav", 1)
}

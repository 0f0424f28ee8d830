//! List Containers.

use http::Method;
use storage_cloud::{Request, with_any_bucket};
use storage_core::{Context, Result};

use super::{API_VERSION, BlobStore};

pub(crate) async fn page(
    context: &Context,
    token: Option<&str>,
) -> Result<(Vec<String>, Option<String>)> {
    let any = BlobStore::open(&with_any_bucket(context)?)?;
    let url = format!("{}/", any.container().service);
    let mut request = Request::new(Method::GET, url, &context.root)
        .query("comp", "list")
        .header("x-ms-version", API_VERSION);
    if let Some(token) = token {
        request = request.query("marker", token);
    }
    let document = any.send(&request).await?.xml("EnumerationResults").await?;
    let rows = document
        .children("Containers")
        .flat_map(|all| all.children("Container"));
    let names = rows.map(|row| Ok(row.require("Name")?.to_owned()));
    let next = document.text_of("NextMarker").map(str::to_owned);
    Ok((names.collect::<Result<_>>()?, next))
}

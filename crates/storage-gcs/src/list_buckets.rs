//! Listing a project's buckets.

use http::Method;
use storage_cloud::with_any_bucket;
use storage_core::{Context, Result};

use crate::bucket::Bucket;
use crate::errors::invalid_config;
use crate::keys;

pub(crate) async fn page(
    context: &Context,
    token: Option<&str>,
) -> Result<(Vec<String>, Option<String>)> {
    let project = context.properties.text(&keys::GCS_PROJECT_ID)?;
    let why = "buckets are listed by project: set `gcs.project-id`";
    let project = project.ok_or_else(|| invalid_config(why))?;
    let any = Bucket::open(&with_any_bucket(context)?)?;
    let mut request = any
        .request(Method::GET, any.address.buckets_url(), &context.root)
        .query("project", project)
        .query("fields", "kind,nextPageToken,items(name)");
    if let Some(token) = token {
        request = request.query("pageToken", token);
    }
    let reply = any.send(&request).await?;
    let malformed = reply.malformed("the reply is not a listing of buckets");
    let listing = reply.json().await?;
    let rows = listing["items"].as_array().into_iter().flatten();
    let names = rows.map(|row| row["name"].as_str().map(str::to_owned));
    let names = names.collect::<Option<Vec<_>>>();
    let names = names.filter(|names| !names.is_empty() || listing["kind"] == "storage#buckets");
    let next = listing["nextPageToken"].as_str().map(str::to_owned);
    Ok((names.ok_or(malformed)?, next))
}

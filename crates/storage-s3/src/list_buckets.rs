//! Listing an account's buckets.

use http::Method;
use storage_cloud::{Request, with_any_bucket};
use storage_core::{Context, Result};

use crate::bucket::Bucket;

pub(crate) async fn page(
    context: &Context,
    token: Option<&str>,
) -> Result<(Vec<String>, Option<String>)> {
    let any = Bucket::open(&with_any_bucket(context)?)?;
    let url = any.address.service_url(&any.region.current())?;
    // An account with over 10,000 buckets must ask for pages.
    let mut request = Request::new(Method::GET, url, &context.root).query("max-buckets", "10000");
    if let Some(token) = token {
        request = request.query("continuation-token", token);
    }
    let reply = any.client.exchange(&request).await??;
    let document = reply.xml("ListAllMyBucketsResult").await?;
    let rows = document
        .children("Buckets")
        .flat_map(|all| all.children("Bucket"));
    let names = rows.map(|row| Ok(row.require("Name")?.to_owned()));
    let next = document.text_of("ContinuationToken").map(str::to_owned);
    Ok((names.collect::<Result<_>>()?, next))
}

//! A managed identity's token: from a virtual machine's metadata service, or from the endpoint of
//! App Service, Functions and Container Apps.

use http::HeaderValue;
use reqsign_azure_storage::{Credential, ImdsCredentialProvider};
use reqsign_core::{Context, ProvideCredential, Result};
use storage_cloud::Source;
use storage_cloud::reqsign::{HIDDEN_URL, intercepted, misconfigured, redirected};

use super::environment::variable;

const METADATA_SERVICE: &str = "http://169.254.169.254";
/// What the metadata service answers while it is updated, or has yet to learn of the identity.
const NOT_READY: &[u16] = &[404, 410];
/// The metadata service's query, which reqsign writes, and the same for App Service.
const APP_SERVICE_QUERY: [(&str, &str); 3] = [
    ("api-version=2018-02-01", "api-version=2019-08-01"),
    ("&object_id=", "&principal_id="),
    ("&msi_res_id=", "&mi_res_id="),
];

pub(super) fn add_to(chain: Source<Credential>, name: &str) -> Source<Credential> {
    if variable("IDENTITY_ENDPOINT").is_some() || variable("MSI_ENDPOINT").is_some() {
        return chain.then_with(name, from_app_service);
    }
    let host = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST");
    let host = host.as_deref().unwrap_or(METADATA_SERVICE);
    let host = host.trim_end_matches('/');
    // The endpoint is always given, as reqsign would otherwise take `AZBLOB_ENDPOINT` for it.
    let url = format!("{host}/metadata/identity/oauth2/token");
    let provider = ImdsCredentialProvider::new().with_endpoint(url);
    chain.probe_with_retries_on(name, provider, NOT_READY)
}

async fn from_app_service(context: Context) -> Result<Option<Credential>> {
    let (endpoint, secret) = app_service()?;
    let context = intercepted(&context, move |context, mut request| {
        let mut query = request.uri().query().unwrap_or_default().to_owned();
        for (theirs, ours) in APP_SERVICE_QUERY {
            query = query.replace(theirs, ours);
        }
        let joint = if endpoint.contains('?') { '&' } else { '?' };
        let headers = request.headers_mut();
        headers.insert("x-identity-header", secret.clone());
        let request = redirected(request, &format!("{endpoint}{joint}{query}"));
        async move { context.http_send(request?).await }
    });
    let provider = ImdsCredentialProvider::new().with_endpoint(HIDDEN_URL);
    provider.provide_credential(&context).await
}

/// The endpoint and its secret. Other hosts use some of the same variables for other protocols.
fn app_service() -> Result<(String, HeaderValue)> {
    let unsupported = match (variable("IDENTITY_ENDPOINT"), variable("IDENTITY_HEADER")) {
        (None, _) => "`MSI_ENDPOINT` alone, as in Cloud Shell and Azure ML,",
        (_, None) => "`IDENTITY_ENDPOINT` with no `IDENTITY_HEADER`, as on Azure Arc,",
        _ if variable("IDENTITY_SERVER_THUMBPRINT").is_some() => {
            "`IDENTITY_SERVER_THUMBPRINT`, as in Service Fabric,"
        }
        (Some(endpoint), Some(secret)) => {
            let invalid = |_| misconfigured("`IDENTITY_HEADER` must be one line of text");
            let mut secret = HeaderValue::try_from(secret).map_err(invalid)?;
            secret.set_sensitive(true);
            return Ok((endpoint, secret));
        }
    };
    Err(misconfigured(format!(
        "{unsupported} is not supported; use `az login --identity` or a credential provider"
    )))
}

//! The HTTP client of the operators that we build.

use std::sync::Arc;
use std::time::Duration;

use opendal::HttpTransporter;
use opendal_http_transport_reqwest::ReqwestTransport;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Proxy, StatusCode};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use storage_cloud::Proxies;
use storage_core::{Context, Error, ErrorKind, Key, Properties, Result, keys};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 10;

pub(crate) fn transport(context: &Context) -> Result<HttpTransporter> {
    let client = client(&context.properties)?;
    Ok(HttpTransporter::new(ReqwestTransport::new(client)))
}

fn client(properties: &Properties) -> Result<Client> {
    let connect_timeout = properties.duration(&keys::HTTP_CONNECT_TIMEOUT)?;
    let proxy = properties.url(&keys::HTTP_PROXY)?;
    if proxy
        .as_ref()
        .is_some_and(|url| !matches!(url.scheme(), "http" | "https"))
    {
        return Err(invalid(&keys::HTTP_PROXY, "names no proxy"));
    }
    let proxies = Proxies::new(proxy.as_ref(), properties.text(&keys::HTTP_NO_PROXY)?);
    let builder = Client::builder()
        .proxy(Proxy::custom(move |url| {
            proxies.for_url(url).map(str::to_owned)
        }))
        .tls_backend_preconfigured(tls(properties)?)
        .connect_timeout(connect_timeout.unwrap_or(CONNECT_TIMEOUT))
        .redirect(Policy::custom(redirect))
        .referer(false)
        // Another crate of the program may turn these on, and they would alter an object's bytes.
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .retry(reqwest::retry::never());
    builder.build().map_err(|error| {
        Error::new(ErrorKind::InvalidConfig, "cannot make an HTTP client").with_source(error)
    })
}

fn redirect(attempt: Attempt) -> reqwest::redirect::Action {
    let (from, to) = (attempt.previous().last(), attempt.url());
    let is_unwanted = from.is_some_and(|from| {
        let is_folder = to.path().strip_suffix('/') == Some(from.path());
        is_folder || (from.scheme(), to.scheme()) == ("https", "http")
    });
    // A 303 turns any request into a GET, whose success would pass for that of a write.
    if is_unwanted
        || attempt.status() == StatusCode::SEE_OTHER
        || attempt.previous().len() > MAX_REDIRECTS
    {
        attempt.stop()
    } else {
        attempt.follow()
    }
}

/// Names its provider, so that it neither needs nor sets the process's default.
fn tls(properties: &Properties) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "the post-quantum alternative is a large C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Unsupported, "no TLS").with_source(error))?;
    let extra = extra_roots(properties)?;
    let builder = match Verifier::new_with_extra_roots(extra.clone(), provider) {
        Ok(verifier) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier)),
        // A system with no roots of its own can still speak plain HTTP.
        Err(_) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(extra);
            builder.with_root_certificates(roots)
        }
    };
    Ok(builder.with_no_client_auth())
}

fn extra_roots(properties: &Properties) -> Result<Vec<CertificateDer<'static>>> {
    let mut roots = Vec::new();
    if let Some(path) = properties.text(&keys::HTTP_CA_FILE)? {
        let pem = std::fs::read(path)
            .map_err(|error| invalid(&keys::HTTP_CA_FILE, "cannot be read").with_source(error))?;
        roots.extend(certificates(&keys::HTTP_CA_FILE, &pem)?);
    }
    if let Some(pem) = properties.text(&keys::HTTP_CA_PEM)? {
        roots.extend(certificates(&keys::HTTP_CA_PEM, pem.as_bytes())?);
    }
    Ok(roots)
}

fn certificates(key: &Key, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let is_root = |found: &CertificateDer| RootCertStore::empty().add(found.clone()).is_ok();
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() && found.iter().all(is_root) => Ok(found),
        _ => Err(invalid(key, "must hold certificates in PEM form")),
    }
}

fn invalid(key: &Key, why: &str) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("`{}` {why}", key.name()))
}

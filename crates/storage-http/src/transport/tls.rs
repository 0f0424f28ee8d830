//! Which servers to trust.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;
use storage_core::{Error, ErrorKind, Result};

use crate::keys;

/// Some twenty times a system's whole bundle.
const MAX_CA_FILE: u64 = 4 << 20;

/// Trusts the system's roots, and those given. A file comes with the setting that names it.
pub(super) fn config(
    ca_file: Option<&(&str, PathBuf)>,
    ca_pem: Option<&str>,
) -> Result<ClientConfig> {
    let mut extra_roots = Vec::new();
    if let Some((key, path)) = ca_file {
        extra_roots.extend(certificates(key, &read(key, path)?)?);
    }
    if let Some(pem) = ca_pem {
        extra_roots.extend(certificates(keys::HTTP_CA_PEM.name(), pem.as_bytes())?);
    }
    // Deprecated for lacking post-quantum key exchange. The alternative is a large C build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = LazyVerifier {
        extra_roots,
        provider: provider.clone(),
        loaded: OnceLock::new(),
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|e| Error::new(ErrorKind::InvalidConfig, "cannot set up TLS").with_source(e))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_CA_FILE + 1).read_to_end(&mut pem))
        .map_err(|error| invalid(key, "names a file that cannot be read").with_source(error))?;
    if pem.len() as u64 > MAX_CA_FILE {
        return Err(invalid(key, "names a file of more than 4 MiB"));
    }
    Ok(pem)
}

fn certificates(key: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let mut usable = RootCertStore::empty();
    CertificateDer::pem_slice_iter(pem)
        .map(|parsed| parsed.ok().filter(|root| usable.add(root.clone()).is_ok()))
        .collect::<Option<Vec<_>>>()
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| invalid(key, "must give one or more PEM certificates"))
}

fn invalid(key: &str, problem: &str) -> Error {
    let why = format!("`{key}` {problem}");
    Error::new(ErrorKind::InvalidConfig, why)
}

/// The platform's verifier, loaded at the first handshake. Loading takes milliseconds, and fails
/// on a system with no roots; a program that speaks only plain HTTP should meet neither.
#[derive(Debug)]
struct LazyVerifier {
    extra_roots: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    loaded: OnceLock<Result<Verifier, rustls::Error>>,
}

impl LazyVerifier {
    fn get(&self) -> Result<&Verifier, rustls::Error> {
        let load =
            || Verifier::new_with_extra_roots(self.extra_roots.clone(), self.provider.clone());
        self.loaded.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.get()?
            .verify_server_cert(end_entity, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.get()?.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.get()?.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}

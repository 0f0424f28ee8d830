//! Signing a request with reqsign, round two of its faults.

use http::request::Parts;
use http::{HeaderName, HeaderValue};
use reqsign_azure_storage::{Credential, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, SignRequest};
use storage_cloud::reqsign::{signing_context, signing_error};
use storage_core::Result;

const MASK: &str = "hidden";

pub(super) async fn sign(head: &mut Parts, credential: &Credential) -> Result<()> {
    let is_secret = |(name, value): &(&HeaderName, &HeaderValue)| {
        value.is_sensitive() && name.as_str().starts_with("x-ms-")
    };
    let secrets = head.headers.iter().filter(is_secret);
    let secrets: Vec<_> = secrets.map(|(n, v)| (n.clone(), v.clone())).collect();
    for (name, _) in &secrets {
        head.headers.insert(name, HeaderValue::from_static(MASK));
    }
    let context = Context::new().with_crypto(FixStringToSign {
        secrets: secrets.clone(),
    });
    RequestSigner::new()
        .sign_request(&context, head, Some(&without_expiry(credential)), None)
        .await
        .map_err(signing_error)?;
    for (name, value) in secrets {
        head.headers.insert(name, value);
    }
    Ok(())
}

/// reqsign refuses a token 20 seconds before its end, but one that is still valid must serve
/// while its source is down. Azure is the judge.
pub(crate) fn without_expiry(credential: &Credential) -> Credential {
    match credential {
        Credential::SasToken { token, .. } => Credential::with_sas_token(token),
        Credential::BearerToken { token, .. } => Credential::with_bearer_token(token, None),
        Credential::SharedKey { .. } => credential.clone(),
    }
}

/// Amends the text that reqsign signs with a shared key, on its way into the HMAC.
///
/// reqsign logs that text, so it is given [`MASK`] for each secret header, and the values are put
/// back here. It also sorts headers by their bytes, where Azure puts `_` before digits.
#[derive(Debug)]
struct FixStringToSign {
    /// Marked sensitive, so `Debug` hides them.
    secrets: Vec<(HeaderName, HeaderValue)>,
}

impl FixStringToSign {
    fn amend(&self, text: &[u8]) -> Vec<u8> {
        let mut lines: Vec<_> = text.split(|&b| b == b'\n').map(<[u8]>::to_vec).collect();
        for (name, value) in &self.secrets {
            let masked = format!("{name}:{MASK}");
            if let Some(line) = lines.iter_mut().find(|line| *line == masked.as_bytes()) {
                *line = [name.as_ref(), b":".as_slice(), value.as_bytes()].concat();
            }
        }
        let is_metadata = |line: &Vec<u8>| line.starts_with(b"x-ms-meta-");
        if let Some(first) = lines.iter().position(is_metadata) {
            let count = lines[first..].iter().take_while(|l| is_metadata(l)).count();
            lines[first..first + count].sort_by_cached_key(|line| {
                let name = line.iter().take_while(|&&b| b != b':');
                name.map(|&b| if b == b'_' { 0 } else { b })
                    .collect::<Vec<_>>()
            });
        }
        lines.join(&b'\n')
    }
}

impl CryptoProvider for FixStringToSign {
    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        crypto()?.hmac_sha256(key, &self.amend(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        crypto()?.hmac_sha1(key, input)
    }

    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        crypto()?.sha1(input)
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        crypto()?.sha256(input)
    }
}

fn crypto() -> reqsign_core::Result<&'static dyn CryptoProvider> {
    signing_context().crypto_provider()
}

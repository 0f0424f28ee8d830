//! V4 signed URLs.

use std::sync::OnceLock;
use std::time::Duration;

use http::Method;
use reqsign_core::SignRequest;
use reqsign_google::RequestSigner;
use storage_cloud::reqsign::signing_error;
use storage_cloud::{Client, Presigning, Request};
use storage_core::{Context, Error, ErrorKind, Key, Location, PresignMethod, Presigned, Result};

use crate::auth::{self, Google, Iam, Purpose};
use crate::bucket::Bucket;
use crate::keys;

#[derive(Debug)]
pub(crate) struct Presigner {
    context: Context,
    /// Opened on first use, as most backends never presign.
    client: OnceLock<Result<Client<Google>>>,
}

impl Presigner {
    /// `None` where the settings rule it out. A URL's holder would need the customer's key, and
    /// a token cannot sign by itself. What a provider or the environment gives shows only later.
    pub(crate) fn new(context: &Context, bucket: &Bucket) -> Option<Self> {
        let is_set = |key: &Key| context.properties.contains(key);
        let has_only_a_token = is_set(&keys::GCS_TOKEN)
            && context.credential_provider.is_none()
            && !is_set(&keys::GCS_SIGNER_EMAIL);
        (bucket.encryption.read_key.is_none() && !has_only_a_token).then(|| Self {
            context: context.clone(),
            client: OnceLock::new(),
        })
    }

    pub(crate) async fn presign(
        &self,
        bucket: &Bucket,
        at: &Location,
        method: PresignMethod,
        valid_for: Duration,
    ) -> Result<Presigned> {
        let mut presigning = Presigning::new(&unsigned(bucket, at, method)?, method, valid_for)?;
        self.sign(presigning.head(), at, valid_for).await?;
        Ok(presigning.finish())
    }

    /// Leaves an anonymous request as it is.
    async fn sign(
        &self,
        head: &mut http::request::Parts,
        at: &Location,
        valid_for: Duration,
    ) -> Result<()> {
        let client = self
            .client
            .get_or_init(|| auth::client(&self.context, Purpose::SignedUrls));
        let client = client.as_ref().map_err(Error::clone)?;
        let Some(credential) = client.credential(at).await? else {
            return Ok(());
        };
        let properties = &self.context.properties;
        let mut signer = RequestSigner::new("storage");
        if let Some(email) = auth::service_account_email(properties, &keys::GCS_SIGNER_EMAIL)? {
            signer = signer.with_signer_email(email);
        } else if credential.service_account.is_none() && credential.signer_email.is_none() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "a token cannot sign a URL; give a service account's key, or name an account to \
                 sign as in `gcs.signer-email`",
            ));
        }
        let context = Iam::new(properties)?.route(&client.chain_context());
        let signed = signer.sign_request(&context, head, Some(&credential), Some(valid_for));
        signed.await.map_err(signing_error)
    }
}

fn unsigned(bucket: &Bucket, at: &Location, method: PresignMethod) -> Result<Request> {
    let mut request = Request::new(Method::GET, bucket.address.xml_url(at.key())?, at);
    if method == PresignMethod::Put {
        request = bucket.encryption.new_xml_object(request);
    }
    if let Some(project) = &bucket.user_project {
        request = request.query("userProject", project);
    }
    Ok(request)
}

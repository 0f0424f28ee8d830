//! Signing a request, and sending it.

use std::fmt;
use std::sync::Arc;

use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderValue, Method};
use storage_core::{Context, Error, ErrorKind, Location, Result, Secret};
use storage_http::{StoreCredentials, Transport};

use crate::credentials::{Access, Environment};
use crate::reply::Sent;
use crate::signer::Signer;
use crate::{Cloud, ErrorResponse, Reply, Request, Settings};

/// What the store answered, if it did.
type Answer = Result<Result<Reply, ErrorResponse>>;

/// One backend's way to its store. Clones share everything.
pub struct Client<C: Cloud>(Arc<Shared<C>>);

struct Shared<C: Cloud> {
    cloud: Arc<C>,
    transport: Transport,
    access: Access<C::Credential>,
}

impl<C: Cloud> Client<C> {
    /// Picks the connection pool and the [`AuthMethod`](storage_core::AuthMethod), without touching
    /// the network.
    pub fn open(context: &Context, cloud: C, settings: Settings) -> Result<Self> {
        let cloud = Arc::new(cloud);
        let transport = Transport::open(context, &settings.transport)?;
        let access = Access::select(context, &cloud, &settings, &transport)?;
        Ok(Self(Arc::new(Shared {
            cloud,
            transport,
            access,
        })))
    }

    /// The value that it was opened with.
    pub fn cloud(&self) -> &C {
        &self.0.cloud
    }

    /// Whether a user's or a catalog's signer signs the requests.
    pub fn has_signer(&self) -> bool {
        matches!(self.0.access, Access::Signer(_))
    }

    /// The credential for `at`, for signing something other than a request to be sent here.
    /// `None` if access is anonymous, and `Unsupported` if there is a signer.
    pub async fn credential(&self, at: &Location) -> Result<Option<Arc<C::Credential>>> {
        match &self.0.access {
            Access::Anonymous => Ok(None),
            Access::Signer(_) => Err(Error::new(
                ErrorKind::Unsupported,
                "this needs a credential, and a signer holds them all",
            )),
            Access::Credentials(credentials) => credentials.get(at).await.map(Some),
        }
    }

    /// The answer to [`Backend::identity`](storage_core::Backend::identity).
    pub async fn identity(&self, at: &Location) -> Option<Secret> {
        match self.credential(at).await.ok()? {
            Some(credential) => C::identity(&credential),
            None => Some("".into()),
        }
    }

    /// A `reqsign` context that can read files, run commands and use this client's connections.
    #[doc(hidden)]
    pub fn chain_context(&self) -> reqsign_core::Context {
        Environment::new(&self.0.transport).context()
    }

    /// Sends `request`, and gives the reply if its status is one of success.
    ///
    /// If the store refuses the credential, this renews it and sends the request once more.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        Ok(self.exchange(request).await??)
    }

    /// Like [`send`](Self::send), but keeps a store's refusal apart from a failure to get an
    /// answer.
    pub async fn exchange(&self, request: &Request) -> Result<Result<Reply, ErrorResponse>> {
        match &self.0.access {
            Access::Credentials(credentials) if !request.is_unsigned => {
                self.with_credentials(request, credentials).await
            }
            Access::Signer(signer) if !request.is_unsigned => {
                self.with_signer(request, signer).await
            }
            _ => self.attempt(request, &Proof::None).await,
        }
    }

    async fn with_credentials(
        &self,
        request: &Request,
        credentials: &StoreCredentials<C::Credential>,
    ) -> Answer {
        let attempt = |credential: Arc<C::Credential>| async move {
            self.attempt(request, &Proof::Credential(&*credential))
                .await
        };
        let call =
            credentials.call_spanning(
                &request.at,
                &request.also_at,
                attempt,
                |answer| match answer {
                    Ok(Err(refusal)) if refusal.is_about_credentials() => Some(&mut refusal.error),
                    _ => None,
                },
            );
        call.await
    }

    async fn with_signer(&self, request: &Request, signer: &Signer) -> Answer {
        let proof = |must_be_fresh| Proof::Signer {
            signer,
            must_be_fresh,
        };
        match self.attempt(request, &proof(false)).await? {
            Err(refusal) if refusal.is_about_credentials() => {
                self.attempt(request, &proof(true)).await
            }
            answer => Ok(answer),
        }
    }

    async fn attempt(&self, request: &Request, proof: &Proof<'_, C>) -> Answer {
        let mut answer = self.send_once(request, proof).await?;
        let mut next = request.fallback(&answer);
        while let Some(fallback) = next {
            drop(answer);
            answer = self.send_once(&fallback, proof).await?;
            next = fallback.fallback(&answer);
        }
        if let Err(refusal) = &answer
            && request.method == Method::HEAD
            && needs_a_body::<C>(refusal)
            && let probe = request.as_probing_get().accept_gzip(false)
            && let Ok(Err(explained)) = self.send_once(&probe, proof).await
            && explained.status == refusal.status
        {
            return Ok(Err(explained));
        }
        Ok(answer)
    }

    async fn send_once(&self, request: &Request, proof: &Proof<'_, C>) -> Answer {
        let mut head = request.head()?;
        let signed = self.sign(&mut head, request, proof).await;
        signed.map_err(Error::not_applied)?;
        if head.method == Method::DELETE {
            // GCS wants it. It stays unsigned, as proxies drop it.
            let length = head.headers.entry(CONTENT_LENGTH);
            length.or_insert(HeaderValue::from_static("0"));
        }
        if request.accepts_gzip {
            // Unsigned, as proxies rewrite it.
            let gzip = HeaderValue::from_static("gzip");
            head.headers.insert(ACCEPT_ENCODING, gzip);
        }
        let sent = Sent::new(C::ERRORS, &request.condition, &mut head);
        let transport = &self.0.transport;
        let reply = Reply::new(transport.send(head, request.body.clone()).await?, sent);
        if (200..300).contains(&reply.status()) || request.accepted.contains(&reply.status()) {
            Ok(Ok(reply))
        } else {
            Ok(Err(reply.into_error_response(transport).await))
        }
    }

    async fn sign(&self, head: &mut Parts, request: &Request, proof: &Proof<'_, C>) -> Result<()> {
        match *proof {
            Proof::None => Ok(()),
            Proof::Credential(credential) => self.cloud().sign(head, credential).await,
            Proof::Signer {
                signer,
                must_be_fresh,
            } => {
                let region = self.cloud().signing_region().unwrap_or_default();
                // Boxed, to keep the future of every other request small.
                Box::pin(signer.sign(head, &request.body, region, must_be_fresh)).await
            }
        }
    }
}

/// The reply to a HEAD has no body, so only a GET can tell an expired token from a denial,
/// throttling from an outage, or a missing object from a web server's missing page.
fn needs_a_body<C: Cloud>(refusal: &ErrorResponse) -> bool {
    let is_foreign = || {
        let media = refusal.header("content-type");
        refusal.header(C::ERRORS.request_id_header).is_none()
            && media.is_some_and(|media| !media.contains("xml"))
    };
    refusal.error.code().is_none()
        && (matches!(refusal.status, 400 | 401 | 403 | 409 | 503)
            || refusal.status == 404 && is_foreign())
}

/// What one attempt is signed with.
enum Proof<'a, C: Cloud> {
    None,
    Credential(&'a C::Credential),
    Signer {
        signer: &'a Signer,
        must_be_fresh: bool,
    },
}

impl<C: Cloud> Clone for Client<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Cloud> fmt::Debug for Client<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

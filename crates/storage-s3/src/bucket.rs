//! Sending requests to one bucket, in whichever region it turns out to be.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use http::Method;
use storage_cloud::{Client, ErrorResponse, Reply, Request};
use storage_core::{Context, Error, ErrorKind, Location, Result};

use crate::address::Address;
use crate::auth::{self, Aws};
use crate::environment::Environment;
use crate::extras::Extras;
use crate::list::Plus;
use crate::options::Options;
use crate::region::{self, REGION_HEADER, Region};
use crate::start_after::StartAfter;

/// What a request is about.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Object(&'a Location),
    /// The bucket, on behalf of a location, which chooses among vended credentials.
    Bucket(&'a Location),
}

#[derive(Debug)]
pub(crate) struct Bucket {
    pub(crate) address: Address,
    pub(crate) options: Options,
    pub(crate) region: Arc<Region>,
    pub(crate) client: Client<Aws>,
    pub(crate) extras: Extras,
    pub(crate) plus: OnceLock<Plus>,
    pub(crate) start_after: OnceLock<StartAfter>,
    keeps_leading_slashes: AtomicBool,
}

impl Bucket {
    pub(crate) fn open(context: &Context) -> Result<Self> {
        let properties = &context.properties;
        let environment = Arc::new(Environment::load(properties)?);
        let address = Address::new(context.root.authority(), properties, &environment)?;
        let configured = region::configured(properties, &environment)?;
        // Each table of a bucket may have a backend of its own. One of them asking is enough.
        let endpoint = address.endpoint().map(url::Url::as_str);
        let name = format!("{} {endpoint:?} {configured:?}", address.bucket());
        let region = context
            .shared
            .get_or_make(&name, || Ok(Region::new(configured.as_deref())))?;
        let aws = Aws::new(
            region.clone(),
            configured,
            address.is_express(),
            environment.clone(),
        );
        Ok(Self {
            options: Options::new(properties, &address, &environment)?,
            client: Client::open(context, aws, auth::settings(properties, &environment)?)?,
            extras: Extras::default(),
            plus: match address.is_aws() {
                true => " ".into(),
                false => OnceLock::new(),
            },
            start_after: match address.is_aws() {
                true => StartAfter::ByteOrder.into(),
                false => OnceLock::new(),
            },
            keeps_leading_slashes: address.endpoint().is_none().into(),
            address,
            region,
        })
    }

    /// Sends the request that `finish` completes.
    pub(crate) async fn send(
        &self,
        method: Method,
        target: Target<'_>,
        finish: impl Fn(Request) -> Request + Sync,
    ) -> Result<Reply> {
        if let Target::Object(at) = target {
            self.check_leading_slash(at).await?;
        }
        self.send_to_region(method, target, finish).await
    }

    /// MinIO drops a key's leading slash, and so reads, replaces or deletes a neighbour. The key
    /// `/` tells such a store apart: there it is no object's name, not even a missing one's.
    pub(crate) async fn check_leading_slash(&self, at: &Location) -> Result<()> {
        if !at.key().starts_with('/') || self.keeps_leading_slashes.load(Ordering::Relaxed) {
            return Ok(());
        }
        let slash = at.with_key("/");
        let probe = self.send_to_region(Method::HEAD, Target::Object(&slash), |request| request);
        // Boxed, to keep the future of every other request small.
        let is_an_object_name = match Box::pin(probe).await {
            Ok(reply) => reply.etag().is_some(),
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(error) if error.kind() == ErrorKind::InvalidLocation => false,
            Err(error) => return Err(error.not_applied()),
        };
        if !is_an_object_name {
            let why = "this store drops the `/` at the start of a key";
            return Err(Error::new(ErrorKind::InvalidLocation, why));
        }
        self.keeps_leading_slashes.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// If the store refuses a request for being in another region, which changes nothing, it is
    /// sent there once.
    async fn send_to_region(
        &self,
        method: Method,
        target: Target<'_>,
        finish: impl Fn(Request) -> Request + Sync,
    ) -> Result<Reply> {
        let attempt = async |region: &str| {
            let request = finish(self.request(method.clone(), target, region)?);
            self.client.exchange(&request).await
        };
        let tried = self.region.current();
        let refusal = match attempt(&tried).await? {
            Ok(reply) => return Ok(reply),
            Err(refusal) => refusal,
        };
        if !is_misdirected(&refusal, &tried) {
            return Err(refusal.into());
        }
        // A concurrent request may have learnt the region already.
        if self.region.current() == tried {
            let (Target::Object(at) | Target::Bucket(at)) = target;
            match region::named_in(&refusal) {
                Some(name) => self.region.learn(name),
                // The refusal is the better error, should asking fail too.
                None => self.ask_region(at).await.unwrap_or(()),
            }
        }
        let learnt = self.region.current();
        if learnt == tried {
            return Err(explain(refusal, &tried));
        }
        tracing::debug!(bucket = self.address.bucket(), region = %learnt, "found the region");
        let outcome = attempt(&learnt).await?;
        outcome.map_err(|refusal| explain(refusal, &learnt))
    }

    /// Learns the region from a `HEAD` of the bucket. S3 names it in a refusal too.
    pub(crate) async fn ask_region(&self, at: &Location) -> Result<()> {
        let request = self.request(Method::HEAD, Target::Bucket(at), &self.region.current())?;
        let outcome = self.client.exchange(&request).await?;
        let name = match &outcome {
            Ok(reply) => reply.header(REGION_HEADER),
            Err(refusal) => region::named_in(refusal),
        };
        if let Some(name) = name {
            self.region.learn(name);
        }
        Ok(())
    }

    fn request(&self, method: Method, target: Target<'_>, region: &str) -> Result<Request> {
        let (url, at) = match target {
            Target::Object(at) => (self.address.object_url(region, at.key())?, at),
            Target::Bucket(at) => (self.address.bucket_url(region)?, at),
        };
        let request = Request::new(method, url, at);
        Ok(match self.options.requester_pays {
            true => request.header("x-amz-request-payer", "requester"),
            false => request,
        })
    }
}

fn is_misdirected(refusal: &ErrorResponse, tried: &str) -> bool {
    let names_another = region::named_in(refusal).is_some_and(|name| name != tried);
    matches!(refusal.status, 301 | 307 | 400)
        && (names_another || refusal.error.kind() == ErrorKind::WrongRegion)
}

/// The error for a refusal that will not be followed.
fn explain(refusal: ErrorResponse, tried: &str) -> Error {
    let names_another = region::named_in(&refusal).is_some_and(|name| name != tried);
    let is_misdirected = is_misdirected(&refusal, tried);
    let error = refusal.error;
    match error.kind() {
        ErrorKind::WrongRegion
            if !names_another && error.code() == Some("AuthorizationHeaderMalformed") =>
        {
            error.with_kind(ErrorKind::CredentialsInvalid)
        }
        ErrorKind::WrongRegion | ErrorKind::Unknown if is_misdirected => error
            .with_kind(ErrorKind::WrongRegion)
            .context(format_args!("signed for `{tried}`")),
        _ => error,
    }
}

//! One bucket, and what every request to it has in common.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::Method;
use storage_cloud::{AttributeHeaders, Client, Reply, Request, checksum};
use storage_core::{Context, Error, ErrorKind, Location, Result};

use crate::address::Address;
use crate::auth::{self, Google, Purpose};
use crate::encryption::Encryption;
use crate::endpoint::Endpoint;
use crate::errors::{REQUEST_ID, invalid_config, refine};
use crate::keys;

pub(crate) const ATTRIBUTE_HEADERS: AttributeHeaders = AttributeHeaders::new("x-goog-meta-");

#[derive(Debug)]
pub(crate) struct Bucket {
    pub(crate) address: Address,
    pub(crate) encryption: Encryption,
    pub(crate) user_project: Option<String>,
    pub(crate) client: Client<Google>,
    is_googles: AtomicBool,
    was_found: AtomicBool,
}

impl Bucket {
    pub(crate) fn open(context: &Context) -> Result<Self> {
        let user_project = context.properties.text(&keys::GCS_USER_PROJECT)?;
        if user_project.is_some_and(|name| !name.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(invalid_config(
                "`gcs.user-project` must be a project's id or number",
            ));
        }
        let endpoint = Endpoint::find(&context.properties)?;
        Ok(Self {
            address: Address::new(&context.root, endpoint.url)?,
            encryption: Encryption::new(&context.properties)?,
            user_project: user_project.map(str::to_owned),
            client: auth::client(context, Purpose::Requests)?,
            is_googles: endpoint.is_googles.into(),
            was_found: false.into(),
        })
    }

    /// A request with the credential that covers `at`, and the project to bill.
    pub(crate) fn request(&self, method: Method, url: String, at: &Location) -> Request {
        let request = Request::new(method, url, at);
        match &self.user_project {
            Some(project) => request.query("userProject", project),
            None => request,
        }
    }

    /// A request about the object `at`, in the JSON API.
    pub(crate) fn object(&self, method: Method, at: &Location) -> Result<Request> {
        Ok(self.request(method, self.address.object_url(at.key())?, at))
    }

    /// A request about the object `at`, in the XML API.
    pub(crate) fn xml_object(&self, method: Method, at: &Location) -> Result<Request> {
        let request = Request::new(method, self.address.xml_url(at.key())?, at);
        Ok(match &self.user_project {
            Some(project) => request.header("x-goog-user-project", project),
            None => request,
        })
    }

    pub(crate) async fn send(&self, request: &Request) -> Result<Reply> {
        let answer = self.client.exchange(request).await.map_err(refine)?;
        let id = match &answer {
            Ok(reply) => reply.header(REQUEST_ID),
            Err(refusal) => refusal.header(REQUEST_ID),
        };
        self.is_googles.fetch_or(id.is_some(), Relaxed);
        answer.map_err(|refusal| refine(refusal.error))
    }

    /// Whether the host, or a reply so far, shows that the service is Google's own. Emulators heed
    /// a condition only on a write in one request.
    pub(crate) fn is_googles(&self) -> bool {
        self.is_googles.load(Relaxed)
    }

    /// Whether `error` says that the store has no such call in the XML API.
    pub(crate) fn lacks_xml_call(&self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::Unsupported => true,
            _ if self.is_googles() => false,
            ErrorKind::Unknown => matches!(error.status(), Some(400 | 404)),
            ErrorKind::NotFound => error.code() != Some("NoSuchKey"),
            _ => false,
        }
    }

    /// Like [`send`](Self::send), for a request that needs no object to be there. The JSON API has
    /// one 404 for a missing object and a missing bucket.
    pub(crate) async fn send_to_bucket(&self, request: &Request, at: &Location) -> Result<Reply> {
        let sent = self.send(request).await;
        if sent.as_ref().is_err_and(is_404) {
            self.find(at).await?;
        }
        sent
    }

    /// Fails if `error`, about the object `at`, is a 404 for the whole bucket. Asks only once.
    pub(crate) async fn rule_out_missing(&self, error: &Error, at: &Location) -> Result<()> {
        match is_404(error) && !self.was_found.load(Relaxed) {
            true => self.find(at).await,
            false => Ok(()),
        }
    }

    /// By a listing, as roles on objects do not allow reading the bucket's own resource.
    async fn find(&self, at: &Location) -> Result<()> {
        let request = self.request(Method::GET, self.address.list_url(), at);
        match self.send(&request.query("maxResults", "1")).await {
            Ok(reply) => drop(reply.json().await.map_err(Error::not_applied)?),
            Err(error) if is_404(&error) => return Err(error.with_kind(ErrorKind::BucketNotFound)),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error.not_applied()),
        }
        self.was_found.store(true, Relaxed);
        Ok(())
    }
}

/// Under a condition on the version, a 404 is a mismatch.
fn is_404(error: &Error) -> bool {
    error.status() == Some(404)
        && matches!(
            error.kind(),
            ErrorKind::NotFound | ErrorKind::VersionMismatch
        )
}

/// A CRC32C as the service writes one.
pub(crate) fn crc_text(crc: u32) -> String {
    checksum::base64(&crc.to_be_bytes())
}

/// Has the store verify that what it received has this CRC32C.
pub(crate) fn with_crc(request: Request, crc: u32) -> Request {
    request.header("x-goog-hash", format!("crc32c={}", crc_text(crc)))
}

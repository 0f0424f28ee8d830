//! `acme://HOST/KEY`: a read-only store behind HTTP, whose bearer token a catalog can renew.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use storage_core::{
    Backend, Capabilities, Capability, Context, Error, ErrorKind, Factory, Key, ListPage,
    ListRequest, Location, Metadata, Payload, Properties, ReadReply, ReadRequest, Result, Role,
    Secret, Version, WriteRequest, async_trait, declare_keys, keys::CATALOG, register_factory,
};
use storage_http::{
    CredentialFormat, Expiring, StoreCredentials, Transport, TransportSettings, keys::HTTP,
    kind_of_status,
};

const MAX_OBJECT: usize = 1 << 20;

declare_keys! {
    ACME:
    TOKEN = Key::text("acme.token").secret().credential();
    EXPIRES_AT = Key::number("acme.token-expires-at-ms").credential();
    REFRESH_ENDPOINT = Key::text("acme.refresh-endpoint").credential().role(Role::Renewal);
}

register_factory!(AcmeFactory);

struct AcmeFactory;

impl Factory for AcmeFactory {
    fn schemes(&self) -> Vec<String> {
        vec!["acme".to_owned()]
    }

    fn keys(&self) -> Vec<Key> {
        [ACME, HTTP, CATALOG].concat()
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let transport = Transport::open(context, &TransportSettings::default())?;
        let credentials = StoreCredentials::open(context, &transport, BearerToken)?;
        Ok(Arc::new(Acme {
            credentials: credentials.ok_or(ErrorKind::CredentialsMissing)?,
            transport,
        }))
    }
}

struct BearerToken;

impl CredentialFormat for BearerToken {
    type Credential = Secret;

    fn read(&self, properties: &Properties) -> Result<Option<Expiring<Arc<Secret>>>> {
        let since_epoch = properties.number(&EXPIRES_AT)?.map(Duration::from_millis);
        Ok(properties.secret(&TOKEN)?.map(|token| Expiring {
            value: Arc::new(token),
            expires_at: since_epoch.and_then(|time| UNIX_EPOCH.checked_add(time)),
        }))
    }
}

#[derive(Debug)]
struct Acme {
    transport: Transport,
    credentials: StoreCredentials<Secret>,
}

impl Acme {
    async fn get(&self, at: &Location, token: Arc<Secret>) -> Result<ReadReply> {
        let request = http::Request::get(format!("http://{}/{}", at.authority(), at.key()))
            .header("authorization", format!("Bearer {}", token.expose()))
            .body(());
        let (head, ()) = request.or(Err(ErrorKind::InvalidLocation))?.into_parts();
        let mut reply = self.transport.send(head, Payload::default()).await?;
        if !reply.status().is_success() {
            let status = reply.status().as_u16();
            return Err(Error::from(kind_of_status(status)).with_status(status));
        }
        let data = reply.body_mut().whole(MAX_OBJECT).await?;
        let metadata = Metadata::new(data.len() as u64);
        Ok(ReadReply::from_bytes(metadata, 0, data))
    }
}

#[async_trait]
impl Backend for Acme {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new([Capability::OwnTimeouts])
    }

    async fn read(&self, at: &Location, _: &ReadRequest) -> Result<ReadReply> {
        self.credentials.call(at, |token| self.get(at, token)).await
    }

    async fn stat(&self, at: &Location) -> Result<Metadata> {
        Ok(self.read(at, &ReadRequest::default()).await?.metadata)
    }

    async fn write(&self, _: &Location, _: Payload, _: &WriteRequest) -> Result<Option<Version>> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn list(&self, _: &Location, _: &ListRequest) -> Result<ListPage> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn delete(&self, _: &Location, _: Option<&Version>) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

//! A proxy that stands in front of a store and breaks requests on purpose.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures::future::BoxFuture;
use http::header::{CONNECTION, EXPECT, TRANSFER_ENCODING};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::serve::{Reply, Request, Server};

/// What the proxy does with one request.
pub enum Fault {
    /// Forwards it, and relays the reply.
    None,
    /// Closes the connection without forwarding.
    Refuse,
    /// Answers 503 `SlowDown` (Azure's `ServerBusy` if the request is for Azure) without forwarding.
    Throttle,
    /// Answers with this, without forwarding.
    Answer(Reply),
    /// Forwards it, and closes the connection in place of the reply.
    LoseReply,
    /// Forwards it, and answers 500 `InternalError`.
    FailAfter,
    /// Closes the connection now, and forwards the request after this long.
    ApplyLate(Duration),
    /// Waits, and then forwards it.
    Delay(Duration),
    /// Forwards it, and cuts the reply's body after this many bytes.
    Cut(usize),
    /// Flips a bit of its body, and forwards it.
    Damage,
    /// Forwards it, and relays what this makes of the reply.
    Rewrite(Box<dyn FnOnce(Reply) -> Reply + Send>),
    /// Runs this, such as a rival's write, and then forwards it.
    After(BoxFuture<'static, ()>),
}

impl Fault {
    /// A rule that breaks the share `rate` of requests, in ways drawn from `seed`.
    pub fn seeded(seed: u64, rate: f64) -> impl FnMut(&Request) -> Self + Send + 'static {
        let mut random = fastrand::Rng::with_seed(seed);
        move |_| {
            if random.f64() >= rate {
                return Self::None;
            }
            let wait = Duration::from_millis(random.u64(1..60));
            match random.u8(0..7) {
                0 => Self::Refuse,
                1 => Self::Throttle,
                2 => Self::LoseReply,
                3 => Self::FailAfter,
                4 => Self::ApplyLate(wait),
                5 => Self::Delay(wait),
                _ => Self::Cut(random.usize(0..16)),
            }
        }
    }

    /// Forwards it, and flips a bit of the reply's body.
    pub fn damage_reply() -> Self {
        Self::Rewrite(Box::new(|reply| {
            let body = damaged(&reply.body);
            reply.body(body)
        }))
    }

    /// A rule that applies this fault to the first request that `matches` accepts, and no other.
    pub fn once(
        self,
        matches: impl Fn(&Request) -> bool + Send + 'static,
    ) -> impl FnMut(&Request) -> Self + Send + 'static {
        let mut fault = Some(self);
        move |request| fault.take_if(|_| matches(request)).unwrap_or(Self::None)
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Refuse => "Refuse",
            Self::Throttle => "Throttle",
            Self::Answer(_) => "Answer",
            Self::LoseReply => "LoseReply",
            Self::FailAfter => "FailAfter",
            Self::ApplyLate(_) => "ApplyLate",
            Self::Delay(_) => "Delay",
            Self::Cut(_) => "Cut",
            Self::Damage => "Damage",
            Self::Rewrite(_) => "Rewrite",
            Self::After(_) => "After",
        })
    }
}

/// Forwards requests with their path and `Host` untouched, so that signatures hold.
///
/// It forwards one request at a time: emulators check a condition and write in two steps, and a
/// race between those would be their fault, not the client's.
pub struct FaultProxy {
    server: Server,
    state: Arc<State>,
}

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;

struct State {
    upstream: SocketAddr,
    turn: Semaphore,
    rule: Mutex<Rule>,
    requests: Mutex<Vec<Request>>,
    faults: Mutex<usize>,
    late: Mutex<Vec<JoinHandle<Reply>>>,
}

impl FaultProxy {
    /// A proxy with no faults yet, for the loopback server at `upstream`. The URL's path is not
    /// used: add it to [`url`](Self::url).
    pub fn start(upstream: &str) -> Self {
        let url = url::Url::parse(upstream).expect("the upstream's URL");
        let addresses = url.socket_addrs(|| None).expect("the upstream's address");
        let upstream = addresses
            .into_iter()
            .filter(|address| address.ip().is_loopback())
            .min_by_key(SocketAddr::is_ipv6)
            .expect("an upstream on loopback");
        let state = Arc::new(State {
            upstream,
            turn: Semaphore::new(1),
            rule: Mutex::new(Box::new(|_| Fault::None)),
            requests: Mutex::default(),
            faults: Mutex::default(),
            late: Mutex::default(),
        });
        let shared = state.clone();
        let server = Server::start(move |request| shared.clone().handle(request));
        Self { server, state }
    }

    /// Decides the fate of each request from now on.
    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        *self.state.rule.lock() = Box::new(rule);
    }

    /// Stops breaking requests, and waits until every late one has been applied.
    pub async fn heal(&self) {
        self.set_rule(|_| Fault::None);
        let late = std::mem::take(&mut *self.state.late.lock());
        futures::future::join_all(late).await;
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().clone()
    }

    /// The requests so far, which it then forgets.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.requests.lock())
    }

    /// How many requests were given a fault.
    pub fn faults(&self) -> usize {
        *self.state.faults.lock()
    }
}

impl fmt::Debug for FaultProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultProxy").field(&self.url()).finish()
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request) -> Reply {
        let fault = (self.rule.lock())(&request);
        self.requests.lock().push(request.clone());
        *self.faults.lock() += usize::from(!matches!(fault, Fault::None));
        let is_azure = request.headers.contains_key("x-ms-version");
        let error = |status, code| match is_azure {
            true => Reply::xml_error(status, code).header("x-ms-error-code", code),
            false => Reply::xml_error(status, code),
        };
        match fault {
            Fault::None => self.forward(request).await,
            Fault::Refuse => Reply::close(),
            Fault::Throttle => error(503, if is_azure { "ServerBusy" } else { "SlowDown" }),
            Fault::Answer(reply) => reply,
            Fault::LoseReply => {
                self.forward(request).await;
                Reply::close()
            }
            Fault::FailAfter => {
                self.forward(request).await;
                error(500, "InternalError")
            }
            Fault::ApplyLate(wait) => {
                let state = self.clone();
                self.late.lock().push(tokio::spawn(async move {
                    sleep(wait).await;
                    state.forward(request).await
                }));
                Reply::close()
            }
            Fault::Delay(wait) => {
                sleep(wait).await;
                self.forward(request).await
            }
            Fault::Cut(bytes) => self.forward(request).await.cut_after(bytes),
            Fault::Damage => {
                let body = damaged(&request.body);
                self.forward(Request { body, ..request }).await
            }
            Fault::Rewrite(rewrite) => rewrite(self.forward(request).await),
            Fault::After(first) => {
                first.await;
                self.forward(request).await
            }
        }
    }

    async fn forward(&self, request: Request) -> Reply {
        let _turn = self.turn.acquire().await;
        let reply = exchange(self.upstream, request).await;
        reply.unwrap_or_else(|error| Reply::new(502).body(error.to_string()))
    }
}

fn damaged(body: &[u8]) -> bytes::Bytes {
    let mut body = body.to_vec();
    if let Some(first) = body.first_mut() {
        *first ^= 1;
    }
    body.into()
}

async fn exchange(upstream: SocketAddr, request: Request) -> io::Result<Reply> {
    let socket = TcpStream::connect(upstream).await?;
    socket.set_nodelay(true)?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection);

    let mut outgoing = http::Request::new(Full::new(request.body));
    *outgoing.method_mut() = request.method;
    if let Some(target) = request.uri.path_and_query() {
        *outgoing.uri_mut() = target.clone().into();
    }
    *outgoing.headers_mut() = request.headers;
    for name in [CONNECTION, EXPECT, TRANSFER_ENCODING] {
        outgoing.headers_mut().remove(name);
    }

    let response = sender.send_request(outgoing).await;
    let (head, body) = response.map_err(io::Error::other)?.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let mut reply = Reply::new(head.status.as_u16()).body(body);
    reply.headers = head.headers;
    reply.headers.remove(CONNECTION);
    reply.headers.remove(TRANSFER_ENCODING);
    Ok(reply)
}

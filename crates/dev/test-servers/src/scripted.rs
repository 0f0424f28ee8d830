//! A server that answers as a test tells it to, and records what it was asked.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::serve::{Reply, Request, Server};

type Handler = Box<dyn FnMut(&Request) -> Reply + Send>;

/// Answers from its queue while that has replies, and then from its handler.
///
/// It takes absolute URLs too, so it can stand in for a plain HTTP proxy.
pub struct Scripted {
    server: Server,
    script: Arc<Mutex<Script>>,
}

struct Script {
    queue: VecDeque<Reply>,
    handler: Handler,
    requests: Vec<Request>,
}

impl Scripted {
    /// Gives these replies in order, and then 418 with the code `Unscripted`.
    pub fn replies(replies: impl IntoIterator<Item = Reply>) -> Self {
        let server = Self::with(|_| Reply::xml_error(418, "Unscripted"));
        server.script.lock().queue.extend(replies);
        server
    }

    /// Gives the same reply to every request.
    pub fn always(reply: Reply) -> Self {
        Self::with(move |_| reply.clone())
    }

    /// Answers with `handler`, one request at a time.
    pub fn with(handler: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let script = Arc::new(Mutex::new(Script {
            queue: VecDeque::new(),
            handler: Box::new(handler),
            requests: Vec::new(),
        }));
        let shared = script.clone();
        let server = Server::start(move |request| {
            let mut script = shared.lock();
            let queued = script.queue.pop_front();
            let reply = queued.unwrap_or_else(|| (script.handler)(&request));
            script.requests.push(request);
            std::future::ready(reply)
        });
        Self { server, script }
    }

    /// Adds a reply to the queue.
    pub fn push(&self, reply: Reply) {
        self.script.lock().queue.push_back(reply);
    }

    /// Replaces the handler.
    pub fn set_handler(&self, handler: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.script.lock().handler = Box::new(handler);
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.script.lock().requests.clone()
    }

    /// The requests so far, which it then forgets.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.script.lock().requests)
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.server.connections()
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scripted").field(&self.url()).finish()
    }
}

//! An in-memory S3 server behind a shaped link. Each measurement has one, in a process of its own.

mod bucket;
mod link;

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
pub use link::Shape;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::Instant;

use crate::scan::BUCKET_FOLDER;
use crate::work::Work;
use bucket::{Bucket, Call, Digest};
use link::Link;

/// Each client asks for this missing key before the clock starts. It is not counted.
pub const WARM_UP: &str = "warm-up";

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub work: Work,
    pub shape: Shape,
    pub seed: u64,
    /// Holds the objects of a scan, which must be real files.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub requests: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// The size and CRC-32 of each object, if the work changes any.
    pub objects: BTreeMap<String, (u64, u32)>,
}

struct Server {
    bucket: Bucket,
    link: Link,
    requests: AtomicU64,
    bytes_sent: AtomicU64,
    bytes_received: AtomicU64,
}

/// Prints its address, serves until standard input closes, and prints an [`Account`].
pub fn serve(setup: Setup) -> Result<()> {
    let link = Link::new(setup.shape, setup.seed);
    let has_outputs = setup.work.outputs().is_some();
    let mut bucket = match setup.work {
        Work::Scan(_) => Bucket::of_files(files_under(&setup.folder.join(BUCKET_FOLDER))?),
        work => Bucket::new(work.inputs()),
    };
    if matches!(setup.work, Work::Sync(_)) {
        bucket.list_md5s();
    }
    run(bucket, link, has_outputs)
}

fn files_under(root: &Path) -> Result<HashMap<String, Bytes>> {
    let (mut files, mut left) = (HashMap::new(), vec![root.to_owned()]);
    while let Some(folder) = left.pop() {
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.is_dir() {
                left.push(path);
            } else {
                let key = path.strip_prefix(root)?.to_string_lossy().into_owned();
                files.insert(key, std::fs::read(path)?.into());
            }
        }
    }
    Ok(files)
}

fn run(bucket: Bucket, link: Link, has_outputs: bool) -> Result<()> {
    let server = Arc::new(Server {
        bucket,
        link,
        requests: AtomicU64::new(0),
        bytes_sent: AtomicU64::new(0),
        bytes_received: AtomicU64::new(0),
    });
    let half_the_cores = std::thread::available_parallelism()?.get().div_ceil(2);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(half_the_cores)
        .enable_all()
        .build()?;
    let _entered = runtime.enter();
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(1024)?;
    println!("http://{}", listener.local_addr()?);
    runtime.spawn(accept(listener, server.clone()));

    std::io::stdin().read_to_end(&mut Vec::new())?;
    let objects = has_outputs.then(|| server.bucket.digests());
    let account = Account {
        requests: server.requests.load(Relaxed),
        bytes_sent: server.bytes_sent.load(Relaxed),
        bytes_received: server.bytes_received.load(Relaxed),
        objects: objects.unwrap_or_default(),
    };
    println!("{}", serde_json::to_string(&account)?);
    Ok(())
}

async fn accept(listener: TcpListener, server: Arc<Server>) -> Result<()> {
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let server = server.clone();
        tokio::spawn(async move {
            server.link.connect().await;
            let service = service_fn(|request| respond(server.clone(), request));
            // A client may hang up on a request that it no longer needs.
            let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
            connection.await.ok();
        });
    }
}

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>>>>;

async fn respond(server: Arc<Server>, request: Request<Incoming>) -> Result<Response<Body>> {
    let (head, mut body) = request.into_parts();
    let mut call = Call::new(head);
    if call.key != WARM_UP {
        server.requests.fetch_add(1, Relaxed);
    }
    let is_transfer = matches!(call.head.method, Method::GET | Method::PUT) && !call.is_listing();
    let straggling = is_transfer.then(|| server.link.next_transfer()).flatten();
    let mut due = Instant::now();
    let (mut digest, mut document) = (Digest::default(), Vec::new());
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        match call.head.method {
            Method::PUT => digest.update(&data),
            _ => document.extend_from_slice(&data),
        }
        server.bytes_received.fetch_add(data.len() as u64, Relaxed);
        server.link.carry(&mut due, data.len(), straggling).await;
    }
    call.document = String::from_utf8(document)?;
    server.link.answer(call.is_listing(), straggling).await;

    let (head, pieces) = server.bucket.answer(&call, digest)?.into_parts();
    let paced = stream::unfold(
        (server, pieces, Instant::now()),
        move |(server, mut pieces, mut due)| async move {
            let piece = pieces.next()?;
            server.link.carry(&mut due, piece.len(), straggling).await;
            server.bytes_sent.fetch_add(piece.len() as u64, Relaxed);
            Some((Ok(Frame::data(piece)), (server, pieces, due)))
        },
    );
    Ok(Response::from_parts(head, StreamBody::new(paced.boxed())))
}

//! The files, variables, commands and network that `reqsign`'s providers see.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use parking_lot::Mutex;
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend, OsEnv};
use storage_core::{Error, ErrorClass, ErrorKind, Result};
use storage_http::{Transport, is_local, kind_of_status, refuse_login, retry_after};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::crypto::Ring;
use crate::reqsign::signing_error;

/// The most that is read of a credential file, a command's output or a token service's reply.
const MAX_INPUT: usize = 4 << 20;
/// Longer than any probe, which keeps its own time.
const PROBE_STALL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Environment {
    transport: Transport,
    env: Arc<HashMap<String, String>>,
    is_probing: bool,
    /// How the latest file, command or request failed, if it did. `reqsign`'s errors keep no
    /// typed evidence of that.
    last_failure: Arc<Mutex<Option<Error>>>,
}

impl Environment {
    pub(crate) fn new(transport: &Transport) -> Self {
        Self {
            transport: transport.clone(),
            env: Arc::default(),
            is_probing: false,
            last_failure: Arc::default(),
        }
    }

    pub(super) fn with_env(mut self, env: &HashMap<String, String>) -> Self {
        self.env = Arc::new(env.clone());
        self
    }

    /// For one attempt at a metadata service.
    pub(super) fn probing(&self) -> Self {
        Self {
            is_probing: true,
            last_failure: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn context(&self) -> Context {
        Context::new()
            .with_crypto(Ring)
            .with_env(self.clone())
            .with_file_read(self.clone())
            .with_http_send(self.clone())
            .with_command_execute(self.clone())
    }

    /// Runs a provider, and classifies its failure by what it met here.
    pub(super) async fn run<T, F>(
        self,
        patience: Duration,
        provider: impl FnOnce(Context) -> F,
    ) -> Result<T>
    where
        F: Future<Output = reqsign_core::Result<T>>,
    {
        let Ok(outcome) = tokio::time::timeout(patience, provider(self.context())).await else {
            let why = format!("no answer in {patience:.0?}");
            return Err(Error::new(ErrorKind::Timeout, why));
        };
        outcome.map_err(|error| {
            let names_a_setting =
                Error::find_in(&error).is_some_and(|ours| ours.kind() == ErrorKind::InvalidConfig);
            let theirs = signing_error(error);
            match self.last_failure.lock().take() {
                // An optional file that was absent on the way is not the cause.
                _ if names_a_setting => theirs,
                // STS throttles with a 400, which only its body tells from a refusal.
                Some(seen)
                    if seen.status() == Some(400) && theirs.class() == ErrorClass::Transient =>
                {
                    seen.with_kind(theirs.kind())
                }
                Some(seen) => seen,
                None => theirs,
            }
        })
    }

    fn note(&self, failure: Option<Error>) {
        *self.last_failure.lock() = failure;
    }

    fn fail(&self, error: Error) -> reqsign_core::Error {
        self.note(Some(error.clone()));
        reqsign_core::Error::unexpected(error.message()).with_source(error)
    }

    async fn fetch(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let (mut head, body) = request.into_parts();
        refuse_login(&head.uri)?;
        if matches!(head.method, http::Method::PUT | http::Method::POST) {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let transport = if self.is_probing {
            self.transport.local()?.with_stall(PROBE_STALL)
        } else if head.uri.host().is_some_and(is_local) {
            self.transport.local()?
        } else {
            self.transport.clone()
        };
        let (head, mut body) = transport.send(head, body.into()).await?.into_parts();
        let body = body.whole(MAX_INPUT).await?;
        Ok(http::Response::from_parts(head, body))
    }

    async fn output_of(&self, program: &str, args: &[&str]) -> io::Result<CommandOutput> {
        let spawn = |program: &str| {
            tokio::process::Command::new(program)
                .args(args)
                .envs(self.env.iter())
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
        };
        // Rust looks only for an `.exe` on Windows, where `az` and its like are scripts.
        let mut child = spawn(program).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => spawn(&format!("{program}.cmd")),
            _ => Err(error),
        })?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (stdout, stderr) = tokio::try_join!(read_bounded(stdout), read_bounded(stderr))?;
        Ok(CommandOutput {
            status: child.wait().await?.code().unwrap_or(-1),
            stdout,
            stderr,
        })
    }
}

async fn read_bounded(input: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut input = input.take(MAX_INPUT as u64 + 1);
    input.read_to_end(&mut bytes).await?;
    if bytes.len() > MAX_INPUT {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

fn refusal(reply: &http::Response<Bytes>) -> Option<Error> {
    let status = reply.status().as_u16();
    let kind = match kind_of_status(status) {
        _ if reply.status().is_success() => return None,
        kind if kind.class() == ErrorClass::Transient => kind,
        ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
        _ => ErrorKind::CredentialsInvalid,
    };
    let error = Error::new(kind, "the service gave no credential").with_status(status);
    Some(match retry_after(reply.headers()) {
        Some(wait) => error.with_retry_after(wait),
        None => error,
    })
}

impl HttpSend for Environment {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let reply = self.fetch(request).await.map_err(|e| self.fail(e))?;
        self.note(refusal(&reply));
        Ok(reply)
    }
}

impl FileRead for Environment {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let read = async { read_bounded(tokio::fs::File::open(path).await?).await };
        let error = match read.await {
            Ok(bytes) => {
                self.note(None);
                return Ok(bytes);
            }
            Err(error) => error,
        };
        // People put a key itself where its path belongs.
        let is_a_path = path.len() < 256 && !path.contains(['{', '\n']);
        let shown = if is_a_path { path } else { "the file" };
        let why = format!("cannot read {shown} ({})", error.kind());
        self.note(Some(Error::new(ErrorKind::InvalidConfig, &why)));
        // Providers look for the `io::Error`, to tell an absent file from an unreadable one.
        Err(reqsign_core::Error::unexpected(why).with_source(error))
    }
}

impl CommandExecute for Environment {
    async fn command_execute(
        &self,
        program: &str,
        args: &[&str],
    ) -> reqsign_core::Result<CommandOutput> {
        // Neither the command line nor its output is quoted: either can hold a secret.
        match self.output_of(program, args).await {
            Ok(output) => {
                self.note((!output.success()).then(|| {
                    let why = format!("the command exited with status {}", output.status);
                    Error::new(ErrorKind::CredentialsMissing, why)
                }));
                Ok(output)
            }
            Err(error) => {
                let why = format!("cannot run the command ({})", error.kind());
                let failure = self.fail(Error::new(ErrorKind::InvalidConfig, &why));
                Err(match error.kind() {
                    io::ErrorKind::NotFound => reqsign_core::Error::command_unavailable(why),
                    _ => failure,
                })
            }
        }
    }
}

impl Env for Environment {
    fn var(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned().or_else(|| OsEnv.var(name))
    }

    fn vars(&self) -> HashMap<String, String> {
        // `std::env::vars` panics if any variable is not Unicode.
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .chain(HashMap::clone(&self.env))
            .collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        OsEnv.home_dir()
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

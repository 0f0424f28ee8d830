//! The protocol's routes, and the configuration that lists them.

mod entries;
mod namespaces;
mod tables;
mod views;

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Extension, Json, Router};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use storage_iceberg::{BucketCatalog, EntryKind, MetadataFile};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::Access;
use crate::call::Call;
use crate::error::{ErrorReply, Result};
use crate::idempotency::{self, KEY_LIFETIME, Replay};

pub(crate) fn all(catalog: &BucketCatalog, changes: &TaskTracker) -> Router {
    let mut all = Routes {
        catalog,
        changes,
        kind: EntryKind::Table,
        router: Router::new(),
        endpoints: Vec::new(),
    };
    let (empty, metadata): (Replay, Replay) = (|_, _| Ok(no_content()), replay_metadata);
    let (space, table) = (
        "namespaces/{namespace}",
        "namespaces/{namespace}/tables/{table}",
    );
    let inside = |name: &str| format!("{space}/{name}");

    all.read(Method::GET, "namespaces", namespaces::list);
    all.read(Method::GET, space, namespaces::load);
    all.read(Method::HEAD, space, namespaces::exists);
    all.change(
        Method::POST,
        "namespaces",
        namespaces::create,
        namespaces::created,
    );
    all.change(
        Method::POST,
        &inside("properties"),
        namespaces::update,
        namespaces::updated,
    );
    all.change(Method::DELETE, space, namespaces::drop, empty);

    all.change(Method::POST, &inside("tables"), tables::create, metadata);
    all.change(Method::POST, table, tables::commit, metadata);
    all.change(Method::DELETE, table, tables::drop, empty);
    all.change(
        Method::POST,
        "transactions/commit",
        tables::commit_several,
        empty,
    );
    all.read(Method::POST, &format!("{table}/metrics"), entries::exists);

    for (kind, noun, register) in [
        (EntryKind::Table, "table", "register"),
        (EntryKind::View, "view", "register-view"),
    ] {
        all.kind = kind;
        let one = inside(&format!("{noun}s/{{{noun}}}"));
        all.read(Method::GET, &inside(&format!("{noun}s")), entries::list);
        all.read(Method::GET, &one, entries::load);
        all.read(Method::HEAD, &one, entries::exists);
        all.change(Method::POST, &inside(register), entries::register, metadata);
        all.change(
            Method::POST,
            &format!("{noun}s/rename"),
            entries::rename,
            empty,
        );
    }

    all.change(Method::POST, &inside("views"), views::create, metadata);
    all.change(
        Method::POST,
        &inside("views/{view}"),
        views::commit,
        metadata,
    );
    all.change(
        Method::DELETE,
        &inside("views/{view}"),
        entries::drop,
        empty,
    );

    // Reports are taken and dropped, so no client is asked for them.
    all.endpoints
        .retain(|endpoint| !endpoint.ends_with("/metrics"));
    let config = Json(json!({
        "defaults": {},
        "overrides": {},
        "endpoints": all.endpoints,
        "idempotency-key-lifetime": KEY_LIFETIME,
    }));
    all.router.route("/v1/config", get(async || config))
}

struct Routes<'a> {
    catalog: &'a BucketCatalog,
    changes: &'a TaskTracker,
    /// What the routes that are added next are about.
    kind: EntryKind,
    router: Router,
    endpoints: Vec<String>,
}

impl Routes<'_> {
    fn read<F>(&mut self, method: Method, path: &str, answer: fn(Call) -> F)
    where
        F: Future<Output = Result> + Send + 'static,
    {
        self.add(method, path, Access::ReadOnly, answer);
    }

    fn change<F>(&mut self, method: Method, path: &str, apply: fn(Call) -> F, replay: Replay)
    where
        F: Future<Output = Result> + Send + 'static,
    {
        let changes = self.changes.clone();
        self.add(method, path, Access::ReadWrite, move |call| {
            let task = changes.spawn(idempotency::once(call, apply, replay).in_current_span());
            async {
                let why = "the change was cut short, and may have been applied; delete no file";
                task.await
                    .map_err(|cause| ErrorReply::unknown(why, cause))?
            }
        });
    }

    fn add<F>(
        &mut self,
        method: Method,
        path: &str,
        needed: Access,
        answer: impl Fn(Call) -> F + Clone + Send + Sync + 'static,
    ) where
        F: Future<Output = Result> + Send + 'static,
    {
        let (catalog, kind) = (self.catalog.clone(), self.kind);
        let handler = move |Extension(given): Extension<Access>, request: Request| async move {
            let call = Call::read(catalog, kind, request).await?;
            if needed == Access::ReadWrite && given != needed {
                return Err(ErrorReply::forbidden("this token is read-only"));
            }
            answer(call).await.map_err(|error| error.about(kind))
        };
        self.endpoints
            .push(format!("{method} /v1/{{prefix}}/{path}"));
        let filter = MethodFilter::try_from(method).expect("a standard method");
        let router = std::mem::take(&mut self.router);
        self.router = router.route(&format!("/v1/{path}"), on(filter, handler));
    }
}

fn no_content() -> Response {
    StatusCode::NO_CONTENT.into_response()
}

fn reply(body: impl Serialize) -> Result {
    Ok(Json(body).into_response())
}

/// A table or a view. It holds no setting of the store, so clients use their own credentials.
fn loaded(location: Option<&str>, metadata: impl Serialize) -> Result {
    #[derive(Serialize)]
    struct Loaded<'a, M> {
        #[serde(rename = "metadata-location", skip_serializing_if = "Option::is_none")]
        location: Option<&'a str>,
        metadata: M,
        config: serde_json::Value,
    }
    let config = json!({});
    reply(Loaded {
        location,
        metadata,
        config,
    })
}

/// The file goes out as it is stored, so that nothing which iceberg-rust does not know is lost.
fn loaded_file(file: &MetadataFile) -> Result {
    match serde_json::from_slice::<&RawValue>(&file.json) {
        Ok(metadata) => loaded(Some(&file.location), metadata),
        Err(cause) => Err(ErrorReply::unknown("the metadata file is damaged", cause)),
    }
}

fn replay_metadata(_: &Call, written: Option<MetadataFile>) -> Result {
    let why = "the change was applied before, and its metadata cannot be read now";
    loaded_file(&written.ok_or_else(|| ErrorReply::unknown(why, "it may have expired"))?)
}

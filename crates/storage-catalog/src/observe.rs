//! A span and metrics for each request.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing::Instrument;

const SECONDS: &[f64] = &[0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

/// `None` if the program has a recorder of its own.
static PROMETHEUS: LazyLock<Option<PrometheusHandle>> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets(SECONDS).ok()?;
    let handle = builder.install_recorder().ok()?;
    let upkeep = handle.clone();
    // Samples pile up otherwise, when nobody asks for them.
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(5));
            upkeep.run_upkeep();
        }
    });
    Some(handle)
});

pub(crate) fn metrics_route() -> Router {
    let Some(handle) = PROMETHEUS.as_ref() else {
        return Router::new();
    };
    let render = async || {
        (
            [(CONTENT_TYPE, "text/plain; version=0.0.4")],
            handle.render(),
        )
    };
    Router::new().route("/metrics", get(render))
}

/// Only known methods and the patterns of routes become labels, so a caller cannot add series.
pub(crate) async fn request(request: Request, next: Next) -> Response {
    let known = [Method::GET, Method::HEAD, Method::POST, Method::DELETE];
    let method = Some(request.method()).filter(|method| known.contains(method));
    let method = method.map_or("other", Method::as_str).to_owned();
    let route = request.extensions().get::<MatchedPath>();
    let route = route.map_or("other", MatchedPath::as_str).to_owned();
    let span = tracing::info_span!("catalog", method, path = request.uri().path());
    let began = Instant::now();
    let response = next.run(request).instrument(span.clone()).await;
    let (status, took) = (response.status().as_u16(), began.elapsed());
    tracing::info!(parent: &span, status, ?took, "answered");
    let labels = [
        ("method", method),
        ("route", route),
        ("status", status.to_string()),
    ];
    metrics::counter!("storage_catalog_requests_total", &labels).increment(1);
    metrics::histogram!("storage_catalog_request_duration_seconds", &labels[..2]).record(took);
    response
}

//! The routes for monitoring, which every node has and which need no login.

use hyper::StatusCode;
use nerite_engine::Monitored;

use crate::reply::{self, Reply};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn answer(node: &dyn Monitored, name: &str) -> Option<Reply> {
    Some(match name {
        "health" => reply::text(StatusCode::OK, "ok\n".to_owned()),
        "ready" => match node.check_ready() {
            Ok(()) => reply::text(StatusCode::OK, "ready\n".to_owned()),
            Err(reason) => reply::text(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        },
        "metrics" => reply::with_type(StatusCode::OK, OPEN_METRICS, node.metrics()),
        _ => return None,
    })
}

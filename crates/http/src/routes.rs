//! Which route a request is for.

use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::call::{Asked, Call, Link};
use crate::reply::{self, Reply, wrapped};
use crate::{connectors, console, gate, load, probes, query};

pub(crate) async fn answer(link: &Link, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let (asked, site) = (Asked { link, head: &head }, &link.site);
    if let Err(refusal) = gate::check(&asked) {
        return reply::text(StatusCode::FORBIDDEN, format!("{refusal}\n"));
    }
    let parts = head.uri.path().split('/').filter(|part| !part.is_empty());
    let parts = Vec::from_iter(parts.map(|part| percent_decode_str(part).decode_utf8_lossy()));
    let parts = Vec::from_iter(parts.iter().map(AsRef::<str>::as_ref));
    let route = (head.method.as_str(), parts.as_slice());
    if let ("GET" | "HEAD", [name]) = route
        && let Some(reply) = probes::answer(site.node.as_ref(), name)
    {
        return reply;
    }
    let Some(sessions) = &site.database else {
        let text = "this node has only /health, /ready and /metrics; use the coordinator\n";
        return reply::text(StatusCode::SERVICE_UNAVAILABLE, text.to_owned());
    };
    let call = Call { asked, engine: sessions.engine() };
    match route {
        // Connectors ask for this address too, to see that the server is there.
        ("GET" | "HEAD", []) if console::is_wanted(&call) => console::page(),
        ("GET" | "HEAD", ["console"]) => console::page(),
        ("GET" | "HEAD", ["console", name]) if let Some(asset) = console::asset(name) => asset,
        ("POST", ["console", action]) => console::act(&call, sessions, action, body).await,
        ("PUT" | "POST", ["api", database, table, "_stream_load"]) => {
            load::stream_load(&call, database, table, body).await
        }
        (
            "PUT" | "POST",
            ["api", database, "_stream_load_2pc"] | ["api", database, _, "_stream_load_2pc"],
        ) => load::second_phase(&call, database).await,
        ("PUT" | "POST", ["api", "_http_stream"]) => load::http_stream(&call, body).await,
        ("GET", ["api", database, "get_load_state"]) => wrapped(load::state(&call, database)),
        ("GET", ["api", "_load_error_log"]) => load::error_log(&call),
        ("GET", ["api", "backends"]) => wrapped(connectors::backends(&call)),
        (
            "GET",
            ["api", database, table, "_schema"] | ["api", "internal", database, table, "_schema"],
        ) => wrapped(connectors::schema(&call, database, table)),
        ("POST", ["api", database, table, "_query_plan"]) => {
            wrapped(connectors::query_plan(&call, database, table, body).await)
        }
        ("POST", ["api", "query", catalog, database]) => {
            wrapped(query::run(&call, catalog, database, body).await)
        }
        ("GET" | "POST", ["api", "enable_light_schema_change", database, table]) => {
            wrapped(connectors::may_change_columns(&call, database, table))
        }
        ("GET" | "HEAD", [] | ["api", "health"]) => {
            let counts = json!({"online_backend_num": 1, "total_backend_num": 1});
            wrapped(site.node.check_ready().map(|()| counts))
        }
        (_, ["api", .., "_stream_load" | "_stream_load_2pc" | "_http_stream"]) => {
            let usage =
                "a load is PUT /api/DATABASE/TABLE/_stream_load, as curl -T FILE sends it\n";
            reply::text(StatusCode::METHOD_NOT_ALLOWED, usage.to_owned())
        }
        (method, _) => reply::text(
            StatusCode::NOT_FOUND,
            format!("the route {method} {} is not supported\n", head.uri.path()),
        ),
    }
}

//! The forms of a reply. None that holds a user's text can be taken for a page.

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use nerite_types::{Error, ErrorKind, Result};
use serde_json::{Value, json};

pub(crate) type Reply = hyper::Response<Full<Bytes>>;

pub(crate) const JSON: &str = "application/json; charset=utf-8";

pub(crate) fn text(status: StatusCode, text: String) -> Reply {
    with_type(status, "text/plain; charset=utf-8", text)
}

/// Its keys keep their order, one on each line, since people read it and scripts search it.
pub(crate) fn object(status: StatusCode, entries: &[(&str, Value)]) -> Reply {
    let lines =
        Vec::from_iter(entries.iter().map(|(key, value)| format!("    {}: {value}", json!(key))));
    with_type(status, JSON, format!("{{\n{}\n}}\n", lines.join(",\n")))
}

/// As Doris wraps the answers of every route but those that load.
pub(crate) fn wrapped(outcome: Result<Value>) -> Reply {
    let (status, message, code, data) = match outcome {
        Ok(data) => (StatusCode::OK, "success", 0, data),
        Err(error) if error.kind() == ErrorKind::AccessDenied => {
            (status_of(&error), "Unauthorized", 401, error.message().into())
        }
        Err(error) => (status_of(&error), "Error", 1, error.message().into()),
    };
    object(
        status,
        &[("msg", message.into()), ("code", code.into()), ("data", data), ("count", 0.into())],
    )
}

/// Clients read any other failure from the body, and take any other status for a broken server.
pub(crate) fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::AccessDenied => StatusCode::UNAUTHORIZED,
        ErrorKind::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    }
}

pub(crate) fn with_type(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}

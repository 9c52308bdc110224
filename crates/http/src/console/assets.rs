//! The console's files, which are inside the binary.

use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use crate::call::Asked;
use crate::reply::{Reply, with_type};

/// The page can reach no other server, be framed by none, and turn no text into markup or script.
/// CodeMirror writes its own style element.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(crate) fn is_wanted(asked: &Asked) -> bool {
    asked.header("accept").ok().flatten().is_some_and(|types| types.contains("text/html"))
}

pub(crate) fn page() -> Reply {
    file("text/html; charset=utf-8", include_str!("../../console/index.html"))
}

pub(crate) fn asset(name: &str) -> Option<Reply> {
    Some(match name {
        "main.js" => file(SCRIPT, include_str!("../../console/built/main.js")),
        "editor.js" => file(SCRIPT, include_str!("../../console/built/editor.js")),
        "style.css" => file("text/css; charset=utf-8", include_str!("../../console/style.css")),
        "icon.svg" => file("image/svg+xml", include_str!("../../console/icon.svg")),
        _ => return None,
    })
}

fn file(content_type: &'static str, content: &'static str) -> Reply {
    let mut reply = with_type(StatusCode::OK, content_type, content);
    reply.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    reply
}

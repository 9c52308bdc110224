//! One request: who sends it, to which address, and what it carries.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use nerite_engine::{Body, Credentials, Engine, Session};
use nerite_types::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::gate::{check_host, denied};
use crate::site::Site;

const JSON_BYTES_MAX: usize = 64 << 20;
const JSON_TIME_MAX: Duration = Duration::from_secs(60);

/// What the requests of one connection share.
pub(crate) struct Link {
    pub site: Arc<Site>,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub is_tls: bool,
}

/// A request to any node.
pub(crate) struct Asked<'a> {
    pub link: &'a Link,
    pub head: &'a Parts,
}

/// A request to a node that has the database.
pub(crate) struct Call<'a> {
    pub asked: Asked<'a>,
    pub engine: &'a Arc<Engine>,
}

impl<'a> Deref for Call<'a> {
    type Target = Asked<'a>;

    fn deref(&self) -> &Asked<'a> {
        &self.asked
    }
}

impl Call<'_> {
    pub fn log_in(&self) -> Result<Session> {
        let credentials = self.authorization("basic")?.and_then(Credentials::decode);
        let credentials =
            credentials.ok_or_else(|| denied("send a user and a password, as in curl -u root:"))?;
        if credentials.password.is_empty() {
            check_host(self, "this login")?;
        }
        credentials.connect(self.engine, self.link.peer.ip())
    }
}

impl Asked<'_> {
    /// What follows `scheme` in that header.
    pub fn authorization(&self, scheme: &str) -> Result<Option<&str>> {
        let parts = self.header("authorization")?.and_then(|text| text.split_once(' '));
        Ok(parts.filter(|(given, _)| given.eq_ignore_ascii_case(scheme)).map(|(_, rest)| rest))
    }

    pub fn header(&self, name: &str) -> Result<Option<&str>> {
        let mut values = self.head.headers.get_all(name).iter();
        let Some(value) = values.next() else { return Ok(None) };
        if values.any(|other| other != value) {
            return Err(Error::invalid(format!("the header {name} has two values; keep one")));
        }
        let text = std::str::from_utf8(value.as_bytes());
        text.map(Some).map_err(|_| Error::invalid(format!("the header {name} is not UTF-8")))
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// The host and the port by which the client reached us.
    pub fn address(&self) -> (String, u16) {
        let named =
            self.header("host").ok().flatten().and_then(|text| text.parse::<Authority>().ok());
        match (named, self.link.local) {
            (Some(named), _) => (
                named.host().to_owned(),
                named.port_u16().unwrap_or(if self.link.is_tls { 443 } else { 80 }),
            ),
            (None, SocketAddr::V4(local)) => (local.ip().to_string(), local.port()),
            (None, SocketAddr::V6(local)) => (format!("[{}]", local.ip()), local.port()),
        }
    }

    /// `rest` starts with `/`.
    pub fn url(&self, rest: &str) -> String {
        let (host, port) = self.address();
        format!("{}://{host}:{port}{rest}", if self.link.is_tls { "https" } else { "http" })
    }
}

/// The client is told to go on when this is first read.
pub(crate) fn stream(body: Incoming) -> Body {
    let cut_off =
        |cause| Error::new(ErrorKind::Cancelled, format!("the request was cut off: {cause}"));
    body.into_data_stream().map_err(cut_off).boxed()
}

/// The text under `key`, in a body that is a JSON object.
pub(crate) async fn json_text(body: Incoming, key: &str) -> Result<String> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("the body must be {{\"{key}\": \"...\"}}: {cause}"))
    };
    let whole =
        tokio::time::timeout(JSON_TIME_MAX, Limited::new(body, JSON_BYTES_MAX).collect()).await;
    let bytes =
        whole.map_err(|cause| invalid(&cause))?.map_err(|cause| invalid(&cause))?.to_bytes();
    let object: Value = serde_json::from_slice(&bytes).map_err(|cause| invalid(&cause))?;
    object[key].as_str().map(str::to_owned).ok_or_else(|| invalid(&"it has no such text"))
}

//! Keeps a page of another site from using a visitor's browser against this server.
//!
//! Such a page can send a request across origins, which its `Origin` header gives away. Or it can
//! point its own host name at this server (DNS rebinding), which only the `Host` header gives away.
//! Clients rightly use names that we have not heard of too, so an unknown name is refused only
//! where no password stands in its way.

use std::net::IpAddr;

use hyper::http::uri::Authority;
use nerite_types::{Error, ErrorKind, Result};

use crate::call::Asked;

/// For every request.
pub(crate) fn check(asked: &Asked) -> Result<()> {
    if let Some(origin) = asked.header("origin")? {
        // Behind a proxy that ends TLS, the page's scheme is not ours.
        let site = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        let hosts = site.zip(asked.header("host")?);
        if !hosts.is_some_and(|(site, host)| site.eq_ignore_ascii_case(host)) {
            return Err(denied("a page of another site may not call this server"));
        }
    }
    match asked.link.site.engine() {
        Some(engine) if !engine.root_has_password() => check_host(asked, "`root`"),
        _ => Ok(()),
    }
}

/// `who` has no password.
pub(crate) fn check_host(asked: &Asked, who: &str) -> Result<()> {
    // A browser always sends one.
    let Some(host) = asked.header("host")? else { return Ok(()) };
    let is_known = |authority: Authority| {
        let name = authority.host().trim_end_matches('.').to_ascii_lowercase();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.rsplit('.').next() == Some("localhost")
            || asked.link.site.host_names.iter().any(|known| known.eq_ignore_ascii_case(&name))
    };
    if host.parse().is_ok_and(is_known) {
        return Ok(());
    }
    Err(denied(&format!(
        "{who} has no password, and {host:?} is not a known name of this server; \
         set a password, use an IP address, or add the name to --http-hosts"
    )))
}

pub(crate) fn denied(reason: &str) -> Error {
    Error::new(ErrorKind::AccessDenied, format!("Access denied: {reason}"))
}

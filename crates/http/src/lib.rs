//! HTTP: Stream Load, the routes that Doris's connectors ask beside it, the web console, and the
//! routes for health and metrics.
//!
//! Invariants:
//! - A body is read no faster than it is loaded, and one that is cut off loads nothing.
//! - A client that is still sending can read a reply that came early.
//! - Every address that is handed out comes from the request, so it works wherever the client is.
//! - Every request passes the [`gate`], which keeps other sites' pages out.

mod call;
mod connectors;
mod console;
mod gate;
mod listener;
mod load;
mod probes;
mod query;
mod reply;
mod routes;
mod rows;
mod site;

pub use site::{HttpConfig, serve, serve_probes};

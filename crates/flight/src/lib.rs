//! Arrow Flight SQL: logs a client in, hands its statements to the engine, and streams the results
//! back as Arrow batches.
//!
//! Invariants:
//! - A statement runs exactly once, when its flight is asked for, whether or not its rows are fetched.
//! - A result is pulled from the engine no faster than the client reads it.
//! - A token is a session. What it keeps is bounded, and it ends once it has been idle too long.

mod client;
mod encode;
mod listener;
mod metadata;
mod parameters;
mod service;
mod status;

pub use listener::serve;

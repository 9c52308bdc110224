//! Sessions, privileges, and the order of calls for each statement.
//!
//! A protocol opens a [`Session`] and hands it statements. Each runs as a task on the engine's own
//! threads, so no socket waits behind a query, and a panic costs only that statement.
//!
//! This crate knows no wire protocol, and holds no logic that belongs to the owner of the data.

mod access;
mod admission;
mod brief;
mod connections;
mod drain;
mod engine;
mod history;
mod interrupt;
mod loading;
mod loads;
mod login;
mod memory;
mod monitor;
mod parse;
mod refresher;
mod resources;
mod response;
mod session;
mod statement;
mod surroundings;
mod tokens;
mod variables;
mod worker;

pub use connections::Canceller;
pub use drain::Busy;
pub use engine::{Engine, EngineConfig};
pub use loading::{LoadReport, LoadRequest, TableShape};
pub use loads::{LoadName, LoadState};
pub use login::{Credentials, Login, Proof};
pub use memory::default_memory_limit;
pub use monitor::{Monitored, Standby};
pub use nerite_ingest::Body;
pub use nerite_syntax::ONLY_TABLET;
pub use nerite_syntax::ast::Literal;
pub use parse::{Prepared, Script, Statement};
pub use response::{Response, Rows};
pub use session::Session;
pub use tokens::Tokens;
pub use worker::WorkerNode;

/// The MySQL version that we claim, as Doris does. Drivers choose their start-up queries by it.
pub const SERVER_VERSION: &str = "5.7.99";

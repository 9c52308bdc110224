//! Several processes on shared storage: one coordinator, standbys that wait for its lease, and
//! workers that hold only caches.
//!
//! ```text
//! standby --heartbeat--> coordinator <--heartbeat, fetch, note, index jobs-- worker <--rows--> worker
//!                             +---------------------stages------------------>+
//! ```
//!
//! A statement travels, not its plan. A worker fetches it from its coordinator, binds it on the same
//! snapshot, and checks that it has come to the same stages. So every function and operator runs on
//! a worker as it is, with no serialised form. `datafusion-distributed` starts the stages' tasks and
//! moves their rows.
//!
//! The lease only decides who should coordinate. What keeps data safe is the commit log's fence.

mod control;
mod coordinator;
mod follower;
mod lease;
mod link;
mod listener;
mod members;
mod node;
mod stages;
mod statement;
mod worker;

pub use coordinator::Coordinator;
pub use lease::Lease;
pub use link::Link;
pub use members::{Member, Role, Team};
pub use node::Node;
pub use statement::{Assignment, Statement};
pub use worker::{Binder, Worker, WorkerParts};

use nerite_types::{Error, ErrorKind};

/// Nodes of different releases might give a function different meanings, so they do not mix.
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn cluster_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Cluster, message)
}

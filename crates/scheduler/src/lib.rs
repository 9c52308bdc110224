//! Runs Lance index jobs: it gives the state machine of `nerite_jobs` a clock, a log and processes.
//!
//! ```text
//! statement --admit--> log <--> coordinator --request--> backend --pipe--> worker: builds
//!                                 |    ^------reports------+
//!                                 +--> dataset: commits
//! ```
//!
//! Every decision is the state machine's. The coordinator knows a backend only by the messages in
//! `backend.rs`, which reach `local` by a call, and the nodes of a cluster through `remote`.

mod backend;
mod coordinator;
mod inbox;
mod ledger;
mod local;
mod remote;
mod scheduler;
mod task;

pub use local::{WORKER_COMMAND, worker_main};
pub use remote::{Builder, Orders, Visit};
pub use scheduler::{Scheduler, SchedulerConfig};
pub use task::JobRequest;

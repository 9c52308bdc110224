//! A plan for a cluster: stages that pass rows to each other through exchanges.
//!
//! A stage is either *spread*, and runs on every worker with that worker's share of its scans and
//! exchanges, or runs once, on the coordinator. Each is an ordinary plan, and its operators are
//! chosen by the node that runs it. Nothing here knows how rows travel.
//!
//! ```text
//! Aggregate: by k               coordinator:  Exchange 1
//!   Join                        1, spread:    Aggregate: merges states      gathered
//!     small           =>                        Exchange 2
//!     large                     2, spread:    Aggregate: gives states       shuffled by k
//!                                               Join(Exchange 3, large)
//!                               3, once:      small                         broadcast
//! ```

mod exchange;
mod phases;
mod place;
mod split;

use std::fmt;

pub(crate) use self::exchange::ExchangePlanner;
pub use self::exchange::{ExchangeExec, RowSource, fitted, loosened};
pub(crate) use self::phases::keep_own_phases;
pub(crate) use self::split::Splitter;
use crate::optimized::Part;

pub struct Stage {
    pub is_spread: bool,
    pub delivery: Delivery,
    /// The stages that its exchanges read. They come before it.
    pub inputs: Vec<usize>,
    pub(crate) part: Part,
}

/// Which of the stage above's tasks get a row.
#[derive(Debug, Clone, PartialEq)]
pub enum Delivery {
    /// Any one.
    Gather,
    Broadcast,
    /// The one picked by the hash of these columns.
    Shuffle(Vec<usize>),
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.is_spread { "on each worker" } else { "on the coordinator" })?;
        match &self.delivery {
            Delivery::Gather => out.write_str(", gathered"),
            Delivery::Broadcast => out.write_str(", broadcast"),
            Delivery::Shuffle(keys) => write!(out, ", shuffled by columns {keys:?}"),
        }
    }
}

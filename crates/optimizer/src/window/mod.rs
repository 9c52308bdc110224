//! Window functions over rows that are already sorted, a batch at a time.
//!
//! DataFusion's operators make a `ScalarValue` for each row, and one of them holds all its input
//! without counting it. Here ranks, and the plain aggregates over frames that begin with their
//! partition, are computed by loops over columns. Rows wait only for the end of their frame, and
//! spill if they must. The other functions that need a whole partition get one at a time.

mod boundaries;
mod exec;
mod leaders;
mod ranks;
mod running;
mod stage;
#[cfg(test)]
mod tests;
mod waiting;
mod whole;

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
pub(crate) use exec::WindowExec;
pub(crate) use leaders::LeadersExec;

/// The last row that a call reads.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Reach {
    Row,
    Peers,
    Partition,
}

/// One partition's part in running the operator.
#[derive(Clone)]
struct Job {
    partition_by: Vec<PhysicalExprRef>,
    order_by: Vec<PhysicalExprRef>,
    context: Arc<TaskContext>,
    time: Time,
    spills: SpillMetrics,
}

impl Job {
    fn reservation(&self, can_spill: bool) -> MemoryReservation {
        let consumer = MemoryConsumer::new("WindowExec").with_can_spill(can_spill);
        consumer.register(self.context.memory_pool())
    }
}

//! GROUP BY in one operator, for keys of numbers and text and aggregates that keep their states in
//! columns. It uses the aggregates' own accumulators, and differs from DataFusion's in the rest:
//! - keys are packed into words, and a key that is one number is looked up by position;
//! - the partitions' tables are merged where they are, and not shuffled through a second operator;
//! - it spills by hash, so nothing is sorted;
//! - grouping sets are worked out from the groups of all their keys, not from the rows.

mod dictionary;
mod exec;
mod keys;
mod packing;
mod run;
mod runs;
mod slots;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
pub(crate) use exec::GroupExec;

/// What follows the keys in a row.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    /// The aggregates' arguments going in, and their results coming out.
    Values,
    States,
}

#[derive(Debug, Clone)]
struct Spec {
    group_by: PhysicalGroupBy,
    calls: Vec<Call>,
    input: Form,
    output: Form,
    state_schema: SchemaRef,
    schema: SchemaRef,
    /// The result if the input is empty: a grand total has a row even then.
    of_no_rows: Option<Arc<dyn ExecutionPlan>>,
}

#[derive(Debug, Clone)]
struct Call {
    function: Arc<AggregateFunctionExpr>,
    arguments: Vec<PhysicalExprRef>,
    filter: Option<PhysicalExprRef>,
    state_count: usize,
}

impl Spec {
    /// Under grouping sets, the last key is the set's id.
    fn key_count(&self) -> usize {
        self.group_by.num_group_exprs()
    }
}

/// One run of the operator.
#[derive(Clone)]
struct Job {
    spec: Arc<Spec>,
    context: Arc<TaskContext>,
    time: Time,
    spills: SpillMetrics,
}

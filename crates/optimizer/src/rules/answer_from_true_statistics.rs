//! DataFusion's rule that answers an aggregate from statistics, kept from DISTINCT.
//!
//! After `a = 1`, or for a constant, it takes a column to have exactly one distinct value, although
//! there may be no rows. `count(DISTINCT a)` would then be 1, and not 0.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct AnswerFromTrueStatistics;

impl PhysicalOptimizerRule for AnswerFromTrueStatistics {
    fn name(&self) -> &str {
        "answer_from_true_statistics"
    }

    fn schema_check(&self) -> bool {
        false
    }

    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let has_distinct = plan.exists(|node| {
            let aggregate = node.downcast_ref::<AggregateExec>();
            Ok(aggregate.is_some_and(|it| it.aggr_expr().iter().any(|call| call.is_distinct())))
        })?;
        if has_distinct { Ok(plan) } else { AggregateStatistics::new().optimize(plan, options) }
    }
}

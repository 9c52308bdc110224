//! DataFusion's pushdown of projections, kept from harming semi, anti and mark joins.
//!
//! DataFusion pushes a projection through a join as if the output were the left columns and then the
//! right ones. For these joins it is not, and the wrong columns are kept. A join that has a list of
//! its own is left alone, so each is given one.
//!
//! It also moves parts of a nested-loop join's condition into its inputs, and then shifts that list in
//! the same mistaken way. That step is left out of a plan with such a join that gives its right side.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::remove_unnecessary_projections;

#[derive(Debug)]
pub(super) struct PushDownSafeProjections;

impl PhysicalOptimizerRule for PushDownSafeProjections {
    fn name(&self) -> &str {
        "PushDownSafeProjections"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = pin_one_sided_joins(plan)?;
        let gives_right_side = |node: &Arc<dyn ExecutionPlan>| {
            let kind = node.downcast_ref().map(NestedLoopJoinExec::join_type);
            Ok(matches!(kind, Some(JoinType::RightSemi | JoinType::RightAnti)))
        };
        match plan.exists(gives_right_side)? {
            true => plan.transform_down(remove_unnecessary_projections).data(),
            false => ProjectionPushdown::new().optimize(plan, options),
        }
    }
}

fn pin_one_sided_joins(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    plan.transform_up(|node| {
        let every_column = || Some((0..node.schema().fields().len()).collect());
        let pinned: Arc<dyn ExecutionPlan> = if let Some(join) = node.downcast_ref::<HashJoinExec>()
            && is_one_sided(join.join_type())
            && !join.contains_projection()
        {
            Arc::new(join.with_projection(every_column())?)
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>()
            && is_one_sided(join.join_type())
            && !join.contains_projection()
        {
            Arc::new(join.with_projection(every_column())?)
        } else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(pinned))
    })
    .data()
}

fn is_one_sided(kind: &JoinType) -> bool {
    !matches!(kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
}

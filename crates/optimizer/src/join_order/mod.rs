//! Chooses the order of inner joins, and which side of every join is held in memory.
//!
//! ```text
//! Join: sales.day = days.day                Join: items.id = sales.item
//!   Join: sales.item = items.id      =>       items
//!     sales, items                            Join: days.day = sales.day
//!   Filter: year = 2000                         Filter: year = 2000
//!     days                                        days
//!                                               sales
//! ```
//!
//! A join with a volatile condition keeps its place, so that the condition sees the same rows.

mod graph;
mod outer;
mod region;
mod search;

use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use self::region::{Region, can_take_apart};
use crate::build;
use crate::estimate::Estimate;

pub(crate) fn has_join(plan: &LogicalPlan) -> bool {
    let search = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Join(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}

/// `None` if the size of some table is not known.
pub(crate) fn order_joins(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Estimate)>> {
    let mut orderer = Orderer { knows_all_sizes: true };
    let Relation { plan, estimate } = orderer.order(plan.clone())?;
    Ok(orderer.knows_all_sizes.then_some((plan, estimate)))
}

#[derive(Clone)]
struct Relation {
    plan: LogicalPlan,
    estimate: Estimate,
}

struct Orderer {
    knows_all_sizes: bool,
}

impl Orderer {
    /// The result has the same columns in the same order.
    #[recursive::recursive]
    fn order(&mut self, plan: LogicalPlan) -> Result<Relation> {
        let plan = plan.map_subqueries(|subquery| Ok(Transformed::yes(self.order(subquery)?.plan)));
        let plan = plan?.data;
        let schema = Arc::clone(plan.schema());
        if can_take_apart(&plan) {
            let mut region = Region::default();
            region.add(plan, self)?;
            return region.join(&schema);
        }
        if let LogicalPlan::Join(join) = plan {
            let left = self.order(LogicalPlan::clone(&join.left))?;
            let right = self.order(LogicalPlan::clone(&join.right))?;
            return left.joined(&join, right)?.with_columns_of(&schema);
        }
        let mut inputs = Vec::new();
        let plan = plan.map_children(|input| {
            let Relation { plan, estimate } = self.order(input)?;
            inputs.push(estimate);
            Ok(Transformed::yes(plan))
        })?;
        let estimate = Estimate::of(&plan.data, &inputs);
        self.knows_all_sizes &= estimate.is_some();
        let estimate = estimate.unwrap_or_else(|| Estimate::carried(&schema, 1.0, &[]));
        Ok(Relation { plan: plan.data, estimate })
    }
}

impl Relation {
    /// With the kind and the conditions of `like`, and the smaller side on the left.
    fn joined(self, like: &Join, right: Self) -> Result<Self> {
        let (mut sides, mut on, mut kind) = ([self, right], like.on.clone(), like.join_type);
        if !like.null_aware && sides[1].estimate.rows < sides[0].estimate.rows {
            sides.reverse();
            on.iter_mut().for_each(|(left, right)| std::mem::swap(left, right));
            kind = kind.swap();
        }
        let [left, right] = sides;
        let join = Join::try_new(
            left.plan.into(),
            right.plan.into(),
            on,
            like.filter.clone(),
            kind,
            like.join_constraint,
            like.null_equality,
            like.null_aware,
        )?;
        let estimate = Estimate::of_join(&join, &left.estimate, &right.estimate);
        Ok(Self { plan: LogicalPlan::Join(join), estimate })
    }

    fn with_columns_of(self, schema: &DFSchemaRef) -> Result<Self> {
        let columns = schema.columns();
        if self.plan.schema().columns() == columns {
            return Ok(self);
        }
        let plan = build::project(self.plan, columns.into_iter().map(Expr::Column).collect())?;
        let estimate = Estimate::carried(schema, self.estimate.rows, &[&self.estimate]);
        Ok(Self { plan, estimate })
    }
}

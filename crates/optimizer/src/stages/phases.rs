//! An aggregate in two stages. Each plans all of it, and keeps one phase.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use nerite_types::Error;

use super::ExchangeExec;
use crate::group::GroupExec;
use crate::{Optimization, Optimizations};

type Plan = Arc<dyn ExecutionPlan>;

/// If the stage `gives_states`, its plan ends with the aggregate that it begins.
pub(crate) fn keep_own_phases(plan: Plan, gives_states: bool, on: Optimizations) -> Result<Plan> {
    let plan = plan.transform_up(|node| {
        let Some((last, first)) = phases_of(&node) else { return Ok(Transformed::no(node)) };
        let stand_in = first.input().downcast_ref::<ExchangeExec>();
        let Some(stand_in) = stand_in.filter(|leaf| leaf.is_stand_in) else {
            return Ok(Transformed::no(node));
        };
        let states = Arc::new(ExchangeExec::new(stand_in.stage, &first.schema()));
        Ok(Transformed::yes(match own_operator(last, first, on)? {
            Some(group) => Arc::new(group.second_phase(states)),
            None => Arc::clone(&node).with_new_children(vec![states])?,
        }))
    });
    if gives_states { first_phase(plan.data()?, on) } else { plan.data() }
}

fn first_phase(plan: Plan, on: Optimizations) -> Result<Plan> {
    if plan.is::<ScalarSubqueryExec>() {
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        children[0] = first_phase(Arc::clone(&children[0]), on)?;
        return plan.with_new_children(children);
    }
    let (last, first) = phases_of(&plan).ok_or_else(|| Error::internal("a stage lost a phase"))?;
    Ok(match own_operator(last, first, on)? {
        Some(group) => Arc::new(group.first_phase()),
        None => Arc::clone(last.input()),
    })
}

fn phases_of(plan: &Plan) -> Option<(&AggregateExec, &AggregateExec)> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let first = last.input().downcast_ref::<AggregateExec>()?;
    (*first.mode() == AggregateMode::Partial).then_some((last, first))
}

fn own_operator(
    last: &AggregateExec,
    first: &AggregateExec,
    on: Optimizations,
) -> Result<Option<GroupExec>> {
    match on.has(Optimization::GroupOperator) && !first.group_expr().has_grouping_set() {
        true => GroupExec::in_place_of(last),
        false => Ok(None),
    }
}

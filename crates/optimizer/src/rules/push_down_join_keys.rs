//! Drops the rows that a join will not match as early as they can be known.
//!
//! Each key of the probe side is traced down, by position, to the operator that first has it.
//!
//! ```text
//! JoinExec: p_key = l_key             JoinExec: p_key = l_key
//!   part                        =>      part
//!   GroupExec: by l_key                 GroupExec: by l_key
//!     lineitem                            SiftExec: l_key IN join keys
//!                                           lineitem
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};

use super::forget_false_properties::ForgetExec;
use crate::group::{EarlyGroupExec, GroupExec};
use crate::integers::Integers;
use crate::join::{JoinExec, KeyFilterSlot};
use crate::sift::SiftExec;

type Plan = Arc<dyn ExecutionPlan>;

/// How far a key is traced, which keeps planning linear in a long chain of joins.
const DEPTH_MAX: usize = 48;

pub(super) fn push_down_join_keys(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let join = node.downcast_ref::<JoinExec>();
        let Some(join) =
            join.filter(|join| join.spec.ignores_unmatched_probe_rows() && !join.spec.nulls_match)
        else {
            return Ok(Transformed::no(node));
        };
        let (mut probe, mut slots) = (Arc::clone(&join.probe), Vec::new());
        for (index, key) in join.spec.probe_keys.iter().enumerate() {
            if let Some(column) = integer_column(key, &probe) {
                let slot = KeyFilterSlot::default();
                probe = filtered(&probe, column, &slot, 0)?;
                slots.push((index, slot));
            }
        }
        Ok(Transformed::yes(Arc::new(join.with_key_filters(probe, slots)) as Plan))
    })
    .data()
}

/// `plan`, without the rows whose `column` is not among the keys.
fn filtered(plan: &Plan, column: usize, slot: &KeyFilterSlot, depth: usize) -> Result<Plan> {
    Ok(match filtered_within(plan, column, slot, depth)? {
        Some(filtered) => filtered,
        None => {
            Arc::new(SiftExec::above(Arc::clone(plan)).with_key_filter(column, Arc::clone(slot))?)
        }
    })
}

/// As [`filtered`], or `None` if those rows can be dropped only after `plan` has given them.
fn filtered_within(
    plan: &Plan,
    column: usize,
    slot: &KeyFilterSlot,
    depth: usize,
) -> Result<Option<Plan>> {
    if let Some(sift) = plan.downcast_ref::<SiftExec>() {
        let column = sift.columns[column];
        return Ok(Some(match filtered_within(&sift.input, column, slot, depth + 1)? {
            Some(input) => Arc::clone(plan).with_new_children(vec![input])?,
            None => Arc::new(sift.clone().with_key_filter(column, Arc::clone(slot))?),
        }));
    }
    let sources = if depth < DEPTH_MAX { sources(plan, column) } else { Vec::new() };
    if sources.is_empty() {
        return Ok(None);
    }
    let mut children: Vec<Plan> = plan.children().into_iter().cloned().collect();
    for (child, column) in sources {
        children[child] = filtered(&children[child], column, slot, depth + 1)?;
    }
    Arc::clone(plan).with_new_children(children).map(Some)
}

/// The children, each with a column, that can lose the rows with some values of that column at no
/// cost to `plan` but its rows with those values of `column`.
fn sources(plan: &Plan, column: usize) -> Vec<(usize, usize)> {
    let of_only_child = |expr| integer_column(expr, plan.children()[0]).map(|column| (0, column));
    if plan.fetch().is_some() {
        Vec::new()
    } else if let Some(join) = plan.downcast_ref::<JoinExec>() {
        join_source(join, column).into_iter().collect()
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let is_steady = !projection.expr().iter().any(|output| is_volatile(&output.expr));
        of_only_child(&projection.expr()[column].expr).filter(|_| is_steady).into_iter().collect()
    } else if let Some(group) = plan.downcast_ref::<GroupExec>() {
        group.key(column).and_then(of_only_child).into_iter().collect()
    } else if let Some(group) = plan.downcast_ref::<EarlyGroupExec>() {
        group.key(column).and_then(of_only_child).into_iter().collect()
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let keys = aggregate.group_expr();
        let is_plain = keys.is_single() && aggregate.limit_options().is_none();
        let key = keys.expr().get(column).filter(|_| is_plain);
        key.and_then(|(key, _)| of_only_child(key)).into_iter().collect()
    } else if plan.is::<UnionExec>()
        || plan.is::<InterleaveExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<ForgetExec>()
    {
        (0..plan.children().len()).map(|child| (child, column)).collect()
    } else {
        Vec::new()
    }
}

/// Only a side that an outer join keeps whole: a row that the other loses could turn into NULLs,
/// which a filter that is resting would let by.
fn join_source(join: &JoinExec, column: usize) -> Option<(usize, usize)> {
    let (spec, source) = (&join.spec, &join.spec.output[column]);
    match (source.side, spec.kind) {
        (JoinSide::None, _)
        | (_, JoinType::Full)
        | (JoinSide::Left, JoinType::Right)
        | (JoinSide::Right, JoinType::Left) => None,
        (JoinSide::Left, _) => Some((0, source.index)),
        (JoinSide::Right, kind) => {
            // Filtering the build side filters both, since this join hands on its own keys.
            let mut keys = spec.probe_keys.iter().zip(&spec.build_keys);
            let twin = keys
                .find(|(key, _)| integer_column(key, &join.probe) == Some(source.index))
                .filter(|_| matches!(kind, JoinType::Inner | JoinType::RightSemi))
                .and_then(|(_, twin)| integer_column(twin, &join.build));
            Some(twin.map_or((1, source.index), |twin| (0, twin)))
        }
    }
}

/// The column of whole numbers that `expr` is, or that it widens.
fn integer_column(expr: &PhysicalExprRef, input: &Plan) -> Option<usize> {
    let cast = expr.downcast_ref::<CastExpr>();
    let column = cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>()?.index();
    let schema = input.schema();
    let ty = schema.field(column).data_type();
    let keeps_values = cast.is_none_or(|cast| {
        let wider = cast.cast_type();
        ty.is_signed_integer()
            && wider.is_signed_integer()
            && wider.primitive_width() >= ty.primitive_width()
    });
    (Integers::can_hold(ty) && keeps_values).then_some(column)
}

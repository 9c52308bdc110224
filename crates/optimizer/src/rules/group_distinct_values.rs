//! Finds the different values for `count(DISTINCT x)` by grouping, which is parallel and can spill.
//!
//! ```text
//! Aggregate: by day, count(DISTINCT user)         Aggregate: by day, count(user)
//!   visits                                  =>      Aggregate: by day, user
//!                                                     visits
//! ```
//!
//! DataFusion has such a rule, but it passes over a call with an alias, as all of ours have.

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, Alias};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Volatility};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::build;
use crate::group::packed_bytes;

#[derive(Debug)]
pub(super) struct GroupDistinctValues;

impl OptimizerRule for GroupDistinctValues {
    fn name(&self) -> &str {
        "group_distinct_values"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let Some((calls, argument)) = distinct_calls(aggregate) else {
            return Ok(Transformed::no(plan));
        };
        let value = Column::new_unqualified(config.alias_generator().next("#distinct"));
        let mut keys = aggregate.group_expr.clone();
        keys.push(build::named(argument.clone(), &value));
        let values = build::aggregate(LogicalPlan::clone(&aggregate.input), keys, Vec::new())?;
        let mut keys = build::columns_of(&values);
        keys.pop();
        let calls = calls.into_iter().map(|(alias, call)| {
            let mut call = call.clone();
            (call.params.distinct, call.params.args) = (false, vec![value.clone().into()]);
            Expr::AggregateFunction(call).alias_qualified(alias.relation.clone(), &alias.name)
        });
        build::aggregate(values, keys, calls.collect()).map(Transformed::yes)
    }
}

/// `None` unless every call is on the different values of one expression, which is given too.
fn distinct_calls(aggregate: &Aggregate) -> Option<(Vec<(&Alias, &AggregateFunction)>, &Expr)> {
    let calls = aggregate.aggr_expr.iter().map(|call| match call {
        Expr::Alias(alias) => match &*alias.expr {
            Expr::AggregateFunction(call) => Some((alias, call)),
            _ => None,
        },
        _ => None,
    });
    let calls: Vec<_> = calls.collect::<Option<_>>()?;
    let [argument] = &calls.first()?.1.params.args[..] else { return None };
    let are_alike = calls.iter().all(|(_, AggregateFunction { func, params })| {
        matches!(func.name(), "count" | "sum" | "avg")
            && func.signature().volatility == Volatility::Immutable
            && params.distinct
            && params.filter.is_none()
            && params.order_by.is_empty()
            && params.args == std::slice::from_ref(argument)
    });
    // DataFusion would merge a key that is there twice, or drop a constant one.
    let is_new_key =
        |key: &Expr| !matches!(key, Expr::GroupingSet(_)) && key.clone().unalias() != *argument;
    let can_be_key = argument.any_column_refs()
        && !argument.is_volatile()
        && packed_bytes(&argument.get_type(aggregate.input.schema()).ok()?).is_some();
    (are_alike && can_be_key && aggregate.group_expr.iter().all(is_new_key))
        .then_some((calls, argument))
}

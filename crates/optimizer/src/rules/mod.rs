//! The rewrites, one per file, and their order.
//!
//! Some of DataFusion's rules give wrong answers on plans that our binder makes. Each is guarded by
//! one of ours, which hides the plans that it would get wrong; `tests/sql/queries/rewrites.slt`
//! shows whether a newer DataFusion still needs the guard.

mod answer_from_true_statistics;
mod extract_equal_keys;
mod forget_false_properties;
mod group_distinct_values;
mod guard_large_constants;
mod interruptible;
mod narrow_scans;
mod push_down_join_keys;
mod push_down_safe_filters;
mod push_down_safe_projections;
mod simplify_apart_from_in_lists;
mod stream_under_limits;
mod use_own_operators;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use answer_from_true_statistics::AnswerFromTrueStatistics;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::enforce_distribution::EnforceDistribution;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use extract_equal_keys::ExtractEqualKeys;
use forget_false_properties::ForgetFalseProperties;
use group_distinct_values::GroupDistinctValues;
pub(crate) use guard_large_constants::guard_large_constants;
use interruptible::Interruptible;
pub(crate) use narrow_scans::narrow_scans;
use push_down_safe_filters::PushDownSafeFilters;
use push_down_safe_projections::PushDownSafeProjections;
use simplify_apart_from_in_lists::SimplifyApartFromInLists;
use stream_under_limits::StreamUnderLimits;
use use_own_operators::{PruneRanks, UseOwnFilters, UseOwnGroups, UseOwnJoins, UseOwnWindows};

use crate::{Optimization, Optimizations};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Run again and again until the plan settles.
pub(crate) fn repeated(on: Optimizations, is_cancelled: &Arc<AtomicBool>) -> Vec<Rule> {
    let ours = |rule: Rule| -> Option<Rule> {
        match rule.name() {
            "extract_equijoin_predicate" => Some(Arc::new(ExtractEqualKeys)),
            "simplify_expressions" => Some(Arc::new(SimplifyApartFromInLists)),
            "push_down_filter" => Some(Arc::new(PushDownSafeFilters)),
            "single_distinct_aggregation_to_group_by" => on
                .has(Optimization::DistinctGrouping)
                .then(|| Arc::new(GroupDistinctValues) as Rule),
            // The first two are off in the settings, and the others move only DataFusion's `get_field`.
            "unions_to_filter"
            | "filter_null_join_keys"
            | "extract_leaf_expressions"
            | "push_down_leaf_projections" => None,
            // The binder has unnested every subquery that these would.
            "rewrite_set_comparison"
            | "decorrelate_predicate_subquery"
            | "scalar_subquery_to_join"
            | "decorrelate_lateral_join" => None,
            _ => Some(rule),
        }
    };
    interruptible(Optimizer::new().rules.into_iter().filter_map(ours), is_cancelled)
}

/// In place of [`repeated`], for a plain plan. One pass is enough.
pub(crate) fn plain(is_cancelled: &Arc<AtomicBool>) -> Vec<Rule> {
    let rules: [Rule; 6] = [
        Arc::new(SimplifyApartFromInLists),
        Arc::new(EliminateFilter::new()),
        Arc::new(PropagateEmptyRelation::new()),
        Arc::new(PushDownSafeFilters),
        Arc::new(CommonSubexprEliminate::new()),
        Arc::new(OptimizeProjections::new()),
    ];
    interruptible(rules, is_cancelled)
}

fn interruptible(
    rules: impl IntoIterator<Item = Rule>,
    is_cancelled: &Arc<AtomicBool>,
) -> Vec<Rule> {
    let wrap = |rule| Arc::new(Interruptible { rule, is_cancelled: Arc::clone(is_cancelled) });
    rules.into_iter().map(|rule| wrap(rule) as Rule).collect()
}

/// In place of [`physical`], for a plain plan that reads one batch.
pub(crate) fn physical_for_one_batch(on: Optimizations) -> Vec<PhysicalRule> {
    vec![Arc::new(UseOwnFilters(on))]
}

/// The rewrites of operators.
pub(crate) fn physical(on: Optimizations) -> Vec<PhysicalRule> {
    let mut rules = PhysicalOptimizer::new().rules;
    // This pass repeats the faults that `PushDownSafeFilters` avoids, and scans have their filters by now.
    rules.retain(|rule| rule.name() != FilterPushdown::new().name());
    // Under `ORDER BY max(x) LIMIT n`, this one loses the groups whose maximum is NULL.
    rules.retain(|rule| rule.name() != TopKAggregation::new().name());
    rules.insert(0, Arc::new(ForgetFalseProperties));
    let mut insert_before = |theirs: &dyn PhysicalOptimizerRule, ours: PhysicalRule| {
        let first = rules.iter().position(|rule| rule.name() == theirs.name());
        rules.insert(first.unwrap_or(rules.len()), ours);
    };
    insert_before(&JoinSelection::new(), Arc::new(UseOwnJoins(on)));
    insert_before(&EnforceDistribution::new(), Arc::new(UseOwnGroups(on)));
    insert_before(&EnforceDistribution::new(), Arc::new(PruneRanks(on)));
    for rule in &mut rules {
        if rule.name() == ProjectionPushdown::new().name() {
            *rule = Arc::new(PushDownSafeProjections);
        } else if rule.name() == AggregateStatistics::new().name() {
            *rule = Arc::new(AnswerFromTrueStatistics);
        }
    }
    rules.push(Arc::new(StreamUnderLimits));
    rules.push(Arc::new(UseOwnWindows(on)));
    rules.push(Arc::new(UseOwnFilters(on)));
    rules
}

/// Run after the repeated ones, when no join will be reordered or given a new condition.
pub(crate) fn last(has_ordered_joins: bool) -> Vec<Rule> {
    let mut rules: Vec<Rule> = vec![Arc::new(ExtractEquijoinPredicate::new())];
    rules.extend(has_ordered_joins.then(|| Arc::new(OptimizeProjections::new()) as Rule));
    rules
}

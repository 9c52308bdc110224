//! What each kind of node needs of its inputs, in order to run on every worker at once.

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, Join, LogicalPlan, SkipType, Window};

use crate::build;

/// What is known of an input when its parent is placed.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub(super) is_spread: bool,
    pub(super) rows: f64,
}

/// How an input reaches the workers.
#[derive(Clone)]
pub(super) enum Need {
    /// Each row is on one worker, and it does not matter which.
    Dealt,
    /// Every row is on every worker.
    Whole,
    /// Rows with equal values are on the same worker.
    Together(Vec<Expr>),
}

pub(super) enum Placement {
    /// On every worker, with a need for each input.
    Spread(Vec<Need>),
    /// Every worker aggregates its own rows, and their states are merged.
    Phases,
    /// On the coordinator, after each worker has cut its rows down with this node.
    Trimmed(Box<LogicalPlan>),
    Coordinator,
}

/// For a node with at least one input that is spread.
pub(super) fn placement(node: &LogicalPlan, inputs: &[Input], worker_count: usize) -> Placement {
    let needs = match (node, inputs) {
        (LogicalPlan::Aggregate(aggregate), _) if has_phases(aggregate) => {
            return Placement::Phases;
        }
        (LogicalPlan::Sort(sort), _) => {
            let can_trim = sort.fetch.is_some() && sort.expr.iter().all(|key| is_steady(&key.expr));
            return if can_trim {
                Placement::Trimmed(node.clone().into())
            } else {
                Placement::Coordinator
            };
        }
        (LogicalPlan::Limit(limit), _) => {
            return match (limit.get_skip_type(), limit.get_fetch_type()) {
                (Ok(SkipType::Literal(skip)), Ok(FetchType::Literal(Some(fetch)))) => {
                    let rows = skip.saturating_add(fetch) as u64;
                    let input = LogicalPlan::clone(&limit.input);
                    Placement::Trimmed(build::limit(input, 0, Some(rows)).into())
                }
                _ => Placement::Coordinator,
            };
        }
        (LogicalPlan::Aggregate(aggregate), _) => {
            together(&aggregate.group_expr).map(|it| vec![it])
        }
        (LogicalPlan::Window(window), _) => together(&common_partitions(window)).map(|it| vec![it]),
        (LogicalPlan::Join(join), [left, right]) => join_needs(join, *left, *right, worker_count),
        _ => takes_rows_one_by_one(node).then(|| vec![Need::Dealt; inputs.len()]),
    };
    needs.map_or(Placement::Coordinator, Placement::Spread)
}

fn takes_rows_one_by_one(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Extension, Filter, Projection, SubqueryAlias, Union};
    match node {
        Extension(extension) => matches!(extension.node.name(), "Explode" | "LateralView"),
        _ => matches!(node, Projection(_) | Filter(_) | SubqueryAlias(_) | Union(_)),
    }
}

/// An aggregate with ORDER BY may be reversed to suit its input, which the two stages see differently.
fn has_phases(aggregate: &Aggregate) -> bool {
    let is_obstacle = |expr: &Expr| match expr {
        Expr::AggregateFunction(call) => Ok(!call.params.order_by.is_empty()),
        _ => Ok(matches!(expr, Expr::ScalarSubquery(_))),
    };
    let mut exprs = aggregate.group_expr.iter().chain(&aggregate.aggr_expr);
    !aggregate.schema.fields().is_empty()
        && exprs.all(|expr| matches!(expr.exists(is_obstacle), Ok(false)))
}

fn common_partitions(window: &Window) -> Vec<Expr> {
    let partitions = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) => call.params.partition_by,
        _ => Vec::new(),
    };
    let common = window.window_expr.iter().map(partitions).reduce(|mut common, keys| {
        common.retain(|key| keys.contains(key));
        common
    });
    common.unwrap_or_default()
}

/// A side may be on every worker only if none of its rows is given for having, or lacking, a match.
fn join_needs(join: &Join, left: Input, right: Input, worker_count: usize) -> Option<Vec<Need>> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi};
    use JoinType::{Right, RightAnti, RightMark, RightSemi};
    if join.null_aware {
        return None;
    }
    // Each way, with the rows that it moves.
    let mut ways = Vec::new();
    let copies = worker_count as f64;
    if right.is_spread
        && matches!(join.join_type, Inner | Right | RightSemi | RightAnti | RightMark)
    {
        ways.push((left.rows * copies, vec![Need::Whole, Need::Dealt]));
    }
    if left.is_spread && matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark) {
        ways.push((right.rows * copies, vec![Need::Dealt, Need::Whole]));
    }
    let keys = join.on.iter().filter(|(left, right)| is_steady(left) && is_steady(right));
    let (left_keys, right_keys): (Vec<_>, Vec<_>) = keys.cloned().unzip();
    if let Some((by_left, by_right)) = together(&left_keys).zip(together(&right_keys)) {
        ways.push((left.rows + right.rows, vec![by_left, by_right]));
    }
    ways.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, needs)| needs)
}

fn together(keys: &[Expr]) -> Option<Need> {
    let keys: Vec<_> = keys.iter().filter(|key| is_steady(key)).cloned().collect();
    (!keys.is_empty()).then_some(Need::Together(keys))
}

/// Whether it may be computed in two stages, with the same result.
fn is_steady(expr: &Expr) -> bool {
    let is_obstacle = |node: &Expr| {
        Ok(node.is_volatile_node()
            || matches!(node, Expr::ScalarSubquery(_) | Expr::GroupingSet(_)))
    };
    matches!(expr.exists(is_obstacle), Ok(false))
}

//! Turns a left join into an inner one where an inner join above drops its unmatched rows anyway.
//!
//! ```text
//! Join: returns.reason = reasons.id         Join: returns.reason = reasons.id
//!   Left Join: sales, returns         =>      Join: sales, returns
//!   reasons                                   reasons
//! ```

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

/// `keys` are those that the inner join above wants to be equal to something, and so not NULL.
pub(super) fn without_unmatched_rows<'a>(
    input: Arc<LogicalPlan>,
    keys: impl Iterator<Item = &'a Expr>,
) -> Result<LogicalPlan> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    let below = match input.as_ref() {
        LogicalPlan::Projection(picked) if picked.expr.iter().all(is_column) => &picked.input,
        _ => &input,
    };
    let mut columns = keys.filter_map(Expr::try_as_col);
    match below.as_ref() {
        LogicalPlan::Join(join)
            if join.join_type == JoinType::Left
                && columns.any(|key| join.right.schema().has_column(key)) =>
        {
            let Join { left, right, on, filter, join_constraint, null_equality, .. } = join.clone();
            let kind = JoinType::Inner;
            Join::try_new(left, right, on, filter, kind, join_constraint, null_equality, false)
                .map(LogicalPlan::Join)
        }
        _ => Ok(Arc::unwrap_or_clone(input)),
    }
}

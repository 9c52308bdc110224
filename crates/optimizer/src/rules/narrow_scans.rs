//! Takes from each scan the columns that the statement never names, before any other rewrite.
//!
//! DataFusion does so too, but last, when every rule has copied and checked the schemas of joins of
//! whole tables. Only a scan whose rows reach a projection or an aggregate through nothing but
//! filters and joins is narrowed, since other nodes may use a column without naming it.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

pub(crate) fn narrow_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut named = HashSet::new();
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::Column(column) | Expr::OuterReferenceColumn(_, column) = part {
                    named.insert(column.name.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let narrowed = plan.transform_down_with_subqueries(|node| match node {
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
            node.map_children(|input| narrowed(input, &named))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(narrowed?.data)
}

#[recursive::recursive]
fn narrowed(plan: LogicalPlan, named: &HashSet<String>) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::TableScan(scan) => narrowed_scan(scan, named),
        LogicalPlan::Filter(_) => plan.map_children(|input| narrowed(input, named)),
        LogicalPlan::Join(_) => {
            let join = plan.map_children(|input| narrowed(input, named))?;
            if join.transformed { join.map_data(LogicalPlan::recompute_schema) } else { Ok(join) }
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn narrowed_scan(scan: TableScan, named: &HashSet<String>) -> Result<Transformed<LogicalPlan>> {
    let schema = &scan.projected_schema;
    let all = 0..schema.fields().len();
    let kept: Vec<_> = all.filter(|at| named.contains(schema.field(*at).name())).collect();
    // A mark join names its column after the columns of its right side, so some must be left.
    if kept.is_empty() || kept.len() == schema.fields().len() {
        return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
    }
    let fields = kept.iter().map(|at| {
        let (relation, field) = schema.qualified_field(*at);
        (relation.cloned(), Arc::clone(field))
    });
    let projected_schema =
        DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?.into();
    let stored = kept.iter().map(|at| scan.projection.as_ref().map_or(*at, |all| all[*at]));
    let projection = Some(stored.collect());
    Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { projection, projected_schema, ..scan })))
}

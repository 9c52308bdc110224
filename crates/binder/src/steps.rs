//! Columns that a SELECT has asked for but not yet computed.
//!
//! Binding an expression may need more than an expression can say: a join for a subquery, a window
//! node, or a value computed just once. Each becomes a step that defines a column. A clause then
//! applies only the steps that it needs, just before it needs them, so that a select item is never
//! evaluated for a row that WHERE or HAVING drops.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use nerite_optimizer::{DependentJoin, DependentKind, Names, build, outer_columns};
use nerite_types::{Error, Result};

use crate::scope::ScopeColumn;

#[derive(Default)]
pub(crate) struct Steps {
    /// A step uses only columns of the input and of the steps before it.
    pending: Vec<Step>,
}

struct Step {
    defines: Vec<Column>,
    uses: Vec<Column>,
    action: Action,
}

enum Action {
    Compute(Expr),
    Window(Expr),
    Join(Box<DependentJoin>),
}

impl Steps {
    pub(crate) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The column that will hold `expr`. Equal expressions share one, unless they are volatile.
    pub(crate) fn compute(&mut self, expr: Expr, hint: &str, names: &Names) -> Column {
        if let Expr::Column(column) = expr {
            return column;
        }
        let known = if expr.is_volatile() { None } else { self.column_of(&expr) };
        known.unwrap_or_else(|| self.define(expr, names.column(hint), Action::Compute))
    }

    pub(crate) fn window(&mut self, call: Expr, hint: &str, names: &Names) -> Column {
        let known = if call.is_volatile() { None } else { self.column_of(&call) };
        known.unwrap_or_else(|| self.define(call, names.column(hint), Action::Window))
    }

    /// `input` is this SELECT's; the subquery may also read columns of queries further out.
    pub(crate) fn join(&mut self, join: DependentJoin, input: &[ScopeColumn]) {
        let defines = match &join.kind {
            DependentKind::Mark { column, .. } => vec![column.clone()],
            _ => join.right.schema().columns(),
        };
        let uses = columns_read_by(&join, input);
        self.pending.push(Step { defines, uses, action: Action::Join(Box::new(join)) });
    }

    /// The column of a pending step that computes exactly `expr`.
    pub(crate) fn column_of(&self, expr: &Expr) -> Option<Column> {
        self.pending.iter().find_map(|step| match &step.action {
            Action::Compute(known) | Action::Window(known) if known == expr => {
                step.defines.first().cloned()
            }
            _ => None,
        })
    }

    fn define(&mut self, expr: Expr, column: Column, action: fn(Expr) -> Action) -> Column {
        let uses = columns_in([&expr]);
        self.pending.push(Step { defines: vec![column.clone()], uses, action: action(expr) });
        column
    }

    pub(crate) fn window_columns(&self) -> Vec<Column> {
        let windows = self.pending.iter().filter(|step| matches!(step.action, Action::Window(_)));
        windows.flat_map(|step| step.defines.clone()).collect()
    }

    /// `wanted`, and every column that the steps behind them read.
    fn closure(&self, wanted: &[Column]) -> HashSet<Column> {
        let mut needed: HashSet<Column> = wanted.iter().cloned().collect();
        for step in self.pending.iter().rev() {
            if step.defines.iter().any(|column| needed.contains(column)) {
                needed.extend(step.uses.iter().cloned());
            }
        }
        needed
    }

    pub(crate) fn needs_window(&self, wanted: &[Column]) -> bool {
        let needed = self.closure(wanted);
        self.window_columns().iter().any(|column| needed.contains(column))
    }

    /// Whether `wanted` can be computed from `plan` alone.
    pub(crate) fn can_compute(&self, wanted: &[Column], plan: &LogicalPlan) -> bool {
        self.closure(wanted).iter().all(|column| {
            plan.schema().has_column(column)
                || self.pending.iter().any(|step| step.defines.contains(column))
        })
    }

    /// Adds the `wanted` columns to `plan`.
    pub(crate) fn apply(
        &mut self,
        mut plan: LogicalPlan,
        wanted: &[Column],
        names: &Names,
    ) -> Result<LogicalPlan> {
        let needed = self.closure(wanted);
        let is_needed = |step: &mut Step| step.defines.iter().any(|column| needed.contains(column));
        let mut waiting: Vec<Step> = self.pending.extract_if(.., is_needed).collect();
        while !waiting.is_empty() {
            let undefined: HashSet<Column> =
                waiting.iter().flat_map(|step| step.defines.iter().cloned()).collect();
            let is_ready = |step: &mut Step| !step.uses.iter().any(|used| undefined.contains(used));
            let ready: Vec<Step> = waiting.extract_if(.., is_ready).collect();
            if ready.is_empty() {
                return Err(Error::internal("a column is defined by itself"));
            }
            plan = apply_together(plan, ready, names)?;
        }
        Ok(plan)
    }

    /// Adds every pending column that can be computed from `plan` alone.
    pub(crate) fn apply_possible(
        &mut self,
        plan: LogicalPlan,
        names: &Names,
    ) -> Result<LogicalPlan> {
        let mut wanted: Vec<Column> =
            self.pending.iter().flat_map(|step| step.defines.iter().cloned()).collect();
        wanted.retain(|column| self.can_compute(std::slice::from_ref(column), &plan));
        self.apply(plan, &wanted, names)
    }
}

/// Applies steps that do not depend on each other, in as few nodes as they fit.
fn apply_together(mut plan: LogicalPlan, steps: Vec<Step>, names: &Names) -> Result<LogicalPlan> {
    let mut computed = Vec::new();
    let mut windows: Vec<Vec<Expr>> = Vec::new();
    for step in steps {
        match step.action {
            Action::Compute(expr) => computed.push(build::named(expr, &step.defines[0])),
            Action::Join(join) => plan = join.unnest(plan, names)?,
            Action::Window(call) => {
                let call = build::named(call, &step.defines[0]);
                match windows.iter_mut().find(|group| share_a_node(&group[0], &call)) {
                    Some(group) => group.push(call),
                    None => windows.push(vec![call]),
                }
            }
        }
    }
    for calls in windows {
        plan = build::window(plan, calls)?;
    }
    Ok(build::extend(plan, computed)?)
}

/// Users' aggregates, which are the volatile ones, run in an operator of their own.
fn share_a_node(left: &Expr, right: &Expr) -> bool {
    let is_users = |call: &WindowFunction| call.fun.signature().volatility == Volatility::Volatile;
    match (left, right) {
        (Expr::Alias(left), Expr::Alias(right)) => share_a_node(&left.expr, &right.expr),
        (Expr::WindowFunction(left), Expr::WindowFunction(right)) => {
            left.params.partition_by == right.params.partition_by
                && left.params.order_by == right.params.order_by
                && is_users(left) == is_users(right)
        }
        _ => false,
    }
}

pub(crate) fn columns_in<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Column> {
    let mut columns: Vec<_> = exprs.into_iter().flat_map(Expr::column_refs).cloned().collect();
    // Every node of a cluster must come to the same plan.
    columns.sort();
    columns
}

/// The columns that a subquery reads from the SELECT around it.
pub(crate) fn columns_read_by(join: &DependentJoin, input: &[ScopeColumn]) -> Vec<Column> {
    let mut columns = match &join.kind {
        DependentKind::Scalar => vec![],
        DependentKind::Semi { condition }
        | DependentKind::Anti { condition }
        | DependentKind::Mark { condition, .. } => columns_in(condition),
    };
    columns.retain(|column| !join.right.schema().has_column(column));
    let is_input = |column: &Column| input.iter().any(|known| known.column == *column);
    columns.extend(outer_columns(&join.right).into_iter().filter(is_input));
    columns
}

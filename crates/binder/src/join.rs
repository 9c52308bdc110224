//! Joins, with ON, USING or NATURAL.

use std::collections::HashSet;

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use nerite_functions::{self as functions, Comparison};
use nerite_optimizer::build;
use nerite_syntax::ast::{self, JoinCondition, JoinKind};
use nerite_types::{Error, ErrorKind, Result};

use crate::Binder;
use crate::block::{Block, Clause};
use crate::scope::{
    Bound, Env, ScopeColumn, find_column, repeated_name, same_name, unknown_column,
};

impl Binder<'_> {
    pub(crate) fn join(&self, join: &ast::Join, env: Env) -> Result<Bound> {
        let (mut left, mut right) =
            (self.relation(&join.left, env)?, self.relation(&join.right, env)?);
        check_qualifiers_differ(&left.columns, &right.columns)?;
        // The plan has only the left-hand forms, so that the side that is kept comes first.
        if matches!(join.kind, JoinKind::RightSemi | JoinKind::RightAnti) {
            std::mem::swap(&mut left, &mut right);
        }
        let kind = match join.kind {
            JoinKind::Inner => JoinType::Inner,
            JoinKind::Left => JoinType::Left,
            JoinKind::Right => JoinType::Right,
            JoinKind::Full => JoinType::Full,
            JoinKind::LeftSemi | JoinKind::RightSemi => JoinType::LeftSemi,
            JoinKind::LeftAnti | JoinKind::RightAnti => JoinType::LeftAnti,
        };
        match &join.condition {
            JoinCondition::None => self.join_using(left, right, kind, &[]),
            JoinCondition::Using(names) => match repeated_name(names) {
                Some(name) => Err(Error::invalid(format!("USING names `{name}` twice; keep one"))),
                None => self.join_using(left, right, kind, names),
            },
            JoinCondition::Natural => {
                let names = shared_names(&left.columns, &right.columns);
                self.join_using(left, right, kind, &names)
            }
            JoinCondition::On(predicate) => {
                let left_count = left.columns.len();
                let mut columns = [left.columns, right.columns].concat();
                let plan = self.join_on([left.plan, right.plan], kind, &columns, predicate, env)?;
                if !keeps_right(kind) {
                    columns.truncate(left_count);
                }
                Ok(Bound { plan, columns })
            }
        }
    }

    fn join_on(
        &self,
        [left, right]: [LogicalPlan; 2],
        kind: JoinType,
        columns: &[ScopeColumn],
        predicate: &ast::Expr,
        env: Env,
    ) -> Result<LogicalPlan> {
        let mut block = Block::new(self, env, columns, Clause::On);
        if kind == JoinType::Inner {
            let filter = block.filter(predicate)?;
            return block.apply_filter(build::join(left, right, kind, vec![])?, filter);
        }
        let condition = functions::predicate(block.expr(predicate)?)?;
        let left = block.steps.apply_possible(left, &self.names)?;
        let right = block.steps.apply_possible(right, &self.names)?;
        if !block.steps.is_empty() {
            let shape =
                "a subquery that reads both sides, in the ON of an outer, semi or anti join,";
            return Err(Error::unsupported(shape).with_hint("move it into a derived table"));
        }
        Ok(build::join(left, right, kind, vec![condition])?)
    }

    /// Each USING column appears once, before the others. Either side's own is still there as `t.c`.
    fn join_using(
        &self,
        left: Bound,
        right: Bound,
        kind: JoinType,
        names: &[String],
    ) -> Result<Bound> {
        let (mut conjuncts, mut merged, mut computed) = (vec![], vec![], vec![]);
        for name in names {
            let find = |side: &Bound, place: &str| {
                let found = find_column(&side.columns, std::slice::from_ref(name))?;
                let found = found.ok_or_else(|| unknown_column(name, place, &side.columns))?;
                Ok::<_, Error>(found.0.clone())
            };
            let (left, right) =
                (find(&left, "the left side of USING")?, find(&right, "the right side of USING")?);
            conjuncts.push(functions::compare(Comparison::Eq, left.typed(), right.typed())?.expr);
            let (column, ty) = match kind {
                JoinType::Right => (right.column, right.ty),
                JoinType::Full => {
                    let either = vec![left.typed(), right.typed()];
                    let value = functions::scalar("coalesce", either, self.context)?;
                    let column = self.names.column(name);
                    computed.push(build::named(value.expr, &column));
                    (column, value.ty)
                }
                _ => (left.column, left.ty),
            };
            merged.push(ScopeColumn::new(left.name, column, ty));
        }
        let plan = build::extend(build::join(left.plan, right.plan, kind, conjuncts)?, computed)?;
        if !keeps_right(kind) {
            return Ok(Bound { plan, columns: left.columns });
        }
        merged.extend(left.columns.into_iter().chain(right.columns).map(|mut column| {
            column.needs_qualifier |= names.iter().any(|name| same_name(name, &column.name));
            column
        }));
        Ok(Bound { plan, columns: merged })
    }
}

fn keeps_right(kind: JoinType) -> bool {
    !matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti)
}

fn shared_names(left: &[ScopeColumn], right: &[ScopeColumn]) -> Vec<String> {
    let is_visible = |column: &&ScopeColumn| !column.needs_qualifier && !column.is_hidden;
    let on_right =
        |name: &str| right.iter().filter(is_visible).any(|other| same_name(&other.name, name));
    let shared = left.iter().filter(is_visible).filter(|column| on_right(&column.name));
    shared.map(|column| column.name.clone()).collect()
}

pub(crate) fn check_qualifiers_differ(left: &[ScopeColumn], right: &[ScopeColumn]) -> Result<()> {
    let on_right: HashSet<_> =
        right.iter().filter_map(|column| column.qualifier.as_ref()).collect();
    let mut on_left = left.iter().filter_map(|column| column.qualifier.as_ref());
    match on_left.find(|qualifier| on_right.contains(qualifier)) {
        Some(repeat) => Err(Error::new(
            ErrorKind::DuplicateAlias,
            format!("Not unique table/alias: '{}'; give each its own alias", repeat.table),
        )),
        None => Ok(()),
    }
}

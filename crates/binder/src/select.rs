//! One SELECT. All its clauses are bound first; then the plan is stacked in SQL's order:
//! FROM, WHERE, GROUP BY, HAVING, windows, QUALIFY, the select list, DISTINCT, ORDER BY.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::expr::Sort as SortKey;
use datafusion::logical_expr::{Expr, LogicalPlan};
use nerite_functions::{Typed, canonical, sort_key};
use nerite_optimizer::build;
use nerite_syntax::ast;
use nerite_types::{Error, ErrorKind, Result};

use crate::Binder;
use crate::block::{Block, Clause};
use crate::scope::{Bound, Env, ScopeColumn, repeated_name, same_name, unknown_column, visible};
use crate::steps::columns_in;

/// A select item, once `*` is spelled out.
pub(crate) enum Item<'a> {
    Column(&'a ScopeColumn),
    Expr { expr: &'a ast::Expr, name: &'a str },
}

impl Binder<'_> {
    /// The plan ends with its Sort, if it has one, so it may hold sort keys beside its columns.
    pub(crate) fn select(
        &self,
        select: &ast::Select,
        order_by: &[ast::OrderItem],
        env: Env,
    ) -> Result<Bound> {
        let Bound { mut plan, columns: input } = match &select.from {
            Some(relation) => self.relation(relation, env)?,
            None => Bound { plan: build::one_row(), columns: vec![] },
        };
        if let Some(predicate) = &select.filter {
            plan = self.filter(plan, &input, predicate, env)?;
        }

        let items = spell_out(&select.items, &input)?;
        let mut block = Block::new(self, env, &input, Clause::Select);
        block.items = &select.items;
        let window_names = Vec::from_iter(select.windows.iter().map(|(name, _)| name.clone()));
        if let Some(name) = repeated_name(&window_names) {
            return Err(Error::invalid(format!("the window `{name}` is defined twice; keep one")));
        }
        block.named_windows = &select.windows;
        if let Some(group_by) = &select.group_by {
            block.group_by(group_by, &items)?;
        }
        block.outputs =
            items.iter().map(|item| block.output(item, select.distinct)).collect::<Result<_>>()?;
        let mut bind_filter = |clause, predicate: Option<_>| {
            predicate
                .map(|predicate| block.within(clause, |block| block.filter(predicate)))
                .transpose()
        };
        let having = bind_filter(Clause::Having, select.having.as_ref())?;
        let qualify = bind_filter(Clause::Qualify, select.qualify.as_ref())?;
        let order = block.within(Clause::OrderBy, |block| block.order_by(order_by))?;

        plan = block.aggregate(plan)?;
        if let Some(having) = having {
            if block.steps.needs_window(&block.filter_columns(&having)) {
                return Err(Error::invalid("HAVING cannot use a window function; use QUALIFY"));
            }
            plan = block.apply_filter(plan, having)?;
        }
        plan = block.apply(plan, &block.steps.window_columns())?;
        if let Some(qualify) = qualify {
            plan = block.apply_filter(plan, qualify)?;
        }
        let outputs: Vec<Column> =
            block.outputs.iter().map(|output| output.column.clone()).collect();
        plan = block.apply(plan, &outputs)?;
        if select.distinct {
            plan = build::distinct(keep(plan, &outputs)?)?;
        }
        let plan = block.sort(plan, order)?;
        Ok(Bound { plan, columns: block.outputs })
    }

    /// The ORDER BY of anything but a SELECT, which sees only the result's columns.
    pub(crate) fn order_result(
        &self,
        bound: Bound,
        order_by: &[ast::OrderItem],
        env: Env,
    ) -> Result<Bound> {
        let mut block = Block::new(self, env, &bound.columns, Clause::ResultOrder);
        block.outputs = bound.columns.clone();
        let order = block.order_by(order_by)?;
        Ok(Bound { plan: block.sort(bound.plan, order)?, columns: block.outputs })
    }
}

impl<'a> Block<'a> {
    fn output(&mut self, item: &Item<'a>, is_key: bool) -> Result<ScopeColumn> {
        let (name, value) = match *item {
            Item::Column(column) => {
                self.note_read(column);
                (column.name.as_str(), column.typed())
            }
            Item::Expr { expr, name } => match self.item_as_group_key(expr) {
                Some(key) => (name, key),
                None => (name, self.expr(expr)?),
            },
        };
        let value = if is_key { canonical(value)? } else { value };
        Ok(ScopeColumn::new(name, self.column_for(value.expr, name), value.ty))
    }

    /// As [`Self::key_for`], for a value that must have an order.
    pub(crate) fn sort_key_for(&mut self, value: Typed) -> Result<Column> {
        self.key_for(sort_key(value)?, "order")
    }

    fn order_by(&mut self, items: &'a [ast::OrderItem]) -> Result<Vec<SortKey>> {
        let mut keys: Vec<SortKey> = Vec::new();
        for item in items {
            let mut value = match item_at(&item.expr, &self.outputs, self.clause)? {
                Some(output) => output.typed(),
                None => self.expr(&item.expr)?,
            };
            // Even a volatile key means the select item that it repeats.
            for form in [value.expr.clone(), canonical(value.clone())?.expr] {
                if let Some(column) = self.steps.column_of(&form) {
                    value.expr = column.into();
                }
            }
            let column = self.sort_key_for(value)?;
            let key = SortKey::new(column.into(), !item.descending, item.nulls_first);
            if keys.iter().all(|earlier| earlier.expr != key.expr) {
                keys.push(key);
            }
        }
        Ok(keys)
    }

    fn sort(&mut self, plan: LogicalPlan, keys: Vec<SortKey>) -> Result<LogicalPlan> {
        let wanted = columns_in(keys.iter().map(|key| &key.expr));
        if !self.steps.can_compute(&wanted, &plan) {
            return Err(Error::invalid(
                "with SELECT DISTINCT, ORDER BY can use only the select list; add the key to it",
            ));
        }
        Ok(build::sort(self.apply(plan, &wanted)?, keys))
    }
}

/// Drops every other column of `plan`. `columns` may repeat.
pub(crate) fn keep<'c>(
    plan: LogicalPlan,
    columns: impl IntoIterator<Item = &'c Column>,
) -> Result<LogicalPlan> {
    let mut seen = HashSet::new();
    let unique = columns.into_iter().filter(|column| seen.insert(*column));
    Ok(build::project(plan, unique.cloned().map(Expr::Column).collect())?)
}

/// The item that a bare whole number stands for in GROUP BY or ORDER BY.
pub(crate) fn item_at<'i, T>(
    expr: &ast::Expr,
    items: &'i [T],
    clause: Clause,
) -> Result<Option<&'i T>> {
    let ast::Expr::Literal(ast::Literal::Number(digits)) = expr else { return Ok(None) };
    if !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return Ok(None);
    }
    let item =
        digits.parse::<usize>().ok().and_then(|position| items.get(position.checked_sub(1)?));
    item.map(Some).ok_or_else(|| {
        let (place, count) = (clause.name(), items.len());
        let message =
            format!("Unknown column '{digits}' in {place}; positions run from 1 to {count}");
        Error::new(ErrorKind::UnknownColumn, message)
    })
}

fn spell_out<'a>(items: &'a [ast::SelectItem], input: &'a [ScopeColumn]) -> Result<Vec<Item<'a>>> {
    let mut spelled = Vec::with_capacity(items.len());
    for item in items {
        match item {
            ast::SelectItem::Expr { expr, alias, text } => {
                let column_name =
                    if let ast::Expr::Column(path) = expr { path.last() } else { None };
                let name = alias.as_ref().or(column_name).unwrap_or(text);
                spelled.push(Item::Expr { expr, name });
            }
            ast::SelectItem::Wildcard { qualifier, except } => {
                for column in wildcard(qualifier.as_ref(), except, input)? {
                    column.check_readable()?;
                    spelled.push(Item::Column(column));
                }
            }
        }
    }
    if spelled.is_empty() {
        return Err(Error::invalid(
            "EXCEPT leaves the select list empty; keep at least one column",
        ));
    }
    Ok(spelled)
}

fn wildcard<'a>(
    table: Option<&ast::ObjectName>,
    except: &'a [String],
    input: &'a [ScopeColumn],
) -> Result<impl Iterator<Item = &'a ScopeColumn>> {
    let qualifier: Vec<String> = (table.iter())
        .flat_map(|table| table.catalog.iter().chain(&table.database).chain([&table.name]))
        .cloned()
        .collect();
    let columns: Vec<_> = visible(input).filter(|column| column.is_under(&qualifier)).collect();
    if columns.is_empty() {
        return Err(match table {
            Some(table) => Error::new(
                ErrorKind::UnknownTable,
                format!("Table [{table}] does not exist in FROM; use the alias if it has one"),
            ),
            None => Error::invalid("SELECT * needs a FROM clause"),
        });
    }
    let is_known = |name: &&String| columns.iter().any(|column| same_name(&column.name, name));
    if let Some(name) = except.iter().find(|name| !is_known(name)) {
        return Err(unknown_column(name, "EXCEPT", input));
    }
    Ok(columns
        .into_iter()
        .filter(|column| !except.iter().any(|name| same_name(name, &column.name))))
}

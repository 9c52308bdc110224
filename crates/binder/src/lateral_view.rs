//! LATERAL VIEW: each row of a relation, beside each row that a table function yields for it.
//!
//! ```text
//! t LATERAL VIEW f(a + 1) v AS x, y    =>    Projection: t.*, row.x, row.y
//!                                              LateralView: f(argument) AS row
//!                                                Projection: t.*, a + 1 AS argument
//!                                                  t
//! ```

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::logical_expr::{Expr, LogicalPlan};
use nerite_catalog::Function;
use nerite_functions::{self as functions, Typed};
use nerite_optimizer::{build, explode};
use nerite_syntax::ast;
use nerite_types::{Column, Error, Result, SqlType};

use crate::Binder;
use crate::block::{Block, Clause};
use crate::join::check_qualifiers_differ;
use crate::overload::{Overloads, built_in_table};
use crate::scope::{Bound, Env, Qualifier, ScopeColumn, repeated_name, same_name};
use crate::steps::columns_in;

/// A call of a table function, for the engine to make a plan node of.
pub struct LateralCall {
    pub function: Arc<Function>,
    /// Columns of the input, of the declared types. The node consumes them.
    pub arguments: Vec<Expr>,
    /// Holds one yielded row. It follows the input's columns.
    pub output: Column,
    /// An input row that yields nothing is kept, beside a NULL.
    pub is_outer: bool,
}

impl Binder<'_> {
    pub(crate) fn lateral_view(&self, view: &ast::LateralView, env: Env) -> Result<Bound> {
        let Bound { plan, mut columns } = self.relation(&view.input, env)?;
        let block = Block::new(self, env, &columns, Clause::LateralView);
        let (plan, row) = match self.table_overloads(view, env)? {
            Some(overloads) => self.users_rows(plan, block, view, overloads)?,
            None => self.built_in_rows(plan, block, view)?,
        };
        let qualifier = Qualifier::alias(&view.alias);
        let yielded = self.spread(plan, row, view)?.named(Some(qualifier), &view.columns)?;
        check_qualifiers_differ(&columns, &yielded.columns)?;
        columns.extend(yielded.columns);
        Ok(Bound { plan: yielded.plan, columns })
    }

    /// The plan with what `explode` or one of its kin yields, and the column that holds it.
    fn built_in_rows<'a>(
        &self,
        plan: LogicalPlan,
        mut block: Block<'a>,
        view: &'a ast::LateralView,
    ) -> Result<(LogicalPlan, ScopeColumn)> {
        let name = built_in_table(&view.function).unwrap_or(&view.function);
        let source = functions::exploded(name, block.exprs(&view.arguments)?, self.context)?;
        let plan = block.apply(plan, &columns_in([&source.expr]))?;
        let row_type = match source.ty {
            SqlType::Array(element) => *element,
            count => count,
        };
        let row = self.names.column(&view.columns.join(","));
        let output = Field::new(&row.name, row_type.to_arrow(), true);
        let is_outer = view.is_outer || name != view.function;
        let plan = explode(plan, source.expr, output, is_outer, &self.names)?;
        Ok((plan, ScopeColumn::new("", row, row_type)))
    }

    /// As [`Self::built_in_rows`], for a user's function.
    fn users_rows<'a>(
        &self,
        plan: LogicalPlan,
        mut block: Block<'a>,
        view: &'a ast::LateralView,
        overloads: Overloads,
    ) -> Result<(LogicalPlan, ScopeColumn)> {
        let (function, values) =
            overloads.choose(block.exprs(&view.arguments)?, block.cast_mode())?;
        let plan = block.apply(plan, &columns_in(&values))?;
        let arguments: Vec<_> = values.iter().map(|_| self.names.column("argument")).collect();
        // A projection even with no arguments: pruning it is what keeps columns from being repeated.
        let mut exprs = build::columns_of(&plan);
        exprs.extend(values.into_iter().zip(&arguments).map(|(value, to)| build::named(value, to)));
        let plan = build::project(plan, exprs)?;

        let SqlType::Array(row_type) = function.return_type.clone() else {
            return Err(Error::internal("a table function does not return an array"));
        };
        // Only `name_outer` finds a function of another name.
        let is_outer = view.is_outer || !same_name(&function.name, &view.function);
        let row = self.names.column(&view.columns.join(","));
        let call = LateralCall {
            output: Column::new(&row.name, *row_type.clone(), is_outer || function.always_nullable),
            arguments: arguments.into_iter().map(Expr::Column).collect(),
            function,
            is_outer,
        };
        Ok((self.environment.lateral_view(plan, call)?, ScopeColumn::new("", row, *row_type)))
    }

    /// A column for each of the view's names: the fields of `row` if there are as many, else `row`.
    fn spread(
        &self,
        plan: LogicalPlan,
        row: ScopeColumn,
        view: &ast::LateralView,
    ) -> Result<Bound> {
        check_names_differ(view)?;
        let fields = match &row.ty {
            SqlType::Struct(fields) if fields.len() == view.columns.len() => fields,
            _ if view.columns.len() == 1 => return Ok(Bound { plan, columns: vec![row] }),
            _ => return Err(wrong_name_count(view, &row.ty)),
        };
        let (mut columns, mut exprs) = (Vec::new(), Vec::new());
        for (field, name) in fields.iter().zip(&view.columns) {
            let arguments = vec![row.typed(), Typed::string(&field.name)];
            let value = functions::scalar("struct_element", arguments, self.context)?;
            let column = self.names.column(name);
            exprs.push(build::named(value.expr, &column));
            columns.push(ScopeColumn::new(name, column, value.ty));
        }
        Ok(Bound { plan: build::extend(plan, exprs)?, columns })
    }
}

fn check_names_differ(view: &ast::LateralView) -> Result<()> {
    match repeated_name(&view.columns) {
        Some(repeat) => Err(Error::invalid(format!(
            "LATERAL VIEW `{}` names the column `{repeat}` twice; rename one",
            view.alias
        ))),
        None => Ok(()),
    }
}

fn wrong_name_count(view: &ast::LateralView, row_type: &SqlType) -> Error {
    let expected = match row_type {
        SqlType::Struct(fields) if fields.len() > 1 => {
            format!("{} column names, or one for the whole struct", fields.len())
        }
        _ => "one column name".to_owned(),
    };
    Error::invalid(format!(
        "`{}` yields {row_type}, so LATERAL VIEW `{}` takes {expected}, but has {}",
        view.function,
        view.alias,
        view.columns.join(", ")
    ))
    .with_hint("if one of those is a table to join, give it an alias or write CROSS JOIN")
}

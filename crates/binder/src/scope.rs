//! What a name can mean at a point in a query: the columns at hand, those of the queries around it,
//! and the CTEs in sight.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};
use nerite_functions::Typed;
use nerite_optimizer::{Names, build};
use nerite_syntax::ast;
use nerite_types::{Error, ErrorKind, Result, SqlType};

use crate::{Place, TableName};

/// A column as the user knows it, and the plan's column behind it.
#[derive(Debug, Clone)]
pub(crate) struct ScopeColumn {
    pub(crate) name: String,
    pub(crate) qualifier: Option<Qualifier>,
    /// One side's copy of a USING column: only `t.c` and `t.*` find it.
    pub(crate) needs_qualifier: bool,
    /// Only its name finds it, never `*`.
    pub(crate) is_hidden: bool,
    pub(crate) column: Column,
    pub(crate) ty: SqlType,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Qualifier {
    /// This and `database` are `None` for an alias, a CTE or a table function.
    catalog: Option<String>,
    database: Option<String>,
    pub(crate) table: String,
}

/// A plan and the columns that it offers, in the order of `*`. The plan may hold more, and two of
/// them may be the same column of the plan.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    pub(crate) plan: LogicalPlan,
    pub(crate) columns: Vec<ScopeColumn>,
}

#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    /// Where unqualified tables and functions are looked for. A view has its own.
    pub(crate) place: &'a Place,
    pub(crate) outer: Option<&'a OuterScope<'a>>,
    pub(crate) ctes: Option<&'a CteScope<'a>>,
    pub(crate) in_view: bool,
    /// How many queries enclose this one, counting through views and CTEs.
    pub(crate) depth: usize,
}

pub(crate) struct OuterScope<'a> {
    pub(crate) columns: &'a [ScopeColumn],
    pub(crate) parent: Option<&'a OuterScope<'a>>,
}

pub(crate) struct CteScope<'a> {
    pub(crate) ctes: &'a [ast::Cte],
    /// For each CTE, the id under which its readers share one result.
    pub(crate) ids: &'a [u32],
    /// What the WITH clause itself sees.
    pub(crate) around: Env<'a>,
}

impl<'a> Env<'a> {
    pub(crate) fn root(place: &'a Place) -> Self {
        Self { place, outer: None, ctes: None, in_view: false, depth: 0 }
    }
}

impl Qualifier {
    pub(crate) fn alias(name: &str) -> Self {
        Self { catalog: None, database: None, table: name.to_owned() }
    }
}

impl From<TableName> for Qualifier {
    fn from(TableName { catalog, database, name }: TableName) -> Self {
        Self { catalog: Some(catalog), database: Some(database), table: name }
    }
}

impl ScopeColumn {
    pub(crate) fn new(name: impl Into<String>, column: Column, ty: SqlType) -> Self {
        let name = name.into();
        Self { name, qualifier: None, needs_qualifier: false, is_hidden: false, column, ty }
    }

    pub(crate) fn typed(&self) -> Typed {
        Typed { expr: Expr::Column(self.column.clone()), ty: self.ty.clone() }
    }

    /// A column with no SQL type has a name and a position, but is not in the plan.
    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.ty != SqlType::Unsupported {
            return Ok(());
        }
        let what = format!("reading column '{}', whose type is UNSUPPORTED_TYPE,", self.name);
        Err(Error::unsupported(what)
            .with_hint("select the other columns by name, or with * EXCEPT (...)"))
    }

    /// `qualifier` is empty, `[table]`, `[database, table]` or `[catalog, database, table]`.
    pub(crate) fn is_under(&self, qualifier: &[String]) -> bool {
        let Some((table, rest)) = qualifier.split_last() else { return !self.needs_qualifier };
        let Some(own) = self.qualifier.as_ref().filter(|own| own.table == *table) else {
            return false;
        };
        match rest {
            [] => true,
            [database] => own.database.as_ref() == Some(database),
            [catalog, database] => {
                own.catalog.as_ref() == Some(catalog) && own.database.as_ref() == Some(database)
            }
            _ => false,
        }
    }
}

impl Bound {
    /// Puts the columns under `qualifier`, and renames them if `names` is not empty.
    pub(crate) fn named(mut self, qualifier: Option<Qualifier>, names: &[String]) -> Result<Self> {
        let table = qualifier.as_ref().map_or("the query", |qualifier| &qualifier.table);
        let (given, actual) = (names.len(), visible(&self.columns).count());
        if given > 0 && given != actual {
            return Err(Error::invalid(format!(
                "`{table}` has {actual} columns, but {given} names are given; name each of them"
            )));
        }
        let mut names = names.iter();
        for column in &mut self.columns {
            column.qualifier = qualifier.clone();
            column.needs_qualifier = false;
            if !column.is_hidden
                && let Some(name) = names.next()
            {
                column.name = name.clone();
            }
        }
        Ok(self)
    }

    /// Makes the plan's columns exactly `columns`, in order, each under a new name.
    pub(crate) fn with_fresh_columns(mut self, names: &Names) -> Result<Self> {
        let mut exprs = Vec::with_capacity(self.columns.len());
        for column in &mut self.columns {
            let fresh = names.column(&column.name);
            let source = std::mem::replace(&mut column.column, fresh);
            exprs.push(build::named(source.into(), &column.column));
        }
        Ok(Self { plan: build::project(self.plan, exprs)?, columns: self.columns })
    }
}

pub(crate) fn visible(columns: &[ScopeColumn]) -> impl Iterator<Item = &ScopeColumn> {
    columns.iter().filter(|column| !column.is_hidden)
}

/// Column names and aliases ignore case.
pub(crate) fn same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        left.to_lowercase() == right.to_lowercase()
    }
}

/// The first of `names` that is the same name as an earlier one.
pub(crate) fn repeated_name(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::new();
    names.iter().find(|name| !seen.insert(name.to_lowercase()))
}

/// Finds the column that `path` starts with, and returns the rest of the path: fields of a STRUCT.
pub(crate) fn find_column<'c, 'p>(
    columns: &'c [ScopeColumn],
    path: &'p [String],
) -> Result<Option<(&'c ScopeColumn, &'p [String])>> {
    for name_at in (0..path.len().min(4)).rev() {
        let (qualifier, name) = (&path[..name_at], &path[name_at]);
        let mut found = columns
            .iter()
            .filter(|column| same_name(&column.name, name) && column.is_under(qualifier));
        let Some(first) = found.next() else { continue };
        let fields = &path[name_at + 1..];
        if !fields.is_empty() && !matches!(first.ty, SqlType::Struct(_)) {
            continue;
        }
        if found.any(|other| other.column != first.column) {
            let message = format!(
                "column '{}' is ambiguous; qualify it with its table, or give each an alias",
                path.join(".")
            );
            return Err(Error::new(ErrorKind::AmbiguousColumn, message));
        }
        first.check_readable()?;
        return Ok(Some((first, fields)));
    }
    Ok(None)
}

pub(crate) fn unknown_column(name: &str, place: &str, at_hand: &[ScopeColumn]) -> Error {
    const LISTED_MAX: usize = 20;
    let error = Error::new(ErrorKind::UnknownColumn, format!("Unknown column '{name}' in {place}"));
    if at_hand.is_empty() {
        return error;
    }
    let written = |column: &ScopeColumn| match &column.qualifier {
        Some(qualifier) if name.contains('.') => format!("{}.{}", qualifier.table, column.name),
        _ => column.name.clone(),
    };
    let listed: Vec<String> = visible(at_hand).take(LISTED_MAX).map(written).collect();
    let more = if visible(at_hand).count() > LISTED_MAX { ", ..." } else { "" };
    error.with_hint(format_args!("the columns here are {}{more}", listed.join(", ")))
}

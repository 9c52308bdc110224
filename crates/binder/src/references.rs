//! What the engine must know about a statement before it is bound: the table functions and external
//! tables to resolve, which may need I/O, and the SET_VAR hints, which change how it is bound.

use std::collections::{BTreeSet, HashMap, HashSet};

use nerite_catalog::{Relation, Snapshot};
use nerite_syntax::ast::{self, Expr};

use crate::relation::parse_view;
use crate::{Place, TableName};

/// These include what is inside the views that the statement reads.
#[derive(Debug, Default)]
pub struct References {
    pub table_functions: HashSet<ast::TableFunction>,
    /// Each with the name by which the statement reaches it: its own, or that of a view.
    pub external_tables: HashMap<ExternalTable, TableName>,
    /// The tables and views of the built-in catalog that it reads.
    pub tables: HashSet<TableName>,
    /// Whether it is a query, or holds one.
    pub has_queries: bool,
    pub has_variables: bool,
    /// The functions that it calls, each with its number of arguments.
    pub calls: BTreeSet<(String, usize)>,
    pub set_vars: Vec<(String, Expr)>,
}

/// One version of a table of another catalog, or of `information_schema`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ExternalTable {
    pub name: TableName,
    /// `None` is the latest.
    pub version: Option<ast::TableVersion>,
}

impl References {
    pub fn of(statement: &ast::Statement, snapshot: &Snapshot, place: &Place) -> Self {
        let mut walk = Walk::default();
        walk.statement(statement);
        Self::through_views(walk, snapshot, place)
    }

    pub fn of_write(write: &ast::Write, snapshot: &Snapshot, place: &Place) -> Self {
        let mut walk = Walk::default();
        walk.write(write);
        Self::through_views(walk, snapshot, place)
    }

    fn through_views(mut walk: Walk, snapshot: &Snapshot, place: &Place) -> Self {
        let mut unread: Vec<_> = walk.take_tables(snapshot, place, None);
        while let Some((table, named)) = unread.pop() {
            let name = &table.name;
            if !name.is_in_snapshot() {
                walk.found.external_tables.insert(table, named);
            } else if walk.found.tables.insert(name.clone())
                && let Ok(Relation::View(view)) = snapshot.relation(&name.database, &name.name)
                && let Ok(query) = parse_view(view)
            {
                walk.query(&query);
                unread.extend(walk.take_tables(snapshot, &Place::of_view(view), Some(&named)));
            }
        }
        walk.found
    }
}

pub(crate) fn has_variable_or_query(expr: &Expr) -> bool {
    let mut walk = Walk::default();
    walk.expr(expr);
    walk.found.has_variables || walk.found.has_queries
}

#[derive(Default)]
struct Walk {
    found: References,
    tables: Vec<(ast::ObjectName, Option<ast::TableVersion>)>,
    /// How many CTEs of each name are in sight.
    ctes: HashMap<String, usize>,
}

impl Walk {
    /// Names that resolve to nothing are left for the binder to report.
    fn take_tables(
        &mut self,
        snapshot: &Snapshot,
        place: &Place,
        view: Option<&TableName>,
    ) -> Vec<(ExternalTable, TableName)> {
        let tables = self.tables.drain(..).filter_map(|(name, version)| {
            let name = place.table_name(&name, snapshot).ok()?;
            let named = view.unwrap_or(&name).clone();
            Some((ExternalTable { name, version }, named))
        });
        tables.collect()
    }

    fn statement(&mut self, statement: &ast::Statement) {
        use ast::Statement::{
            CreateTable, CreateView, DescribeFunction, Explain, Query, Set, Show,
        };
        match statement {
            Query(query) | Explain { query, .. } => self.query(query),
            ast::Statement::Write(write) | ast::Statement::ExplainWrite { write, .. } => {
                self.write(write)
            }
            CreateTable(table) => {
                if let ast::TableContents::Query { query, .. }
                | ast::TableContents::Columns { query: Some(query), .. } = &table.contents
                {
                    self.query(query);
                }
            }
            ast::Statement::Transfer(statement) => match statement.as_ref() {
                ast::TransferStatement::Export { query, .. } => self.query(query),
                ast::TransferStatement::ShowLoads { clauses, .. } => self.show_clauses(clauses),
                ast::TransferStatement::LoadData(_) => {}
            },
            CreateView(view) => self.query(&view.query),
            ast::Statement::Materialized(ast::MaterializedStatement::Create(create)) => {
                self.query(&create.view.query)
            }
            ast::Statement::Backup(statement) => {
                if let ast::BackupStatement::ShowJobs { filter, .. } = statement.as_ref() {
                    self.exprs(filter);
                }
            }
            DescribeFunction(call) => self.table_function(call),
            Set(assignments) => {
                self.exprs(assignments.iter().filter_map(|assignment| match assignment {
                    ast::Assignment::User { value, .. } => Some(value),
                    ast::Assignment::System { value, .. } => value.as_ref(),
                }))
            }
            Show(ast::Show::Table { clauses, .. }) => self.show_clauses(clauses),
            Show(show) => self.exprs(show.predicate()),
            _ => {}
        }
    }

    fn show_clauses(&mut self, clauses: &ast::ShowClauses) {
        self.exprs(clauses.predicate());
        self.order(&clauses.order_by);
    }

    fn write(&mut self, write: &ast::Write) {
        self.found.set_vars.extend(write.set_vars.iter().cloned());
        self.with_ctes(write.with.as_ref(), |walk| match &write.action {
            ast::WriteAction::Insert(insert) => match &insert.source {
                ast::InsertSource::Query(query) => walk.query(query),
                ast::InsertSource::Values(rows) => walk.exprs(rows.iter().flatten().flatten()),
            },
            ast::WriteAction::Update { assignments, rows } => {
                walk.exprs(assignments.iter().flat_map(|assignment| &assignment.value));
                walk.matched_rows(rows);
            }
            ast::WriteAction::Delete(rows) => walk.matched_rows(rows),
            ast::WriteAction::Truncate => {}
        });
    }

    fn matched_rows(&mut self, rows: &ast::MatchedRows) {
        rows.others.iter().for_each(|relation| self.relation(relation));
        self.exprs(&rows.filter);
    }

    #[recursive::recursive]
    fn query(&mut self, query: &ast::Query) {
        self.found.has_queries = true;
        self.with_ctes(query.with.as_ref(), |walk| {
            walk.body(&query.body);
            walk.order(&query.order_by);
        });
    }

    fn with_ctes(&mut self, with: Option<&ast::With>, visit: impl FnOnce(&mut Self)) {
        let ctes = with.iter().flat_map(|with| &with.ctes);
        for cte in ctes.clone() {
            self.query(&cte.query);
            *self.ctes.entry(cte.name.clone()).or_default() += 1;
        }
        visit(self);
        for cte in ctes {
            self.ctes.entry(cte.name.clone()).and_modify(|count| *count -= 1);
        }
    }

    #[recursive::recursive]
    fn body(&mut self, body: &ast::QueryBody) {
        match body {
            ast::QueryBody::Select(select) => self.select(select),
            ast::QueryBody::Values(rows) => self.exprs(rows.iter().flatten()),
            ast::QueryBody::SetOperation { inputs, .. } => {
                inputs.iter().for_each(|input| self.body(input))
            }
            ast::QueryBody::Nested(query) => self.query(query),
        }
    }

    fn select(&mut self, select: &ast::Select) {
        self.found.set_vars.extend(select.set_vars.iter().cloned());
        self.exprs(select.items.iter().filter_map(|item| match item {
            ast::SelectItem::Expr { expr, .. } => Some(expr),
            ast::SelectItem::Wildcard { .. } => None,
        }));
        select.from.iter().for_each(|relation| self.relation(relation));
        self.exprs(select.filter.iter().chain(&select.having).chain(&select.qualify));
        match &select.group_by {
            Some(ast::GroupBy::Plain(keys)) => self.exprs(keys),
            Some(ast::GroupBy::Sets(sets)) => self.exprs(sets.iter().flatten()),
            None => {}
        }
        select.windows.iter().for_each(|(_, window)| self.window(window));
    }

    #[recursive::recursive]
    fn relation(&mut self, relation: &ast::Relation) {
        match relation {
            ast::Relation::Table { name, version, .. } => {
                let is_cte = self.ctes.get(&name.name).is_some_and(|count| *count > 0);
                if name.database.is_some() || !is_cte {
                    self.tables.push((name.clone(), version.clone()));
                }
            }
            ast::Relation::Derived { query, .. } => self.query(query),
            ast::Relation::Function { function, .. } => self.table_function(function),
            ast::Relation::LateralView(view) => {
                self.found.calls.insert((view.function.clone(), view.arguments.len()));
                self.relation(&view.input);
                self.exprs(&view.arguments);
            }
            ast::Relation::Join(join) => {
                self.relation(&join.left);
                self.relation(&join.right);
                if let ast::JoinCondition::On(predicate) = &join.condition {
                    self.expr(predicate);
                }
            }
        }
    }

    fn table_function(&mut self, call: &ast::TableFunction) {
        self.found.table_functions.insert(call.clone());
    }

    fn window(&mut self, window: &ast::Window) {
        self.exprs(&window.partition_by);
        self.order(&window.order_by);
    }

    fn order(&mut self, items: &[ast::OrderItem]) {
        self.exprs(items.iter().map(|item| &item.expr));
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    #[recursive::recursive]
    fn expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Literal(_) | Expr::Column(_) => {}
            Expr::UserVariable(_) | Expr::SystemVariable { .. } => self.found.has_variables = true,
            Expr::And(operands) | Expr::Or(operands) | Expr::Row(operands) => self.exprs(operands),
            Expr::Not(operand)
            | Expr::Negate(operand)
            | Expr::BitNot(operand)
            | Expr::IsNull(operand)
            | Expr::IsBoolean { operand, .. }
            | Expr::Cast { operand, .. }
            | Expr::Lambda { body: operand, .. }
            | Expr::Interval { amount: operand, .. } => self.expr(operand),
            Expr::Binary { left, right, .. }
            | Expr::Compare { left, right, .. }
            | Expr::Like { operand: left, pattern: right, .. } => self.exprs([&**left, right]),
            Expr::Between { operand, low, high } => self.exprs([&**operand, low, high]),
            Expr::InList { operand, list } => self.exprs(list.iter().chain([&**operand])),
            Expr::Quantified { operand, query, .. } => {
                self.expr(operand);
                self.query(query);
            }
            Expr::Exists(query) | Expr::Subquery(query) => self.query(query),
            Expr::Case { operand, branches, otherwise } => {
                self.exprs(operand.as_deref().into_iter().chain(otherwise.as_deref()));
                self.exprs(branches.iter().flat_map(|(when, then)| [when, then]));
            }
            Expr::Call(call) => {
                self.found.calls.insert((call.name.clone(), call.arguments.len()));
                self.exprs(&call.arguments);
                self.order(&call.order_by);
                call.over.iter().for_each(|window| self.window(window));
            }
        }
    }
}

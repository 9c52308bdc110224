//! From a statement to the action that carries it out, and the privileges that the action needs.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use nerite_binder::{Binder, BoundQuery, DatabaseName, TableName};
use nerite_catalog::Change;
use nerite_python::FunctionRequest;
use nerite_syntax::ast::{self, CreateMode, ExplainMode, IndexStatement, Statement};
use nerite_types::{Error, Result};

use super::Run;
use super::backup::BackupAction;
use super::catalogs::CatalogAction;
use super::lance::{LanceAction, not_in_lance};
use super::materialized::MaterializedAction;
use super::table::TableAction;
use super::transfer::ExportAction;
use crate::access::{Access, Privilege, on_catalog};
use crate::connections::Connection;
use crate::interrupt::Interrupt;

pub(super) enum Action {
    Query(BoundQuery),
    Explain {
        mode: ExplainMode,
        plan: LogicalPlan,
    },
    /// `plans` are the queries that the write would run.
    ExplainWrite {
        mode: ExplainMode,
        heading: String,
        plans: Vec<LogicalPlan>,
    },
    Table(TableAction),
    /// With no database, the function is GLOBAL.
    CreateFunction {
        database: Option<String>,
        mode: CreateMode,
        request: FunctionRequest,
        dry_run: bool,
    },
    Commit(Change),
    Accounts(Vec<Change>),
    /// `values` has a column for each assignment that has a value.
    Set {
        assignments: Vec<ast::Assignment>,
        values: Option<BoundQuery>,
    },
    Catalog(CatalogAction),
    Lance(LanceAction),
    Index(IndexStatement),
    Backup(Box<BackupAction>),
    Materialized(Box<MaterializedAction>),
    Export(Box<ExportAction>),
    Use(DatabaseName),
    Switch(String),
    Kill {
        connection: Arc<Connection>,
        query_only: bool,
    },
    KillQuery(Arc<Interrupt>),
    Nothing,
}

/// Binds one statement, and collects what it needs beyond the tables that it reads.
pub(super) struct Binding<'a> {
    pub(super) run: &'a Run,
    pub(super) binder: Binder<'a>,
    pub(super) accesses: Vec<Access>,
}

impl Run {
    pub(super) fn bind(&self, statement: Statement) -> Result<Action> {
        self.bind_with(|binding| binding.statement(statement))
    }

    /// Binds, and then authorizes. A missing privilege comes before any other failure, which could
    /// tell of a table that the user may not see.
    pub(super) fn bind_with<T>(&self, bind: impl FnOnce(&mut Binding) -> Result<T>) -> Result<T> {
        let (context, surroundings) = (self.context()?, self.surroundings());
        let binder = Binder::new(&self.snapshot, &self.state.place, &context, &surroundings);
        let mut binding = Binding { run: self, binder, accesses: Vec::new() };
        let bound = bind(&mut binding);
        let read = binding.binder.tables_read().into_iter().filter(|table| !table.in_view);
        binding.accesses.extend(read.map(|table| table.name.access(Privilege::Select)));
        self.rights().authorize(&binding.accesses)?;
        bound
    }

    /// For work that names no object, and so needs no further privilege.
    pub(super) fn with_binder<T>(&self, work: impl FnOnce(&Binder) -> Result<T>) -> Result<T> {
        tokio::task::block_in_place(|| self.bind_with(|binding| work(&binding.binder)))
    }
}

impl Binding<'_> {
    fn statement(&mut self, statement: Statement) -> Result<Action> {
        Ok(match statement {
            Statement::Query(mut query) => {
                query.limit = query.limit.or(self.run.state.variables.select_limit());
                Action::Query(self.binder.bind_query(&query)?)
            }
            Statement::Explain { mode, query } => {
                Action::Explain { mode, plan: self.binder.bind_query(&query)?.plan }
            }
            Statement::Write(write) => Action::Lance(self.insert_into_lance(&write)?),
            Statement::ExplainWrite { mode, write } => self.explain_write(mode, &write)?,
            Statement::Account(statement) => self.account(*statement)?,
            Statement::Catalog(statement) => self.catalog(statement)?,
            Statement::Index(statement) => Action::Index(statement),
            Statement::Backup(statement) => self.backup(*statement)?,
            Statement::Materialized(statement) => self.materialized(statement)?,
            Statement::Transfer(statement) => self.transfer_statement(*statement)?,
            Statement::CreateDatabase { name, if_not_exists, properties } => {
                let name = self.database_access(Privilege::Create, Some(&name))?;
                if name.is_internal() {
                    let (name, properties) = (name.name, properties.into_iter().collect());
                    Action::Commit(Change::CreateDatabase { name, properties, if_not_exists })
                } else if properties.is_empty() {
                    Action::Lance(LanceAction::CreateDatabase { name, if_not_exists })
                } else {
                    return Err(not_in_lance("a database's PROPERTIES"));
                }
            }
            Statement::DropDatabase { name, if_exists, force } => {
                match self.database_access(Privilege::Drop, Some(&name))? {
                    name if name.is_internal() => {
                        Action::Commit(Change::DropDatabase { name: name.name, if_exists, force })
                    }
                    name => Action::Lance(LanceAction::DropDatabase { name, if_exists, force }),
                }
            }
            Statement::CreateTable(table) => {
                match self.table_access(Privilege::Create, &table.name)? {
                    name if name.is_internal() => self.create_table(name.database, *table)?,
                    name => Action::Lance(self.create_lance_table(name, *table)?),
                }
            }
            Statement::DropTable { name, if_exists, force } => {
                match self.table_access(Privilege::Drop, &name)? {
                    name if name.is_internal() => self.drop_table(name, if_exists, force)?,
                    name => Action::Lance(LanceAction::DropTable { name, if_exists }),
                }
            }
            Statement::Table(statement) => self.table_statement(statement)?,
            Statement::CreateView(view) => self.create_view(*view)?,
            Statement::DropView { name, if_exists } => {
                let TableName { database, name, .. } = self.view_access(Privilege::Drop, &name)?;
                Action::Commit(Change::DropView { database, name, if_exists })
            }
            Statement::CreateFunction(function) => self.create_function(*function)?,
            Statement::DropFunction { signature, if_exists } => {
                self.drop_function(signature, if_exists)?
            }
            Statement::Use(name) => {
                Action::Use(self.database_access(Privilege::Show, Some(&name))?)
            }
            Statement::Switch { catalog } => {
                Action::Switch(self.catalog_access(Privilege::Show, Some(&catalog))?)
            }
            Statement::Set(assignments) => self.set(assignments)?,
            Statement::Show(show) => self.show(show)?,
            Statement::Describe(name) => {
                let hidden = self.shows_hidden_columns();
                let listing =
                    self.show_relation(&name, |table| nerite_system::describe(table, hidden))?;
                self.list(listing, None)?
            }
            Statement::DescribeFunction(call) => {
                let source = self.run.resolved.table_function(&call)?;
                self.list(nerite_system::describe_columns(&source.columns)?, None)?
            }
            Statement::Kill { connection_id, query_only } => {
                let connection = self.run.engine().connections.get(connection_id)?;
                if connection.caller.id != self.run.session.caller.id {
                    self.accesses.push(Access::ADMIN);
                }
                Action::Kill { connection, query_only }
            }
            Statement::KillQuery { query_id } => {
                let (owner, statement) = self.run.engine().connections.statement(&query_id)?;
                if owner != self.run.session.caller.id {
                    self.accesses.push(Access::ADMIN);
                }
                Action::KillQuery(statement)
            }
            Statement::Begin { .. } | Statement::Commit | Statement::Rollback => {
                return Err(Error::internal("a transaction's statement has nothing to bind"));
            }
            // Only the coordinator takes statements, so no session is ever behind.
            Statement::Sync => Action::Nothing,
        })
    }

    /// Notes that the statement needs `privilege` on a table or view, and gives its full name.
    pub(super) fn table_access(
        &mut self,
        privilege: Privilege,
        name: &ast::ObjectName,
    ) -> Result<TableName> {
        let name = self.run.state.place.table_name(name, &self.run.snapshot)?;
        self.accesses.push(name.access(privilege));
        Ok(name)
    }

    pub(super) fn view_access(
        &mut self,
        privilege: Privilege,
        name: &ast::ObjectName,
    ) -> Result<TableName> {
        let name = self.table_access(privilege, name)?;
        if !name.is_internal() {
            return Err(Error::unsupported("a view in a Lance catalog")
                .with_hint("a view in `internal` may read Lance tables"));
        }
        Ok(name)
    }

    /// `None` is the current database.
    pub(super) fn database_access(
        &mut self,
        privilege: Privilege,
        name: Option<&ast::DatabaseName>,
    ) -> Result<DatabaseName> {
        let name = self.run.state.place.database_name(name, &self.run.snapshot)?;
        self.accesses.push(name.access(privilege));
        Ok(name)
    }

    /// `None` is the current catalog.
    pub(super) fn catalog_access(
        &mut self,
        privilege: Privilege,
        name: Option<&str>,
    ) -> Result<String> {
        let name = self.run.state.place.catalog_of(name, &self.run.snapshot)?;
        self.accesses.push(on_catalog(privilege, &name));
        Ok(name)
    }
}

//! One client's connection: who it is, its catalog and database, its variables and its last warnings.

use std::collections::HashMap;
use std::sync::Arc;

use nerite_binder::Place;
use nerite_catalog::{CATALOG_NAME, ExternalPlace};
use nerite_cluster::Lease;
use nerite_functions::Typed;
use nerite_syntax::ast::{self, DatabaseName, Show};
use nerite_types::{Error, ErrorKind, Result, Warning};
use parking_lot::Mutex;

use crate::access::Caller;
use crate::connections::{Canceller, Connection};
use crate::interrupt::{CancelOnDrop, Interrupt};
use crate::response::{Done, Output};
use crate::statement::{Run, Transaction};
use crate::variables::Variables;
use crate::{Engine, Prepared, Response, Script, Statement};
use std::time::Duration;

const WARNINGS_MAX: usize = 1024;

pub struct Session(Arc<SessionCore>);

/// The part that a running statement shares.
pub(crate) struct SessionCore {
    pub(crate) engine: Arc<Engine>,
    pub(crate) connection: Arc<Connection>,
    pub(crate) caller: Caller,
    pub(crate) state: Mutex<SessionState>,
    /// From BEGIN to COMMIT or ROLLBACK. Dropping it rolls it back.
    pub(crate) transaction: Mutex<Option<Transaction>>,
    warnings: Mutex<Vec<Warning>>,
}

#[derive(Clone)]
pub(crate) struct SessionState {
    pub(crate) place: Place,
    /// For each external catalog, the database that SWITCH comes back to.
    last_databases: Arc<HashMap<String, String>>,
    pub(crate) variables: Variables,
    /// Literals, under lower-case names.
    pub(crate) user_variables: Arc<HashMap<String, Typed>>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, connection_id: u32, caller: Caller) -> Self {
        let connection = engine.connections.add(connection_id, caller.clone());
        let state = Mutex::new(SessionState::new(&engine, Place::default()));
        let (transaction, warnings) = Default::default();
        Self(Arc::new(SessionCore { engine, connection, caller, state, transaction, warnings }))
    }

    /// The statements of `sql`, read as this session's `sql_mode` says.
    pub fn script<'a>(&self, sql: &'a str) -> Script<'a> {
        Script::new(sql, self.0.state.lock().variables.dialect())
    }

    /// Dropping the future cancels the statement.
    pub async fn execute(&mut self, statement: Statement<'_>) -> Result<Response> {
        let is_query =
            matches!(statement.tree, ast::Statement::Query(_) | ast::Statement::Explain { .. });
        let written = (is_query && self.0.engine.cluster.is_some()).then(|| statement.written());
        let Statement { tree, text, .. } = statement;
        if !matches!(tree, ast::Statement::Show(Show::Warnings)) {
            self.clear_warnings();
        }
        self.respond(text, |core, interrupt, output| {
            Run::statement(core, interrupt, tree, written, output)
        })
        .await
    }

    /// Checks a statement's syntax, and a query's names and privileges. Nothing is run.
    pub async fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        let dialect = self.0.state.lock().variables.dialect();
        let (mut prepared, tree) = Prepared::new(sql, dialect)?;
        if !is_bound_as_a_query(&tree) {
            return Ok(prepared);
        }
        match self
            .respond(sql, |core, interrupt, output| Run::columns(core, interrupt, tree, output))
            .await
        {
            Ok(Response::Rows(rows)) => prepared.columns = rows.columns,
            Ok(Response::Done { .. }) => {}
            Err(error) if prepared.parameter_count == 0 || is_about_a_name(&error) => {
                return Err(error);
            }
            // A stand-in may be refused where its value will not be.
            Err(_) => {}
        }
        Ok(prepared)
    }

    pub(crate) fn core(&self) -> &SessionCore {
        &self.0
    }

    pub(crate) fn clear_warnings(&self) {
        self.0.warnings.lock().clear();
    }

    pub(crate) async fn respond<Work>(
        &mut self,
        text: &str,
        work: impl FnOnce(Arc<SessionCore>, Arc<Interrupt>, Output) -> Work,
    ) -> Result<Response>
    where
        Work: Future<Output = Result<Done>> + Send + 'static,
    {
        let core = &self.0;
        core.engine.lease.as_deref().map_or(Ok(()), Lease::check)?;
        let interrupt = Interrupt::new(core.engine.resources.python.statement());
        core.connection.start_statement(&interrupt, text);
        let cancel = CancelOnDrop(Arc::downgrade(&interrupt));
        let run = |output| work(Arc::clone(core), interrupt, output);
        Response::of(&core.engine.resources.threads, cancel, run).await
    }

    /// As `USE`, for a name that a protocol carries: `database` or `catalog.database`.
    pub async fn enter(&mut self, name: &str) -> Result<()> {
        let database = self.split_database_name(name);
        self.execute(Statement::new(ast::Statement::Use(database), "USE")).await.map(drop).map_err(
            |error| match error.kind() {
                kind @ ErrorKind::UnknownDatabase => Error::new(
                    kind,
                    format!("Unknown database '{name}'; SHOW DATABASES lists them"),
                ),
                _ => error,
            },
        )
    }

    /// A database's name may hold dots, so what comes before the first must be a catalog's name.
    fn split_database_name(&self, name: &str) -> DatabaseName {
        let snapshot = self.0.engine.catalog.snapshot();
        let is_whole =
            self.0.state.lock().place.external.is_none() && snapshot.database(name).is_ok();
        let is_catalog = |name| name == CATALOG_NAME || snapshot.external_catalog(name).is_ok();
        match name.split_once('.').filter(|(catalog, _)| !is_whole && is_catalog(catalog)) {
            Some((catalog, rest)) => {
                // The `mysql` client passes on the backticks of USE lake.`shop.eu`.
                let unquoted = rest.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
                let name = unquoted.unwrap_or(rest).to_owned();
                DatabaseName { catalog: Some(catalog.to_owned()), name }
            }
            None => DatabaseName { catalog: None, name: name.to_owned() },
        }
    }

    /// Rolls back, forgets variables and warnings, and keeps the user, the catalog and the database.
    pub fn reset(&mut self) {
        self.0.transaction.lock().take();
        let mut state = self.0.state.lock();
        *state = SessionState::new(&self.0.engine, state.place.clone());
        self.0.warnings.lock().clear();
    }

    /// Of the last statement.
    pub fn warning_count(&self) -> usize {
        self.0.warning_count()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.0.warnings()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.0.transaction.lock().is_some()
    }

    /// As in Doris, it is only reported: outside BEGIN, every write commits.
    pub fn autocommit(&self) -> bool {
        self.0.state.lock().variables.is_on("autocommit")
    }

    /// How long a protocol keeps the session while its client says nothing. 0 is for ever.
    pub fn idle_time_max(&self) -> Duration {
        match self.0.state.lock().variables.count("wait_timeout") {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds),
        }
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.0.connection))
    }

    /// Resolves when `KILL CONNECTION` names this session.
    pub fn killed(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        self.0.connection.killed.clone().cancelled_owned()
    }
}

fn is_bound_as_a_query(statement: &ast::Statement) -> bool {
    use ast::Statement::{Describe, DescribeFunction, Query};
    matches!(statement, Query(_) | ast::Statement::Show(_) | Describe(_) | DescribeFunction(_))
}

fn is_about_a_name(error: &Error) -> bool {
    use ErrorKind::{
        AmbiguousColumn, NoDatabaseSelected, NoPrivilege, UnknownCatalog, UnknownColumn,
        UnknownDatabase, UnknownTable,
    };
    [
        AmbiguousColumn,
        NoDatabaseSelected,
        NoPrivilege,
        UnknownCatalog,
        UnknownColumn,
        UnknownDatabase,
        UnknownTable,
    ]
    .contains(&error.kind())
}

impl Drop for Session {
    fn drop(&mut self) {
        self.0.connection.cancel_statement();
        self.0.engine.connections.remove(self.0.connection.id);
    }
}

impl SessionCore {
    pub(crate) fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        let mut kept = self.warnings.lock();
        let room = WARNINGS_MAX - kept.len();
        kept.extend(warnings.into_iter().take(room));
    }

    pub(crate) fn warning_count(&self) -> usize {
        self.warnings.lock().len()
    }

    /// Forgets the later ones, which came from work that is to be done again.
    pub(crate) fn keep_warnings(&self, count: usize) {
        self.warnings.lock().truncate(count);
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.warnings.lock().clone()
    }
}

impl SessionState {
    pub(crate) fn new(engine: &Engine, place: Place) -> Self {
        let variables = Variables::global(&engine.catalog.snapshot());
        Self { place, last_databases: Arc::default(), variables, user_variables: Arc::default() }
    }

    /// With no `database`, the one that was last used in `catalog`.
    pub(crate) fn move_to(&mut self, catalog: String, database: Option<String>) {
        if let Some(ExternalPlace { catalog, database: Some(left) }) = self.place.external.take() {
            Arc::make_mut(&mut self.last_databases).insert(catalog, left);
        }
        if catalog == CATALOG_NAME {
            self.place.internal_database = database.or(self.place.internal_database.take());
        } else {
            let database = database.or_else(|| self.last_databases.get(&catalog).cloned());
            self.place.external = Some(ExternalPlace { catalog, database });
        }
    }
}

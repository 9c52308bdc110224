//! One client's connection: who it is, its catalog and database, its variables and its last warnings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use nerite_binder::Place;
use nerite_catalog::{CATALOG_NAME, ExternalPlace};
use nerite_functions::Typed;
use nerite_syntax::ast::{self, DatabaseName, Show};
use nerite_system::StatementKind;
use nerite_types::{Error, ErrorKind, Result, Warning};
use parking_lot::Mutex;
use tracing::Instrument;

use crate::access::Caller;
use crate::connections::{Canceller, Connection};
use crate::drain::{Busy, shutting_down};
use crate::history::{Meter, OpenEntry};
use crate::interrupt::{CancelOnDrop, Interrupt};
use crate::resources::Resources;
use crate::response::{Done, Output};
use crate::statement::{Run, Transaction};
use crate::variables::Variables;
use crate::{Engine, Prepared, Response, Script, Statement};

const WARNINGS_MAX: usize = 1024;

pub struct Session {
    core: Arc<SessionCore>,
    /// Whether its statements enter the history, the log and the metrics.
    is_recorded: bool,
}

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
        let core = SessionCore { engine, connection, caller, state, transaction, warnings };
        Self { core: Arc::new(core), is_recorded: true }
    }

    pub(crate) fn unrecorded(mut self) -> Self {
        self.is_recorded = false;
        self
    }

    /// The statements of `sql`, read as this session's `sql_mode` says.
    pub fn script<'a>(&self, sql: &'a str) -> Script<'a> {
        Script::new(sql, self.core.state.lock().variables.dialect())
    }

    /// Dropping the future cancels the statement.
    pub async fn execute(&mut self, statement: Statement<'_>) -> Result<Response> {
        let is_query =
            matches!(statement.tree, ast::Statement::Query(_) | ast::Statement::Explain { .. });
        let written = (is_query && self.core.engine.cluster.is_some()).then(|| statement.written());
        let Statement { tree, text, .. } = statement;
        if !matches!(tree, ast::Statement::Show(Show::Warnings)) {
            self.clear_warnings();
        }
        let kind = match tree {
            _ if is_query => StatementKind::Query,
            ast::Statement::Write(_) => StatementKind::Write,
            _ => StatementKind::Other,
        };
        self.respond(text, Some(kind), |core, interrupt, output| {
            Run::statement(core, interrupt, tree, written, output)
        })
        .await
    }

    /// Checks a statement's syntax, and a query's names and privileges. Nothing is run.
    pub async fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        let dialect = self.core.state.lock().variables.dialect();
        let (mut prepared, tree) = Prepared::new(sql, dialect)?;
        if !is_bound_as_a_query(&tree) {
            return Ok(prepared);
        }
        match self
            .respond(sql, None, |core, interrupt, output| {
                Run::columns(core, interrupt, tree, output)
            })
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
        &self.core
    }

    pub(crate) fn clear_warnings(&self) {
        self.core.warnings.lock().clear();
    }

    /// With no `kind`, it is not recorded.
    pub(crate) async fn respond<Work>(
        &mut self,
        text: &str,
        kind: Option<StatementKind>,
        work: impl FnOnce(Arc<SessionCore>, Arc<Interrupt>, Output) -> Work,
    ) -> Result<Response>
    where
        Work: Future<Output = Result<Done>> + Send + 'static,
    {
        let (core, busy) = (&self.core, self.busy().ok_or_else(shutting_down)?);
        core.engine.check_lease()?;
        let Resources { scans, python, threads, .. } = &core.engine.resources;
        let meter = Meter::new(scans.memory());
        let interrupt = Interrupt::new(python.statement(), Arc::clone(&meter));
        core.connection.start_statement(&interrupt, text);
        let cancel = CancelOnDrop(Arc::downgrade(&interrupt));
        let kind = kind.filter(|_| self.is_recorded);
        let entry = kind.map(|kind| OpenEntry::new(core, &meter, kind, text));
        // At the highest level, so that every line that is logged has the id.
        let span = tracing::error_span!("statement", query_id = %meter.query_id);
        let run = |output| {
            let close = |outcome: &Result<Done>| entry.into_iter().for_each(|it| it.close(outcome));
            work(Arc::clone(core), interrupt, output).inspect(close).instrument(span)
        };
        Response::of(threads, meter, (cancel, busy), run).await
    }

    /// `None` if the server is draining, and the session has no transaction to finish.
    pub fn busy(&self) -> Option<Busy> {
        let engine = &self.core.engine;
        engine.busy().or_else(|| self.is_in_transaction().then(|| engine.drain.busy()))
    }

    /// Of the last statement.
    pub fn query_id(&self) -> Option<String> {
        self.core.connection.query_id()
    }

    /// The catalog, and the database if one is chosen.
    pub fn place(&self) -> (String, Option<String>) {
        let place = &self.core.state.lock().place;
        (place.catalog().to_owned(), place.database().map(str::to_owned))
    }

    /// As `USE`, for a name that a protocol carries: `database` or `catalog.database`.
    pub async fn enter(&mut self, name: &str) -> Result<()> {
        let database = self.split_database_name(name);
        let text = format!("USE {name}");
        self.execute(Statement::new(ast::Statement::Use(database), &text)).await.map(drop).map_err(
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
        let snapshot = self.core.engine.catalog.snapshot();
        let is_whole =
            self.core.state.lock().place.external.is_none() && snapshot.database(name).is_ok();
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
        self.core.transaction.lock().take();
        let mut state = self.core.state.lock();
        *state = SessionState::new(&self.core.engine, state.place.clone());
        self.core.warnings.lock().clear();
    }

    /// Of the last statement.
    pub fn warning_count(&self) -> usize {
        self.core.warning_count()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.core.warnings()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.core.transaction.lock().is_some()
    }

    /// As in Doris, it is only reported: outside BEGIN, every write commits.
    pub fn autocommit(&self) -> bool {
        self.core.state.lock().variables.is_on("autocommit")
    }

    /// How long a protocol keeps the session while its client says nothing. 0 is for ever.
    pub fn idle_time_max(&self) -> Duration {
        match self.core.state.lock().variables.count("wait_timeout") {
            0 => Duration::MAX,
            seconds => Duration::from_secs(seconds),
        }
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::clone(&self.core.connection))
    }

    /// Resolves when `KILL CONNECTION` names this session.
    pub fn killed(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        self.core.connection.killed.clone().cancelled_owned()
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

impl AsRef<Self> for Session {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.core.connection.cancel_statement();
        self.core.engine.connections.remove(self.core.connection.id);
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

//! The order of calls for one statement: resolve, bind, authorize, perform.
//!
//! Nothing before `authorize` changes anything or runs a user's code. Everything reads the one
//! snapshot taken at the start, but for a [`write`] that waits for a lock. Only the statements in
//! [`index`] authorize themselves.

mod account;
mod backup;
mod bind;
mod catalogs;
mod define;
mod distribute;
mod environment;
mod index;
mod information_schema;
mod lance;
mod load;
mod materialized;
mod perform;
mod query;
mod resolve;
mod set;
mod show;
mod show_objects;
mod show_server;
mod table;
mod table_function;
mod transfer;
mod write;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use nerite_binder::{FirstRun, References};
use nerite_catalog::Snapshot;
use nerite_ingest::Spooled;
use nerite_syntax::ast::{BackupStatement, IndexStatement, Statement};
use nerite_types::{Error, ErrorKind, Result};
use tokio_util::task::AbortOnDropHandle;

use self::bind::Action;
pub(crate) use self::load::LoadJob;
pub(crate) use self::resolve::{Resolved, source_of};
pub(crate) use self::write::Transaction;
use crate::Engine;
use crate::access::{Access, Rights};
use crate::interrupt::Interrupt;
use crate::parse::Written;
use crate::response::{Done, Output};
use crate::session::{SessionCore, SessionState};

pub(crate) struct Run {
    session: Arc<SessionCore>,
    interrupt: Arc<Interrupt>,
    snapshot: Arc<Snapshot>,
    /// The session as this statement sees it, with its SET_VAR hints applied.
    state: SessionState,
    resolved: Resolved,
    first_run: Option<FirstRun>,
    /// What `http_stream()` reads.
    upload: Option<Spooled>,
    /// What `now()` gives, since 1970.
    began_at_nanos: i64,
    /// Set for a query that workers could bind too.
    brief: Option<serde_json::Value>,
}

impl Run {
    pub(crate) async fn statement(
        session: Arc<SessionCore>,
        interrupt: Arc<Interrupt>,
        statement: Statement,
        written: Option<Written>,
        output: Output,
    ) -> Result<Done> {
        let mut run = Self::new(session, interrupt);
        run.check_fits_transaction(&statement)?;
        let references = References::of(&statement, &run.snapshot, &run.state.place);
        run.apply_hints(&references.set_vars)?;
        let _timer = run.start_timer(&statement);
        let statement = match statement {
            Statement::Begin { label } => return run.begin(label),
            Statement::Commit => return run.commit_transaction().boxed().await,
            Statement::Rollback => return Ok(run.roll_back()),
            Statement::Write(write) => {
                let name = run.state.place.table_name(&write.table, &run.snapshot)?;
                if name.is_internal() {
                    return run.write(write, name, references).boxed().await;
                }
                Statement::Write(write)
            }
            other => other,
        };
        let has_variables = references.has_variables;
        // Boxed, like the other futures that hold Lance's, to keep that of a plain statement small.
        run.resolved = run.interrupt.guard(run.resolve(&statement, references).boxed()).await?;
        run.brief = written.and_then(|written| run.brief(written, has_variables));
        let action = tokio::task::block_in_place(|| run.bind(statement))?;
        let outcome = run.perform(action, output).await;
        run.session.warn(run.interrupt.python.warnings());
        Ok(Done { affected_rows: outcome?, info: String::new() })
    }

    /// Shows a query's columns, and no rows.
    pub(crate) async fn columns(
        session: Arc<SessionCore>,
        interrupt: Arc<Interrupt>,
        query: Statement,
        output: Output,
    ) -> Result<Done> {
        let mut run = Self::new(session, interrupt);
        let references = References::of(&query, &run.snapshot, &run.state.place);
        run.apply_hints(&references.set_vars)?;
        let _timer = run.start_timer(&query);
        run.resolved = run.interrupt.guard(run.resolve(&query, references).boxed()).await?;
        if let Action::Query(bound) = tokio::task::block_in_place(|| run.bind(query))? {
            output.open(bound.columns);
        }
        Ok(Done::default())
    }

    pub(crate) fn new(session: Arc<SessionCore>, interrupt: Arc<Interrupt>) -> Self {
        let snapshot = session.engine.catalog.snapshot();
        let state = session.state.lock().clone();
        Self {
            session,
            interrupt,
            snapshot,
            state,
            resolved: Resolved::default(),
            first_run: None,
            upload: None,
            began_at_nanos: nerite_catalog::now() * 1000,
            brief: None,
        }
    }

    fn rights(&self) -> Rights<'_> {
        Rights { caller: &self.session.caller, snapshot: &self.snapshot }
    }

    fn require(&self, access: Access) -> Result<()> {
        self.rights().authorize(&[access])
    }

    fn engine(&self) -> &Engine {
        &self.session.engine
    }

    fn start_timer(&self, statement: &Statement) -> Option<AbortOnDropHandle<()>> {
        let variable = match statement {
            Statement::Write(_)
            | Statement::Commit
            | Statement::CreateTable(_)
            | Statement::Table(_)
            | Statement::Materialized(_)
            | Statement::Transfer(_) => "insert_timeout",
            // A build, a backup and a restore have deadlines of their own.
            Statement::Index(IndexStatement::WaitJob { .. }) => return None,
            Statement::Backup(statement)
                if matches!(
                    **statement,
                    BackupStatement::Backup(_) | BackupStatement::Restore(_)
                ) =>
            {
                return None;
            }
            Statement::Index(
                IndexStatement::Create(_)
                | IndexStatement::Drop { .. }
                | IndexStatement::Build { .. },
            ) if self.state.variables.is_on("lance_index_wait") => return None,
            _ => "query_timeout",
        };
        self.timer(self.state.variables.count(variable), &format!("SET {variable}"))
    }

    /// 0 is no timeout. `setting` is what raises it.
    fn timer(&self, seconds: u64, setting: &str) -> Option<AbortOnDropHandle<()>> {
        let seconds = Some(seconds).filter(|seconds| *seconds > 0)?;
        let (interrupt, setting) = (Arc::downgrade(&self.interrupt), setting.to_owned());
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let message =
                format!("the statement hit its timeout of {seconds} s; raise it with {setting}");
            if let Some(interrupt) = interrupt.upgrade() {
                interrupt.raise(Error::new(ErrorKind::Cancelled, message));
            }
        })))
    }
}

impl Drop for Run {
    /// After an error, a LIMIT or a panic, other partitions may still be inside Python or `sleep()`.
    fn drop(&mut self) {
        self.interrupt.cancel();
    }
}

//! What a session offers to the protocols that load: Stream Load and its routes, and LOAD DATA.

use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use nerite_catalog::CATALOG_NAME;
use nerite_ingest::Body;
use nerite_syntax::ast::{self, TransferStatement};
use nerite_system::{LoadRecord, StatementKind};
use nerite_types::{Access, Column, Error, Level, Privilege, Result};
use tokio::sync::oneshot;

use crate::access::Rights;
use crate::loads::{LoadName, LoadState};
use crate::response::Done;
use crate::statement::{LoadJob, Run};
use crate::{Engine, Response, Session, Statement};

pub struct LoadRequest {
    pub database: String,
    pub table: String,
    /// Under the names of Stream Load's headers.
    pub options: Vec<(String, String)>,
    /// The address of an error log, but for its id.
    pub error_log_url: String,
}

pub struct LoadReport {
    pub record: LoadRecord,
    pub is_two_phase: bool,
    /// Set if its label is another load's.
    pub existing: Option<LoadState>,
}

/// What connectors ask about a table.
pub struct TableShape {
    /// `DUPLICATE`, `UNIQUE` or `AGGREGATE`.
    pub model: &'static str,
    pub version: u64,
    /// Each with its comment and its aggregation.
    pub columns: Vec<(Column, String, Option<&'static str>)>,
}

impl Statement<'_> {
    /// The file that the client is to send, if this is LOAD DATA.
    pub fn local_file(&self) -> Option<&str> {
        let ast::Statement::Transfer(statement) = &self.tree else { return None };
        let TransferStatement::LoadData(load) = statement.as_ref() else { return None };
        Some(&load.file)
    }
}

impl Session {
    /// Dropping the future cancels the load. An error is the server's own: the load's is in its report.
    pub async fn stream_load(&mut self, request: LoadRequest, body: Body) -> Result<LoadReport> {
        let text = format!("Stream Load into {}.{}", request.database, request.table);
        let job = LoadJob::stream_load(request);
        self.perform(&text, |run| run.load(job, body).map(Ok)).await
    }

    /// For LOAD DATA. `body` is first read once the statement has been checked.
    pub async fn execute_with_file(
        &mut self,
        statement: Statement<'_>,
        body: Body,
    ) -> Result<Response> {
        self.clear_warnings();
        let Statement { tree, text, .. } = statement;
        let done = self.perform(text, |run| run.load_data(tree, body)).await?;
        Ok(Response::Done { affected_rows: done.affected_rows, info: done.info })
    }

    /// `sql` is an INSERT that reads `body` through `http_stream()`.
    pub async fn insert_from_stream(&mut self, sql: &str, body: Body) -> Result<LoadReport> {
        let mut script = self.script(sql);
        let statement = script.next().transpose()?.filter(|_| script.is_finished());
        let Some(Statement { tree: ast::Statement::Write(write), .. }) = statement else {
            return Err(Error::invalid("sql must be one INSERT .. SELECT .. FROM http_stream(..)"));
        };
        self.perform(sql, |run| run.insert_from_stream(write, body)).await
    }

    /// The second phase. Gives the load's id.
    pub async fn end_load(
        &mut self,
        database: String,
        name: LoadName,
        commits: bool,
    ) -> Result<i64> {
        let text = if commits { "Commit a load" } else { "Abort a load" };
        self.perform(text, |run| run.end_load(database, name, commits)).await
    }

    pub fn load_state(&self, database: &str, label: String) -> Result<Option<LoadState>> {
        let engine = self.require_sight_of(&[CATALOG_NAME, database])?;
        Ok(engine
            .loads
            .find(&engine.catalog, database, &LoadName::Label(label))?
            .map(|found| found.1))
    }

    pub fn table_shape(&self, database: &str, name: &str) -> Result<TableShape> {
        let snapshot = self.require_sight_of(&[CATALOG_NAME, database, name])?.catalog.snapshot();
        let table = snapshot.table(database, name)?;
        let columns = table.definition.visible_columns().map(|column| {
            (column.to_column(), column.comment.clone(), column.aggregation.map(|rule| rule.name()))
        });
        Ok(TableShape {
            model: table.definition.model.name(),
            version: table.history.latest(),
            columns: columns.collect(),
        })
    }

    fn require_sight_of(&self, path: &[&str]) -> Result<&Engine> {
        let core = self.core();
        let rights = Rights { caller: &core.caller, snapshot: &core.engine.catalog.snapshot() };
        rights.authorize(&[Access { level: Level::of(path), privilege: Privilege::Show }])?;
        Ok(&core.engine)
    }

    /// Runs `work` as a statement that has no rows to show.
    async fn perform<T, Work>(&mut self, text: &str, work: impl FnOnce(Run) -> Work) -> Result<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T>> + Send + 'static,
    {
        let (sender, outcome) = oneshot::channel();
        self.respond(text, Some(StatementKind::Load), |core, interrupt, _| {
            // Sending fails only if the client has gone.
            work(Run::new(core, interrupt)).map_ok(|value| {
                let _ = sender.send(value);
                Done::default()
            })
        })
        .await?;
        outcome.await.map_err(Error::internal)
    }
}

impl Engine {
    pub fn load_error_log(&self, id: &str) -> Result<Arc<str>> {
        self.loads.error_log(id)
    }
}

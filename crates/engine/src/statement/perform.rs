//! Carries out an authorized action. Its work can be interrupted; its commit cannot.

use std::collections::HashSet;

use futures::FutureExt;
use nerite_catalog::{Change, FunctionId, FunctionKind};
use nerite_python::FunctionRequest;
use nerite_syntax::ast::CreateMode;
use nerite_types::{Result, Warning};

use super::Run;
use super::bind::Action;
use crate::response::Output;

impl Run {
    /// Gives the number of rows written.
    pub(super) async fn perform(&self, action: Action, output: Output) -> Result<u64> {
        match action {
            Action::Query(query) => self.interrupt.guard(self.query(query, output)).await?,
            Action::Explain { mode, plan } => {
                self.interrupt.guard(self.explain(mode, plan, output)).await?
            }
            Action::ExplainWrite { mode, heading, plans } => {
                self.interrupt.guard(self.explain_write(mode, heading, plans, output)).await?
            }
            Action::Table(action) => return self.perform_table(action).boxed().await,
            Action::CreateFunction { database, mode, request, dry_run } => {
                let changes = self.define_function(database, mode, request).await?;
                if dry_run {
                    self.engine().catalog.check(changes)?;
                } else {
                    self.commit(changes).await?;
                }
            }
            Action::Commit(change) => self.commit(vec![change]).await?,
            Action::Accounts(changes) => {
                self.engine().catalog.commit(changes).await?;
                self.end_sessions_of_dropped_users();
            }
            Action::Set { assignments, values } => self.set(assignments, values).await?,
            Action::Catalog(action) => self.perform_catalog(action).boxed().await?,
            Action::Lance(action) => return self.perform_lance(action).boxed().await,
            Action::Index(statement) => self.index_statement(statement, output).boxed().await?,
            Action::Backup(action) => self.perform_backup(*action, output).boxed().await?,
            Action::Materialized(action) => self.perform_materialized(*action).boxed().await?,
            Action::Export(action) => self.export(*action, output).boxed().await?,
            Action::Use(database) => {
                self.check_database(&database).boxed().await?;
                self.move_to(database.catalog, Some(database.name));
            }
            Action::Switch(catalog) => self.move_to(catalog, None),
            Action::Kill { connection, query_only: true } => connection.cancel_statement(),
            Action::Kill { connection, query_only: false } => connection.kill(),
            Action::KillQuery(statement) => statement.cancel(),
            Action::Nothing => {}
        }
        Ok(0)
    }

    fn move_to(&self, catalog: String, database: Option<String>) {
        let mut state = self.session.state.lock();
        state.move_to(catalog, database);
        self.session.connection.note_place(&state.place);
    }

    fn end_sessions_of_dropped_users(&self) {
        let snapshot = self.engine().catalog.snapshot();
        for connection in self.engine().connections.all() {
            if snapshot.accounts().user_by_id(connection.caller.id).is_none() {
                connection.kill();
            }
        }
    }

    async fn define_function(
        &self,
        database: Option<String>,
        mode: CreateMode,
        request: FunctionRequest,
    ) -> Result<Vec<Change>> {
        let checked = self.engine().resources.python.define(FunctionId::default(), request);
        let (function, warnings) = self.interrupt.guard(checked).await?;
        self.session.warn(warnings);
        if function.kind != FunctionKind::Table && nerite_functions::kind(&function.name).is_some()
        {
            self.session.warn(vec![Warning(format!(
                "`{}` hides the built-in function of that name from every call with {} argument(s), \
                 whatever their types; give it another name to keep both",
                function.name,
                function.argument_types.len()
            ))]);
        }
        let mut changes = Vec::new();
        if mode == CreateMode::OrReplace {
            changes.push(Change::DropFunction {
                database: database.clone(),
                name: function.name.clone(),
                argument_types: function.argument_types.clone(),
                if_exists: true,
            });
        }
        let if_not_exists = mode == CreateMode::IfNotExists;
        changes.push(Change::CreateFunction { database, function, if_not_exists });
        Ok(changes)
    }

    /// Commits, and then lets go of the workers of any function that is gone.
    pub(super) async fn commit(&self, changes: Vec<Change>) -> Result<()> {
        let engine = self.engine();
        // Not the statement's snapshot: a CREATE may have spent minutes installing since then.
        let before = engine.catalog.snapshot();
        engine.catalog.commit(changes).await?;
        let remaining: HashSet<FunctionId> =
            engine.catalog.snapshot().all_functions().map(|function| function.id).collect();
        let dropped = before.all_functions().filter(|function| !remaining.contains(&function.id));
        dropped.for_each(|function| engine.resources.python.forget(function.id));
        Ok(())
    }
}

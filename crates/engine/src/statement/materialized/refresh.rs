//! Computes the rows of a materialized view.
//!
//! The query runs in the database and under the variables that it was defined with, so it gives the
//! same rows whoever asks. The view's lock is taken before the snapshot that it reads, so that an
//! older result never replaces a newer one.

use std::sync::Arc;

use futures::FutureExt;
use nerite_binder::{BoundQuery, References};
use nerite_catalog::{
    Inputs, Materialization, NONDETERMINISM_PROPERTY, Operation, Refresh, Snapshot, Table,
    TableDraft, Trigger, now,
};
use nerite_storage::{Locked, Overwrite, Staged, WriteOptions};
use nerite_types::{Error, Result, Warning};

use crate::session::SessionState;
use crate::statement::Run;

/// Those that can change what a query gives.
pub(super) const KEPT_VARIABLES: &[&str] =
    &["enable_decimal256", "enable_strict_cast", "show_hidden_columns", "time_zone"];

impl Run {
    /// A view that is about to be created, with its first rows unless they are deferred.
    pub(super) async fn built(&self, table: Table) -> Result<Table> {
        let (table, began_at) = (Arc::new(table), now());
        let materialization = Arc::clone(table.materialization()?);
        let mut run = self.for_view(Arc::clone(&self.snapshot));
        let (query, inputs) = run.bind_materialized(&table).await?;
        if materialization.trigger == Trigger::Commit && !inputs.is_exhaustive() {
            let warning = "ON COMMIT heeds only commits to the tables of catalog `internal`";
            self.session.warn([Warning(warning.to_owned())]);
        }
        let mut draft = TableDraft::on(match query {
            _ if materialization.is_deferred => table,
            query => {
                let staged = run.stage_view(table, query, None).await?;
                Arc::new(self.interrupt.guard(self.engine().storage.filled(staged)).await?)
            }
        });
        draft.edit_materialization(|materialization| match materialization.is_deferred {
            true => materialization.inputs = inputs,
            false => materialization.note_refresh(
                began_at,
                inputs,
                Refresh { ended_at: now(), error: None },
            ),
        })?;
        draft.into_table()
    }

    /// A failure leaves the old rows, and is noted for `mv_infos()`.
    pub(super) async fn refresh_materialized(
        &self,
        table: Arc<Table>,
        is_complete: Option<bool>,
    ) -> Result<()> {
        let engine = self.engine();
        let mut locked =
            self.interrupt.guard(engine.storage.lock(std::slice::from_ref(&table))).await?;
        let (began_at, snapshot) = (now(), engine.catalog.snapshot());
        let table = Arc::clone(locked.draft(table.id)?.table());
        let materialization = table.materialization()?;
        let mut inputs = materialization.inputs.as_in(&snapshot);
        let mut outcome = Ok(());
        if is_complete.unwrap_or(materialization.is_complete)
            || !materialization.is_fresh(&snapshot)
        {
            outcome = self.for_view(snapshot).overwrite(&table, &mut locked, &mut inputs).await;
        }
        if outcome.is_err() && engine.refresher.is_stopping() {
            // It keeps its turn for the next start.
            return outcome;
        }
        let refresh =
            Refresh { ended_at: now(), error: outcome.as_ref().err().map(Error::to_string) };
        (locked.draft(table.id)?).edit_materialization(|materialization| {
            materialization.note_refresh(began_at, inputs, refresh)
        })?;
        let committed = locked.commit(Vec::new()).await;
        outcome.and(committed)
    }

    /// Sets `inputs` as soon as they are known, even if the query then fails.
    async fn overwrite(
        mut self,
        table: &Arc<Table>,
        locked: &mut Locked,
        inputs: &mut Inputs,
    ) -> Result<()> {
        let query;
        (query, *inputs) = self.bind_materialized(table).await?;
        let staged = self.stage_view(Arc::clone(table), query, Some(Overwrite::All)).await?;
        self.interrupt.guard(locked.apply(staged)).await
    }

    /// It shares this statement's interrupt, and raises it when it is dropped.
    fn for_view(&self, snapshot: Arc<Snapshot>) -> Self {
        let state = SessionState::new(self.engine(), Default::default());
        let (session, interrupt) = (Arc::clone(&self.session), Arc::clone(&self.interrupt));
        Self {
            session,
            interrupt,
            snapshot,
            state,
            resolved: Default::default(),
            first_run: None,
            upload: None,
            began_at_nanos: self.began_at_nanos,
            brief: None,
        }
    }

    async fn bind_materialized(&mut self, table: &Table) -> Result<(BoundQuery, Inputs)> {
        let materialization = table.materialization()?;
        let (references, statement, place) =
            References::of_view(&materialization.view, &self.snapshot)?;
        self.state.place = place;
        for name in KEPT_VARIABLES {
            self.state.variables.set(name, materialization.variables.get(*name).cloned());
        }
        self.apply_hints(&references.set_vars)?;
        refuse_listings(&references)?;
        let is_exhaustive = is_steady(materialization, &references, &self.snapshot)?
            && references.external_tables.is_empty()
            && references.table_functions.iter().all(|call| call.name == "numbers");
        let calls = Vec::from_iter(references.calls.iter().map(|(name, _)| name.clone()));
        self.resolved = self.interrupt.guard(self.resolve(&statement, references).boxed()).await?;
        let (query, read) = self.with_binder(|binder| {
            Ok((binder.bind_materialized(&materialization.view)?, binder.tables_read()))
        })?;
        let relations: Vec<_> = (read.into_iter().filter(|read| read.name.is_internal()))
            .map(|read| (read.name.database, read.name.name))
            .collect();
        let is_itself = |(database, name): &(String, String)| {
            self.snapshot.table(database, name).is_ok_and(|read| read.id == table.id)
        };
        if relations.iter().any(is_itself) {
            let name = &table.name;
            return Err(Error::invalid(format!(
                "materialized view '{name}' reads itself; rename it"
            )));
        }
        Ok((query, Inputs::new(&self.snapshot, relations, calls, is_exhaustive)))
    }

    async fn stage_view(
        &self,
        table: Arc<Table>,
        query: BoundQuery,
        overwrite: Option<Overwrite>,
    ) -> Result<Staged> {
        let positions = Vec::from_iter(0..query.columns.len());
        let rows = self.with_binder(|binder| binder.bind_rows_of(query, &table, &positions))?;
        let options = WriteOptions { overwrite, ..WriteOptions::new(Operation::Refresh) };
        self.stage(table, options, rows).await
    }
}

/// A refresh may run as root, to whom these would show more than to the view's readers.
fn refuse_listings(references: &References) -> Result<()> {
    let lists =
        references.external_tables.keys().any(|table| table.name.is_in_information_schema())
            || references.table_functions.iter().any(|call| call.name == "mv_infos");
    match lists {
        true => Err(Error::unsupported("information_schema or mv_infos() in a materialized view")
            .with_hint("use a plain view")),
        false => Ok(()),
    }
}

/// Whether the same tables always give the same rows. Fails if not, unless the view allows it.
fn is_steady(view: &Materialization, references: &References, snapshot: &Snapshot) -> Result<bool> {
    if references.has_variables {
        return Err(Error::unsupported("a variable in a materialized view")
            .with_hint("write its value in the query"));
    }
    let Some(name) = references.unsteady_call(snapshot) else { return Ok(true) };
    if view
        .properties
        .get(NONDETERMINISM_PROPERTY)
        .is_some_and(|on| on.eq_ignore_ascii_case("true"))
    {
        return Ok(false);
    }
    Err(Error::invalid(format!(
        "`{name}` is not deterministic, so a materialized view may call it only with the property \
         '{NONDETERMINISM_PROPERTY}' = 'true'; a Python function may instead be made 'immutable'"
    )))
}

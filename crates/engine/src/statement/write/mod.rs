//! INSERT, UPDATE, DELETE and TRUNCATE on the tables of the built-in catalog.
//!
//! Invariants:
//! - A write that changes stored rows according to what they hold takes its table's lock before the
//!   snapshot that it reads, so it loses no other write. In a transaction, COMMIT checks instead.
//! - Any other write stages its rows with no lock. If they then conflict, it runs again under the
//!   lock, where nothing can conflict with it.
//! - Nothing waits for a lock while it holds Python workers.

mod bad_rows;
mod bind;
mod convert;
mod receipt;
mod stage;
mod transaction;

use std::sync::Arc;

use futures::FutureExt;
use nerite_binder::{References, TableName};
use nerite_catalog::{Operation, Table, TableModel};
use nerite_storage::{Locked, Staged};
use nerite_syntax::ast::{InsertSource, Write};
use nerite_types::{Error, ErrorKind, Result};

use self::bind::Work;
pub(super) use self::bind::{partial_update, partition_ids};
pub(super) use self::convert::{Conversion, Converted};
use self::receipt::Receipt;
pub(crate) use self::transaction::Transaction;
use super::Run;
use super::bind::Binding;
use crate::access::Privilege;
use crate::response::Done;

/// How often a name may come to mean another table while a write waits for its lock.
const LOCK_ATTEMPTS_MAX: usize = 8;
/// A list of values this short is bound sooner than other tasks can be moved off the thread.
const QUICK_BIND_BYTES_MAX: usize = 4 << 10;

impl Run {
    pub(super) async fn write(
        &mut self,
        write: Box<Write>,
        name: TableName,
        references: References,
    ) -> Result<Done> {
        self.require(name.access(Privilege::Load))?;
        let table = Arc::clone(self.written_table(&name)?);
        let label = write.as_insert().and_then(|insert| insert.label.clone());
        if let Some(label) = &label {
            self.snapshot.database(&name.database)?.check_label(label)?;
        }
        if self.session.transaction.lock().is_some() {
            return self.defer(write, &name, table, references).boxed().await;
        }
        let receipt = Receipt::new(label.clone());
        let also = || label.iter().map(|label| receipt.use_label(&name.database, label)).collect();
        let done = |affected_rows| receipt.committed(affected_rows);
        if !reads_what_it_changes(&write, &table, references.tables.contains(&name))
            && let Work::Rows { options, rows } = self.prepare(&write, &table, references).await?
        {
            let warning_count = self.session.warning_count();
            let staged = self.stage(table, options, rows).await?;
            let affected_rows = affected_rows(&write, &staged);
            match self.engine().storage.commit(staged, also(), self.interrupt.raised()).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    self.session.keep_warnings(warning_count);
                }
                outcome => return outcome.map(|()| done(affected_rows)),
            }
        }
        let (mut locked, table) = self.lock_named(&name).await?;
        let affected_rows = self.write_on_draft(&write, &table, &mut locked).boxed().await?;
        locked.commit(also()).await?;
        Ok(done(affected_rows))
    }

    pub(super) fn written_table(&self, name: &TableName) -> Result<&Arc<Table>> {
        let table = self.snapshot.table(&name.database, &name.name)?;
        table.refuse_if_materialized("writing")?;
        Ok(table)
    }

    /// Locks the table that has this name once the lock is held.
    async fn lock_named(&mut self, name: &TableName) -> Result<(Locked, Arc<Table>)> {
        let mut table = Arc::clone(self.written_table(name)?);
        for _ in 0..LOCK_ATTEMPTS_MAX {
            let wanted = [table];
            let locked = self.interrupt.guard(self.engine().storage.lock(&wanted)).await;
            self.snapshot = self.engine().catalog.snapshot();
            table = Arc::clone(self.written_table(name)?);
            if table.id == wanted[0].id {
                return Ok((locked?, table));
            }
        }
        Err(table.conflict())
    }

    /// Runs the statement from its start, and gives the number of rows that it affects.
    async fn write_on_draft(
        &mut self,
        write: &Write,
        table: &Table,
        locked: &mut Locked,
    ) -> Result<u64> {
        let table = Arc::clone(locked.draft(table.id)?.table());
        self.snapshot = self.engine().catalog.snapshot();
        // An INSERT's query goes on reading what is committed, as it did the first time.
        if write.as_insert().is_none() {
            self.snapshot = Arc::new(self.snapshot.with_table(Arc::clone(&table))?);
        }
        let references = References::of_write(write, &self.snapshot, &self.state.place);
        match self.prepare(write, &table, references).await? {
            Work::Rows { options, rows } => {
                let staged = self.stage(table, options, rows).await?;
                let affected_rows = affected_rows(write, &staged);
                self.interrupt.guard(locked.apply(staged)).await?;
                Ok(affected_rows)
            }
            Work::Truncate(partitions) => {
                let draft = locked.draft(table.id)?;
                draft.note(Operation::Truncate);
                partitions.into_iter().try_for_each(|id| draft.truncate_partition(id).map(drop))?;
                Ok(0)
            }
        }
    }

    /// Resolves, binds and authorizes.
    async fn prepare(
        &mut self,
        write: &Write,
        table: &Arc<Table>,
        references: References,
    ) -> Result<Work> {
        let is_list = write
            .as_insert()
            .is_some_and(|insert| matches!(insert.source, InsertSource::Values(_)));
        let is_quick =
            is_list && write.text_bytes <= QUICK_BIND_BYTES_MAX && !references.has_queries;
        if !is_quick {
            let opening = self.open_sources(references).map(Ok).boxed();
            self.resolved = self.interrupt.guard(opening).await?;
        }
        let bind = || self.bind_with(|binding: &mut Binding| binding.work(write, table));
        if is_quick { bind() } else { tokio::task::block_in_place(bind) }
    }
}

fn reads_what_it_changes(write: &Write, table: &Table, reads_its_table: bool) -> bool {
    write.as_insert().is_none_or(|insert| {
        let only_adds =
            insert.overwrite.is_none() && table.definition.model == TableModel::Duplicate;
        reads_its_table && !only_adds
    })
}

fn affected_rows(write: &Write, staged: &Staged) -> u64 {
    if write.as_insert().is_some() { staged.row_count() } else { staged.read_row_count() }
}

pub(super) fn not_in_transaction(what: &str) -> Error {
    Error::unsupported(format_args!("{what} inside a transaction"))
        .with_hint("ROLLBACK could not undo it, so COMMIT or ROLLBACK first")
}

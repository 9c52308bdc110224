//! What falls due by the clock: old versions, partitions by date, the recycle bin, labels and
//! prepared loads.

use std::sync::Arc;
use std::time::Duration;

use nerite_catalog::{Change, Micros, Operation, RECOVERY_MICROS, Step, Table, TableDraft};
use nerite_types::{ErrorKind, Result};

use crate::Storage;
use crate::compaction::Effort;

/// One table's long write must not hold up the others' upkeep. Its own is tried again next time.
const LOCK_WAIT_MAX: Duration = Duration::from_secs(5);

impl Storage {
    /// Does all that is due at `now`, and starts the compactions that are. Failures are logged.
    pub async fn maintain(&self, now: Micros) {
        let snapshot = self.catalog.snapshot();
        let changes = vec![Change::Purge(snapshot.overdue_drops(now)), Change::ExpireLabels(now)];
        let tables: Vec<_> = snapshot.tables().map(|(_, table)| Arc::clone(table)).collect();
        drop(snapshot);
        if let Err(error) = self.catalog.commit(changes).await {
            tracing::warn!("cannot empty the recycle bin yet: {error}");
        }
        self.abort_expired_loads(now).await;
        for table in tables {
            let expired = self.when_due(&table, |draft| expire(draft, now)).await;
            let tend = |draft: &mut TableDraft| {
                draft.note(Operation::Retention);
                draft.tend_partitions(now)
            };
            if let Err(error) = expired.and(self.when_due(&table, tend).await)
                && error.kind() != ErrorKind::UnknownTable
            {
                tracing::warn!(table = table.name, "upkeep will be tried again: {error}");
            }
            // What has just expired may make a compaction due.
            if let Ok((_, current)) = self.catalog.snapshot().current(&table) {
                self.compact_if_due(current, Effort::Periodic);
            }
        }
        self.forget_dropped_tables();
        self.forget_replaced_segments();
    }

    /// Otherwise a table that is only ever rewritten would fill the caches, however small it is.
    fn forget_replaced_segments(&self) {
        let snapshot = self.catalog.snapshot();
        let partitions = snapshot.tables().flat_map(|(_, table)| &table.partitions);
        let parts = partitions.flat_map(|partition| &partition.parts);
        self.reader.keep_only(&parts.map(|part| part.segment.id).collect());
    }

    /// Takes the lock only if `work` has something to do.
    async fn when_due(
        &self,
        table: &Arc<Table>,
        work: impl Fn(&mut TableDraft) -> Result<()>,
    ) -> Result<()> {
        let mut trial = TableDraft::on(Arc::clone(table));
        work(&mut trial)?;
        if trial.is_empty() {
            return Ok(());
        }
        let turn = tokio::time::timeout(LOCK_WAIT_MAX, self.lock(std::slice::from_ref(table)));
        let Ok(locked) = turn.await else { return Ok(()) };
        let mut locked = locked?;
        work(locked.draft(table.id)?)?;
        locked.commit(Vec::new()).await
    }
}

pub(crate) fn expire(draft: &mut TableDraft, now: Micros) -> Result<()> {
    let table = draft.table();
    let horizon = table.history.horizon(now - table.definition.retention_micros());
    let recycled_by = now - RECOVERY_MICROS;
    match table.has_expired(horizon, recycled_by) {
        true => draft.step(Step::Expire { horizon, recycled_by }),
        false => Ok(()),
    }
}

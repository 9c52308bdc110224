//! The way in for writes: stage rows for a table, and commit them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryPool;
use nerite_catalog::{Catalog, Table, TableId};
use nerite_types::Result;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::commit::Queue;
use crate::compaction::Compactor;
use crate::reader::SegmentReader;
use crate::write::AutoIncrement;
use crate::{Scans, WriteOptions, Writer};

/// Clones share everything.
#[derive(Debug, Clone)]
pub struct Storage {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) reader: Arc<SegmentReader>,
    /// Pays for merges and compactions.
    pub(crate) memory: Arc<dyn MemoryPool>,
    /// Lets one long compaction run at a time, so that queries keep the other cores.
    pub(crate) long_compactions: Arc<Semaphore>,
    pub(crate) background: TaskTracker,
    tables: Arc<Mutex<HashMap<TableId, Arc<TableState>>>>,
}

/// What the writers of one table share in memory.
#[derive(Debug, Default)]
pub(crate) struct TableState {
    /// Held from before a draft begins until it has committed. Waiters go in turn.
    pub(crate) lock: Arc<tokio::sync::Mutex<()>>,
    pub(crate) queue: Queue,
    pub(crate) auto_increment: AutoIncrement,
    pub(crate) compactor: Compactor,
}

impl Storage {
    /// There must be just one `Storage` for a catalog. `scans` are of the catalog's store.
    pub fn new(catalog: Arc<Catalog>, scans: &Scans) -> Self {
        Self {
            memory: scans.memory(),
            reader: Arc::clone(&scans.reader),
            catalog,
            long_compactions: Arc::new(Semaphore::new(1)),
            background: TaskTracker::new(),
            tables: Arc::default(),
        }
    }

    /// `table` is the one that the statement was bound on.
    pub fn writer(
        &self,
        table: Arc<Table>,
        options: WriteOptions,
        context: &TaskContext,
    ) -> Result<Writer> {
        Writer::new(Arc::clone(self.catalog.store()), self.state(table.id), table, options, context)
    }

    pub(crate) fn state(&self, id: TableId) -> Arc<TableState> {
        // A table that is still to be created has no id, and no other writer.
        if id == TableId::default() {
            return Arc::default();
        }
        Arc::clone(self.tables.lock().entry(id).or_default())
    }

    pub(crate) fn forget_dropped_tables(&self) {
        let existing: HashSet<_> = self.catalog.snapshot().tables().map(|(_, it)| it.id).collect();
        self.tables
            .lock()
            .retain(|id, state| existing.contains(id) || Arc::strong_count(state) > 1);
    }
}

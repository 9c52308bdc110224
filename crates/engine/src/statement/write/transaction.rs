//! BEGIN, COMMIT and ROLLBACK.
//!
//! Each write is staged as it comes, against what is committed then, and holds no lock. COMMIT
//! locks all the tables and applies the writes in order. One that conflicts with another session's
//! runs again there, in the session as it was. So does any UPDATE or DELETE of a table that the
//! transaction has already written: what it sees must not depend on whether it met a conflict.
//!
//! Invariant: an UPDATE or DELETE never reaches a row that another session added after it was sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use nerite_binder::{FirstRun, References, TableName};
use nerite_catalog::{Labels, Operation, Table};
use nerite_storage::{Locked, Staged};
use nerite_syntax::ast::{Statement, Write};
use nerite_types::{Error, ErrorKind, Result};
use tokio_util::task::AbortOnDropHandle;

use super::bind::Work;
use super::receipt::Receipt;
use super::{affected_rows, not_in_transaction, reads_what_it_changes};
use crate::Busy;
use crate::response::Done;
use crate::session::SessionState;
use crate::statement::Run;

const WRITES_MAX: usize = 10_000;
/// The statements are kept, in case they must run again.
const TEXT_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Transaction {
    receipt: Receipt,
    /// An error once they have been given up.
    writes: Result<Vec<Deferred>>,
    text_bytes: usize,
    /// Each with its database.
    labels: BTreeSet<(String, String)>,
    _timer: Option<AbortOnDropHandle<()>>,
    _busy: Busy,
}

struct Deferred {
    write: Box<Write>,
    state: SessionState,
    table: Arc<Table>,
    /// `None` for TRUNCATE, which has nothing to prepare.
    staged: Option<Arc<Staged>>,
    /// Whether an earlier write of the transaction is to the same table.
    follows_own_write: bool,
    /// Whether it is an INSERT that replaces rows according to what its table holds.
    rereads: bool,
}

impl Run {
    /// As in Doris, a second BEGIN changes nothing.
    pub(in crate::statement) fn begin(&self, label: Option<String>) -> Result<Done> {
        if let Some(label) = &label {
            // Whether it has been used depends on the database of the first write.
            Labels::default().check_unused(label)?;
        }
        let mut current = self.session.transaction.lock();
        let transaction = current.get_or_insert_with(|| Transaction {
            receipt: Receipt::new(label),
            writes: Ok(Vec::new()),
            text_bytes: 0,
            labels: BTreeSet::new(),
            _timer: self.start_transaction_timer(),
            _busy: self.engine().drain.busy(),
        });
        Ok(transaction.receipt.pending(0))
    }

    pub(in crate::statement) fn roll_back(&self) -> Done {
        let transaction = self.session.transaction.lock().take();
        transaction.map_or_else(Done::default, |transaction| transaction.receipt.rolled_back())
    }

    /// Ends the transaction, whether or not it succeeds.
    pub(in crate::statement) async fn commit_transaction(&mut self) -> Result<Done> {
        let transaction = self.session.transaction.lock().take();
        let Some(Transaction { receipt, writes, labels, .. }) = transaction else {
            return Ok(Done::default());
        };
        let writes = writes?;
        if !writes.is_empty() {
            let locked = self.apply_all(&writes).await;
            let locked =
                locked.map_err(|error| error.with_hint("the transaction was rolled back"))?;
            let also = labels.iter().map(|(database, label)| receipt.use_label(database, label));
            locked.commit(also.collect()).await?;
        }
        Ok(receipt.committed(0))
    }

    pub(in crate::statement) fn check_fits_transaction(&self, statement: &Statement) -> Result<()> {
        use Statement::{
            Begin, Commit, Describe, DescribeFunction, Explain, ExplainWrite, Kill, KillQuery,
            Query, Rollback, Set, Show, Switch, Sync, Use,
        };
        match statement {
            _ if self.session.transaction.lock().is_none() => Ok(()),
            Query(_) | Explain { .. } | ExplainWrite { .. } | Show(_) | Describe(_) => Ok(()),
            DescribeFunction(_) | Set(_) | Use(_) | Switch { .. } | Kill { .. } | Sync => Ok(()),
            KillQuery { .. } | Begin { .. } | Commit | Rollback => Ok(()),
            Statement::Write(write) => {
                match self.state.place.table_name(&write.table, &self.snapshot)?.is_internal() {
                    true => Ok(()),
                    false => Err(not_in_transaction("writing to a Lance table")),
                }
            }
            _ => Err(not_in_transaction("a statement other than a query or a write")),
        }
    }

    pub(super) async fn defer(
        &mut self,
        write: Box<Write>,
        name: &TableName,
        table: Arc<Table>,
        references: References,
    ) -> Result<Done> {
        let labels = self.with_transaction(|transaction| transaction.admit(&write, name))?;
        let used = self.snapshot.database(&name.database)?;
        labels.iter().try_for_each(|(_, label)| used.check_label(label))?;
        let rereads = write.as_insert().is_some()
            && reads_what_it_changes(&write, &table, references.tables.contains(name));
        let staged = match self.prepare(&write, &table, references).await? {
            Work::Rows { options, rows } => {
                Some(Arc::new(self.stage(Arc::clone(&table), options, rows).await?))
            }
            Work::Truncate(_) => None,
        };
        let affected_rows = staged.as_ref().map_or(0, |staged| affected_rows(&write, staged));
        self.with_transaction(|transaction| {
            transaction.text_bytes += write.text_bytes;
            let writes = transaction.writes.as_mut().map_err(|error| error.clone())?;
            let follows_own_write = writes.iter().any(|earlier| earlier.table.id == table.id);
            let state = self.state.clone();
            writes.push(Deferred { write, state, table, staged, follows_own_write, rereads });
            transaction.labels.extend(labels);
            Ok(transaction.receipt.pending(affected_rows))
        })
    }

    fn with_transaction<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let ended = || Error::new(ErrorKind::Cancelled, "the transaction has been rolled back");
        work(self.session.transaction.lock().as_mut().ok_or_else(ended)?)
    }

    async fn apply_all(&mut self, writes: &[Deferred]) -> Result<Locked> {
        let tables: BTreeMap<_, _> =
            writes.iter().map(|write| (write.table.id, Arc::clone(&write.table))).collect();
        let tables: Vec<_> = tables.into_values().collect();
        let mut locked = self.interrupt.guard(self.engine().storage.lock(&tables)).await?;
        for run in writes.chunk_by(|earlier, later| earlier.joins(later)) {
            let staged: Vec<_> = run.iter().filter_map(|write| write.staged.clone()).collect();
            // Many small INSERTs make one segment. If that fails, one by one shows which is at fault.
            if run.len() > 1
                && let Some(joined) = Staged::joined(&staged)
                && self.interrupt.guard(locked.apply(joined)).await.is_ok()
            {
                continue;
            }
            for write in run {
                self.apply(write, &mut locked).await?;
            }
        }
        Ok(locked)
    }

    async fn apply(&mut self, deferred: &Deferred, locked: &mut Locked) -> Result<()> {
        let Deferred { write, state, table, staged, follows_own_write, rereads } = deferred;
        self.snapshot = self.engine().catalog.snapshot();
        let committed = Arc::clone(self.snapshot.current(table)?.1);
        let others_wrote = committed.history.latest() != table.history.latest();
        let is_stale = match write.as_insert() {
            Some(_) => *rereads && others_wrote,
            None => *follows_own_write,
        };
        if let Some(staged) = staged.as_ref().filter(|_| !is_stale) {
            match self.interrupt.guard(locked.apply_shared(Arc::clone(staged))).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                outcome => return outcome,
            }
        }
        self.state = state.clone();
        let name = self.state.place.table_name(&write.table, &self.snapshot)?;
        let matches_rows = write.as_insert().is_none() && staged.is_some();
        if self.written_table(&name)?.id != table.id
            || (matches_rows && may_be_rewritten(table, &committed))
        {
            return Err(table.conflict());
        }
        self.first_run = others_wrote
            .then(|| FirstRun { table: Arc::clone(table), committed: committed.history.latest() });
        self.write_on_draft(write, table, locked).await.map(drop)
    }

    /// Staged writes keep files from being deleted, so a forgotten transaction must let go of them.
    fn start_transaction_timer(&self) -> Option<AbortOnDropHandle<()>> {
        let seconds = self.state.variables.count("insert_timeout");
        let session = Arc::downgrade(&self.session);
        let expire = async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            let message = format!(
                "the transaction hit its timeout of {seconds} s, and was rolled back; end it with \
                 ROLLBACK, and raise the timeout with SET insert_timeout"
            );
            if let Some(session) = session.upgrade()
                && let Some(transaction) = session.transaction.lock().as_mut()
            {
                transaction.writes = Err(Error::new(ErrorKind::Cancelled, message));
            }
        };
        (seconds > 0).then(|| AbortOnDropHandle::new(tokio::spawn(expire)))
    }
}

/// After an ALTER that rewrites it, nothing tells a table's old rows from its new ones.
fn may_be_rewritten(earlier: &Table, now: &Table) -> bool {
    let mut since = earlier.history.latest() + 1..=now.history.latest();
    !Arc::ptr_eq(&earlier.definition, &now.definition)
        && since.any(|version| {
            now.history.commit(version).is_none_or(|commit| commit.operation == Operation::Alter)
        })
}

impl Deferred {
    fn inserts_into(&self, table: &Table) -> bool {
        self.table.id == table.id && self.write.as_insert().is_some() && !self.rereads
    }

    fn joins(&self, later: &Self) -> bool {
        self.inserts_into(&later.table) && later.inserts_into(&self.table)
    }
}

impl Transaction {
    /// Checks that there is room for `write`, and gives the labels that it would use.
    fn admit(&self, write: &Write, name: &TableName) -> Result<Vec<(String, String)>> {
        let writes = self.writes.as_ref().map_err(Error::clone)?;
        if writes.len() >= WRITES_MAX || self.text_bytes + write.text_bytes > TEXT_BYTES_MAX {
            let message = format!(
                "a transaction can hold {WRITES_MAX} writes and {} MiB of their text; \
                 COMMIT, and begin another",
                TEXT_BYTES_MAX >> 20
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let in_database = |label: &String| (name.database.clone(), label.clone());
        let own = write.as_insert().and_then(|insert| insert.label.as_ref()).map(in_database);
        if let Some((_, label)) = own.as_ref().filter(|own| self.labels.contains(own)) {
            let message = format!("Label [{label}] has already been used in this transaction");
            return Err(Error::new(ErrorKind::LabelUsed, message));
        }
        Ok(self.receipt.label.iter().map(in_database).chain(own).collect())
    }
}

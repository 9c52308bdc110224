//! One statement's workers for one function, shared by all its call sites and accumulators.
//!
//! Invariants:
//! - A caller holds a worker for one round trip and never two at once, so sharing cannot deadlock.
//! - Once a worker is lost, every later call fails: no aggregate goes on without its states.
//! - A slot gets its process on first use, so a one-row call starts one worker on any machine.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::FieldRef;
use datafusion::logical_expr::{Signature, Volatility};
use nerite_catalog::Function;
use nerite_types::{Column, Error, Result, SqlType};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use crate::pool::Pool;
use crate::process::Process;
use crate::usage::Usage;
use crate::wire::{Malformed, Message, Operation, Reply};
use crate::worker::{Fault, Worker};
use crate::{blocking, cancelled_error, definition, function_error};

pub(crate) struct Lease {
    pool: Arc<Pool>,
    function: Arc<Function>,
    cancellation: CancellationToken,
    state: Mutex<State>,
    slot_freed: Condvar,
}

#[derive(Default)]
struct State {
    slots: Vec<Slot>,
    permits: Option<OwnedSemaphorePermit>,
    tables_opened: i64,
    loss: Option<Error>,
    bypasses_idle: bool,
    usage: Usage,
}

#[derive(Default)]
struct Slot {
    /// Absent before first use, and while a caller has it.
    worker: Option<Worker>,
    is_busy: bool,
    /// What to kill in order to interrupt the caller.
    running: Option<Arc<Process>>,
    open_tables: usize,
    latest_table: i64,
    /// Requests that have no reply, sent ahead of the next call.
    deferred: Vec<Message>,
}

/// Names one accumulator's states, which all live in one worker.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Table {
    slot: usize,
    pub(crate) id: i64,
}

impl Lease {
    pub(crate) fn new(
        pool: Arc<Pool>,
        function: Arc<Function>,
        cancellation: CancellationToken,
    ) -> Arc<Self> {
        let (state, slot_freed) = Default::default();
        Arc::new(Self { pool, function, cancellation, state, slot_freed })
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// DataFusion tells expressions apart by name, and has rewrites for the names of its own
    /// functions. The id keeps ours clear of both.
    pub(crate) fn udf_name(&self) -> String {
        format!("{}#{}", self.function.name, self.function.id)
    }

    pub(crate) fn udf_signature(&self) -> Signature {
        match self.function.argument_types.as_slice() {
            [] => Signature::nullary(Volatility::Volatile),
            types => Signature::exact(
                types.iter().map(SqlType::to_arrow).collect(),
                Volatility::Volatile,
            ),
        }
    }

    pub(crate) fn udf_result(&self) -> FieldRef {
        let Function { return_type, always_nullable, .. } = self.function();
        Arc::new(Column::new(self.udf_name(), return_type.clone(), *always_nullable).to_arrow())
    }

    pub(crate) fn workers_max(&self) -> usize {
        definition::pool_size(&self.function).unwrap_or(usize::MAX)
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.state.lock().permits.is_some()
    }

    pub(crate) fn grant(&self, permits: OwnedSemaphorePermit) {
        let mut state = self.state.lock();
        state.slots.resize_with(permits.num_permits(), Slot::default);
        state.permits = Some(permits);
    }

    /// For a function that has no id yet: it neither takes an idle worker nor leaves one.
    pub(crate) fn bypass_idle_workers(&self) {
        self.state.lock().bypasses_idle = true;
    }

    /// The token is cancelled first, so a caller that is not yet running sees that instead.
    pub(crate) fn interrupt(&self) {
        self.cancellation.cancel();
        let state = self.state.lock();
        state.slots.iter().filter_map(|slot| slot.running.as_deref()).for_each(Process::kill);
        self.slot_freed.notify_all();
    }

    /// Takes the least used worker, and among equals the one chosen longest ago. So the partitions
    /// of one phase land on different workers, even while the phase before is still finishing.
    pub(crate) fn open_table(&self) -> Result<Table> {
        let state = &mut *self.state.lock();
        let slots = state.slots.iter_mut().enumerate();
        let (index, slot) = slots
            .min_by_key(|(_, slot)| (slot.open_tables, slot.latest_table))
            .ok_or_else(not_leased)?;
        state.tables_opened += 1;
        slot.open_tables += 1;
        slot.latest_table = state.tables_opened;
        Ok(Table { slot: index, id: state.tables_opened })
    }

    /// Frees the table's first `count` states before its worker does anything else. Never blocks.
    pub(crate) fn destroy(&self, table: Table, count: usize) {
        let request = Message::request(Operation::Destroy, table.id, 0..count, false);
        self.state.lock().slots[table.slot].deferred.push(request);
    }

    pub(crate) fn close_table(&self, table: Table) {
        self.state.lock().slots[table.slot].open_tables -= 1;
    }

    /// One round trip, to the table's worker or to any that is free.
    pub(crate) fn call<T>(
        &self,
        table: Option<Table>,
        request: Message,
        read: impl FnOnce(&mut Reply) -> Result<T, Malformed>,
    ) -> Result<T> {
        self.with_worker(table.map(|table| table.slot), |worker| {
            let (rows, start) = (request.input_rows, Instant::now());
            let outcome = worker.call(request, read);
            self.state.lock().usage.add_round_trip(rows, start.elapsed());
            outcome
        })
    }

    /// Counts rows whose exceptions `on_error` has turned into NULL. `first` describes one of them.
    pub(crate) fn note_failed_rows(&self, count: u64, first: &str) {
        self.state.lock().usage.add_failed_rows(count, first);
    }

    pub(crate) fn usage(&self) -> Usage {
        self.state.lock().usage.clone()
    }

    pub(crate) fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.state.lock().usage)
    }

    pub(crate) fn add_usage(&self, usage: &Usage) {
        self.state.lock().usage.add(usage);
    }

    fn with_worker<T>(
        &self,
        wanted: Option<usize>,
        work: impl FnOnce(&mut Worker) -> Result<T, Fault>,
    ) -> Result<T> {
        blocking(|| {
            let (index, mut state) = self.wait_for_slot(wanted)?;
            let slot = &mut state.slots[index];
            let mut worker = slot.worker.take();
            let deferred = std::mem::take(&mut slot.deferred);
            slot.is_busy = true;
            slot.running = worker.as_ref().map(Worker::process);
            drop(state);

            let outcome = self.ready(index, &mut worker).and_then(|worker| {
                deferred.into_iter().try_for_each(|request| worker.send(request))?;
                work(worker)
            });

            let mut state = self.state.lock();
            let outcome = outcome.map_err(|fault| match fault {
                Fault::User(detail) => function_error(&self.function, detail),
                Fault::Lost(detail) => {
                    worker = None;
                    let process = state.slots[index].running.as_deref();
                    let error = match process.and_then(Process::kill_reason) {
                        _ if self.cancellation.is_cancelled() => cancelled_error(),
                        Some(reason) => reason.clone(),
                        None => function_error(&self.function, detail),
                    };
                    state.loss.get_or_insert(error).clone()
                }
            });
            let slot = &mut state.slots[index];
            (slot.worker, slot.is_busy, slot.running) = (worker, false, None);
            self.slot_freed.notify_all();
            outcome
        })
    }

    fn wait_for_slot(&self, wanted: Option<usize>) -> Result<(usize, MutexGuard<'_, State>)> {
        let mut state = self.state.lock();
        loop {
            if let Some(loss) = &state.loss {
                return Err(loss.clone());
            }
            if self.cancellation.is_cancelled() {
                return Err(cancelled_error());
            }
            if state.slots.is_empty() {
                return Err(not_leased());
            }
            let is_free =
                |&index: &usize| !state.slots[index].is_busy && wanted.is_none_or(|w| w == index);
            match (0..state.slots.len()).find(is_free) {
                Some(index) => return Ok((index, state)),
                None => self.slot_freed.wait(&mut state),
            }
        }
    }

    fn ready<'a>(
        &self,
        index: usize,
        worker: &'a mut Option<Worker>,
    ) -> Result<&'a mut Worker, Fault> {
        match worker {
            Some(worker) => Ok(worker),
            None => Ok(worker.insert(self.check_out(index)?)),
        }
    }

    fn check_out(&self, index: usize) -> Result<Worker, Fault> {
        // Before an idle worker is taken too, since what it imports may have been deleted.
        let Pool { packages, interpreters, .. } = &*self.pool;
        let launch = packages
            .prepare(interpreters, &self.function, &self.cancellation)
            .map_err(Fault::Lost)?;
        let may_reuse = !self.state.lock().bypasses_idle;
        // A worker that died or hung while it was idle is passed over.
        while may_reuse && let Some(mut worker) = self.pool.take_idle(&self.function) {
            self.watch(index, &worker)?;
            match self.pool.check_health(&mut worker).and_then(|()| worker.begin(&self.function)) {
                Ok(()) => return Ok(worker),
                Err(Fault::Lost(detail)) if !self.cancellation.is_cancelled() => {
                    tracing::warn!(function = self.function.name, "replacing a worker: {detail}");
                }
                Err(fault) => return Err(fault),
            }
        }
        let mut worker = self.pool.spawn(&self.function, &launch).map_err(Fault::Lost)?;
        self.watch(index, &worker)?;
        worker.start(&self.function, self.pool.config.start_timeout)?;
        worker.begin(&self.function)?;
        Ok(worker)
    }

    /// Puts the worker within reach of [`Self::interrupt`].
    fn watch(&self, index: usize, worker: &Worker) -> Result<(), Fault> {
        self.state.lock().slots[index].running = Some(worker.process());
        match self.cancellation.is_cancelled() {
            true => Err(Fault::Lost("cancelled".into())),
            false => Ok(()),
        }
    }
}

fn not_leased() -> Error {
    Error::internal("a Python function was called before its statement leased workers")
}

impl Drop for Lease {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        for mut worker in state.slots.drain(..).filter_map(|slot| slot.worker) {
            if !state.bypasses_idle && worker.end().is_ok() {
                self.pool.put_idle(&self.function, worker);
            }
        }
    }
}

/// A statement has one lease per function id, so identity is equality.
impl PartialEq for Lease {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Lease {}

impl Hash for Lease {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.id.hash(state);
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.udf_name())
    }
}

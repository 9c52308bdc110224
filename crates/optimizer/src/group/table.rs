//! The groups that one task has seen, with the state of each aggregate for each.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::aggregates::evaluate_group_by;

use super::accumulators::Accumulators;
use super::keys::Keys;
use super::{Form, Job, Spec};
use crate::batches::{batch_of, row_bytes};

/// Groups are numbered in 32 bits, and so are the slots of their hash table.
const GROUPS_MAX: usize = 1 << 30;

pub(super) struct Table {
    spec: Arc<Spec>,
    pub(super) keys: Keys,
    accumulators: Accumulators,
    numbers: Vec<usize>,
    reservation: MemoryReservation,
}

impl Table {
    pub(super) fn new(job: &Job) -> Result<Self> {
        let spec = Arc::clone(&job.spec);
        Ok(Self {
            keys: Keys::new(&spec.state_schema.fields()[..spec.key_count()])?,
            accumulators: Accumulators::new(&spec)?,
            numbers: Vec::new(),
            reservation: job.reservation(),
            spec,
        })
    }

    pub(super) fn group_count(&self) -> usize {
        self.keys.count()
    }

    /// A batch of the operator's input.
    pub(super) fn add_input(&mut self, batch: &RecordBatch) -> Result<()> {
        for keys in evaluate_group_by(&self.spec.group_by, batch)? {
            self.keys.number(&keys, &mut self.numbers)?;
            self.accumulators.add_input(batch, &self.numbers, self.keys.count())?;
        }
        Ok(())
    }

    /// A batch of another table's states.
    pub(super) fn add_states(&mut self, batch: &RecordBatch) -> Result<()> {
        let (keys, states) = batch.columns().split_at(self.spec.key_count());
        self.keys.number(keys, &mut self.numbers)?;
        self.accumulators.add_states(states, &self.numbers, self.keys.count())
    }

    /// Fails if the table has grown too large to keep.
    pub(super) fn reserve(&self) -> Result<()> {
        if self.group_count() > GROUPS_MAX {
            return Err(DataFusionError::ResourcesExhausted("too many groups".into()));
        }
        self.reservation.try_resize(self.keys.bytes() + self.accumulators.bytes())
    }

    /// A row for each group, and what pays for them.
    pub(super) fn finish(self, form: Form) -> Result<(RecordBatch, MemoryReservation)> {
        let Self { spec, keys, accumulators, reservation, .. } = self;
        let schema = if form == Form::States { &spec.state_schema } else { &spec.schema };
        let row_count = keys.count();
        if row_count == 0 {
            return Ok((RecordBatch::new_empty(Arc::clone(schema)), reservation));
        }
        let mut columns = keys.into_columns()?;
        columns.extend(accumulators.finish(form)?);
        let rows = batch_of(schema, columns, row_count)?;
        reservation.resize(row_bytes(&rows)?);
        Ok((rows, reservation))
    }
}

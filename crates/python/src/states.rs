//! One accumulator's states, which live in a worker. A group's index is its state's place.
//!
//! Invariants:
//! - Rows reach each state in the order in which they were added.
//! - Nothing is read from a state while rows for it are pending, and reading it uses it up.
//! - The worker is chosen when the first state is made, and given up when the last is destroyed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeBinaryBuilder, new_empty_array};
use arrow::datatypes::ToByteSlice;
use nerite_catalog::Function;
use nerite_types::{Error, ErrorKind, Result};

use crate::concatenated;
use crate::definition::{check_argument_types, check_nullability};
use crate::lease::{Lease, Table};
use crate::pending::{Chunk, Pending};
use crate::wire::{Malformed, Message, Operation, Reply};

const STATES_PER_REPLY_MAX: usize = 1 << 15;
const STATE_BYTES_PER_REPLY_MAX: usize = 8 << 20;
/// Pending rows are flushed once they are expected to grow the states by this much.
const GROWTH_BYTES_MAX: usize = 16 << 20;
const PICKLE_BYTES_RESERVED_MAX: usize = 1 << 30;
/// About what Python needs for an object with one attribute.
const STATE_BYTES_MIN: usize = 96;
/// Keeps the sums that DataFusion makes of a worker's estimates from overflowing.
const TABLE_BYTES_MAX: usize = usize::MAX >> 16;

#[derive(Debug)]
pub(crate) struct States {
    lease: Arc<Lease>,
    table: Option<Table>,
    group_count: usize,
    /// The groups from this one on have no state in the worker yet.
    created_count: usize,
    /// The worker's latest estimate for one state.
    state_bytes: usize,
    /// What each row of the latest flush added to the states. Unknown before the first.
    growth_bytes: Option<usize>,
    rows: Pending,
    pickles: Pending,
}

impl States {
    pub(crate) fn new(lease: Arc<Lease>) -> Self {
        Self {
            lease,
            table: None,
            group_count: 0,
            created_count: 0,
            state_bytes: STATE_BYTES_MIN,
            growth_bytes: None,
            rows: Pending::default(),
            pickles: Pending::default(),
        }
    }

    pub(crate) fn group_count(&self) -> usize {
        self.group_count
    }

    /// Counts the pending rows, and the states in the worker as they will be after a flush.
    pub(crate) fn memory_bytes(&self) -> usize {
        let state_bytes = self.group_count.saturating_mul(self.state_bytes);
        let state_bytes = state_bytes.saturating_add(self.expected_growth().unwrap_or(0));
        self.rows.memory_bytes() + self.pickles.memory_bytes() + state_bytes.min(TABLE_BYTES_MAX)
    }

    fn expected_growth(&self) -> Option<usize> {
        Some(self.growth_bytes?.saturating_mul(self.rows.len() + self.pickles.len()))
    }

    pub(crate) fn accumulate(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.rows.push(declared_arguments(self.lease.function(), arguments)?, groups, filter)?;
        self.grow_to(group_count)
    }

    pub(crate) fn merge(
        &mut self,
        pickles: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.pickles.push(std::slice::from_ref(pickles), groups, filter)?;
        self.grow_to(group_count)
    }

    /// The first batch is flushed at once, to learn what a state costs before there are many.
    fn grow_to(&mut self, group_count: usize) -> Result<()> {
        if u32::try_from(group_count).is_err() {
            let message = "a Python aggregate can hold at most 2^32 groups in one partition";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.group_count = self.group_count.max(group_count);
        let is_due = self.expected_growth().is_none_or(|bytes| bytes >= GROWTH_BYTES_MAX);
        if is_due || self.rows.is_full(self.group_count) || self.pickles.is_full(self.group_count) {
            self.flush()?;
        }
        Ok(())
    }

    /// The pickles of the first `count` groups.
    pub(crate) fn serialize(&mut self, count: usize) -> Result<ArrayRef> {
        // Each part is copied as it comes: all of them and their concatenation would take twice the
        // memory, just when it is short. Spare capacity is never touched, so it costs nothing.
        let mut builder = None;
        for part in self.read(Operation::Serialize, count, |reply, rows| reply.pickles(rows))? {
            let part = part?;
            let pickles = part.as_binary::<i64>();
            let expected_bytes = pickles.value_data().len().div_ceil(pickles.len()) * count;
            let capacity = (expected_bytes + expected_bytes / 4).min(PICKLE_BYTES_RESERVED_MAX);
            builder
                .get_or_insert_with(|| LargeBinaryBuilder::with_capacity(count, capacity))
                .append_array(pickles)?;
        }
        Ok(Arc::new(builder.unwrap_or_default().finish()))
    }

    /// The results of the first `count` groups.
    pub(crate) fn finalize(&mut self, count: usize) -> Result<ArrayRef> {
        let lease = Arc::clone(&self.lease);
        let ty = &lease.function().return_type;
        let parts = self.read(Operation::Finalize, count, |reply, rows| reply.column(ty, rows))?;
        let column = match parts.collect::<Result<Vec<_>>>()?.as_slice() {
            [] => new_empty_array(&ty.to_arrow()),
            parts => concatenated(parts)?,
        };
        check_nullability(lease.function(), &column)?;
        Ok(column)
    }

    /// One round trip for each item, none of which is empty.
    fn read(
        &mut self,
        operation: Operation,
        count: usize,
        decode: impl Fn(&mut Reply, usize) -> Result<ArrayRef, Malformed>,
    ) -> Result<impl Iterator<Item = Result<ArrayRef>>> {
        self.group_count = self.group_count.max(count);
        self.flush()?;
        let step = (STATE_BYTES_PER_REPLY_MAX / self.state_bytes).clamp(1, STATES_PER_REPLY_MAX);
        Ok((0..count).step_by(step).map(move |start| {
            let (table, rows) = (self.create_missing()?, step.min(count - start));
            let request = Message::request(operation, table.id, start..start + rows, false);
            self.lease.call(Some(table), request, |reply| decode(reply, rows))
        }))
    }

    /// Makes every state empty again.
    pub(crate) fn reset(&mut self) -> Result<()> {
        (self.rows, self.pickles) = Default::default();
        let table = self.create_missing()?;
        self.renew(table, Operation::Reset, 0..self.created_count)
    }

    /// Frees the first `count` groups, which have just been read. The others move down.
    pub(crate) fn destroy(&mut self, count: usize) {
        let Some(table) = self.table else { return };
        self.lease.destroy(table, count);
        self.group_count -= count;
        self.created_count = self.created_count.saturating_sub(count);
        if self.group_count == 0 {
            self.lease.close_table(table);
            self.table = None;
        }
    }

    fn create_missing(&mut self) -> Result<Table> {
        let table = match self.table {
            Some(table) => table,
            None => *self.table.insert(self.lease.open_table()?),
        };
        if self.created_count < self.group_count {
            self.renew(table, Operation::Create, self.created_count..self.group_count)?;
            self.created_count = self.group_count;
        }
        Ok(table)
    }

    fn renew(&mut self, table: Table, operation: Operation, places: Range<usize>) -> Result<()> {
        self.change(table, Message::request(operation, table.id, places, false))
    }

    fn flush(&mut self) -> Result<()> {
        let pending_count = self.rows.len() + self.pickles.len();
        if pending_count == 0 {
            return Ok(());
        }
        let table = self.create_missing()?;
        let bytes_before = self.state_bytes;
        let pickles = (Operation::Merge, std::mem::take(&mut self.pickles));
        let rows = (Operation::Accumulate, std::mem::take(&mut self.rows));
        for (operation, pending) in [pickles, rows] {
            for chunk in pending.into_chunks(self.group_count)? {
                self.change(table, feed_request(operation, table, &chunk?)?)?;
            }
        }
        let growth = self.state_bytes.saturating_sub(bytes_before).saturating_mul(self.group_count);
        self.growth_bytes = Some(growth / pending_count);
        Ok(())
    }

    fn change(&mut self, table: Table, request: Message) -> Result<()> {
        let estimate = self.lease.call(Some(table), request, |reply| reply.number())?;
        self.state_bytes = usize::try_from(estimate).unwrap_or(usize::MAX).max(STATE_BYTES_MIN);
        Ok(())
    }
}

/// DataFusion wants every aggregate to have an argument, so a call with none has a placeholder.
pub(crate) fn declared_arguments<'a>(
    function: &Function,
    columns: &'a [ArrayRef],
) -> Result<&'a [ArrayRef]> {
    let arguments = if function.argument_types.is_empty() { &[] } else { columns };
    check_argument_types(function, arguments).map(|()| arguments)
}

/// Puts every row in group 0.
pub(crate) fn only_group(columns: &[ArrayRef]) -> Vec<usize> {
    vec![0; columns.first().map_or(0, |column| column.len())]
}

fn feed_request(operation: Operation, table: Table, chunk: &Chunk) -> Result<Message> {
    let is_single_place = chunk.places.len() == 1;
    let mut request = Message::request(operation, table.id, 0..chunk.rows, is_single_place);
    request.push(chunk.places.to_byte_slice());
    for column in &chunk.columns {
        match column.as_binary_opt().filter(|_| operation == Operation::Merge) {
            Some(pickles) => request.push_pickles(pickles),
            None => request.push_column(column)?,
        }
    }
    Ok(request)
}

impl Drop for States {
    fn drop(&mut self) {
        self.destroy(self.group_count);
    }
}

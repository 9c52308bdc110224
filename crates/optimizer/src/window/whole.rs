//! Calls that need all of their partition at once, such as `ntile`. DataFusion computes them. This
//! holds no more rows than one partition and one batch, and counts them.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, StandardWindowExpr};
use datafusion::physical_plan::WindowExpr;
use futures::{StreamExt, TryStreamExt, stream};

use super::boundaries::Boundaries;
use super::stage::extended;
use super::{Job, reserve_rows};
use crate::batches::{Batches, slices};
use crate::repeats::take_within;

struct Gatherer {
    job: Job,
    calls: Vec<Arc<dyn WindowExpr>>,
    schema: SchemaRef,
    partitions: Boundaries,
    /// The rows so far of a partition that has not ended.
    held: Vec<RecordBatch>,
    reservation: MemoryReservation,
}

/// `schema` is that of the result.
pub(super) fn with_results(
    job: &Job,
    calls: Vec<Arc<dyn WindowExpr>>,
    schema: SchemaRef,
    input: Batches,
) -> Batches {
    let (partitions, reservation) = (Boundaries::new(&job.partition_by), job.reservation(false));
    let mut gatherer =
        Gatherer { job: job.clone(), calls, schema, partitions, held: Vec::new(), reservation };
    let time = job.time.clone();
    let steps = input.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| {
        let _timer = time.timer();
        match batch? {
            Some(batch) if batch.num_rows() == 0 => Ok(stream::empty().boxed()),
            Some(batch) => gatherer.push(&batch),
            None => gatherer.evaluate(&[]),
        }
    });
    steps.try_flatten().boxed()
}

impl Gatherer {
    fn push(&mut self, batch: &RecordBatch) -> Result<Batches> {
        let starts: Vec<usize> = self.partitions.starts(batch)?.set_indices().collect();
        let mut ended = stream::empty().boxed();
        let last_start = starts.last().copied().unwrap_or(0);
        if !starts.is_empty() {
            self.hold(batch.slice(0, last_start))?;
            ended = self.evaluate(&Vec::from_iter(starts.windows(2).map(|two| two[1] - two[0])))?;
        }
        self.hold(batch.slice(last_start, batch.num_rows() - last_start))?;
        Ok(ended)
    }

    fn hold(&mut self, rows: RecordBatch) -> Result<()> {
        reserve_rows(&self.reservation, &rows, self.held.len())?;
        self.held.push(rows);
        Ok(())
    }

    /// The rows that are held are whole partitions: one, and then those of `later_sizes`.
    fn evaluate(&mut self, later_sizes: &[usize]) -> Result<Batches> {
        let (held, reservation) = (std::mem::take(&mut self.held), self.reservation.take());
        let row_count: usize = held.iter().map(RecordBatch::num_rows).sum();
        if row_count == 0 {
            return Ok(stream::empty().boxed());
        }
        let rows = concat_batches(held[0].schema_ref(), &held)?;
        drop(held);
        let (mut partitions, mut start) = (Vec::new(), 0);
        for size in [&[row_count - later_sizes.iter().sum::<usize>()], later_sizes].concat() {
            partitions.extend((size > 0).then(|| rows.slice(start, size)));
            start += size;
        }
        let results = self.calls.iter().map(|call| self.results(call.as_ref(), &partitions));
        let results = results.collect::<Result<Vec<_>>>()?;
        reservation.grow(results.iter().map(Array::get_array_memory_size).sum());
        let rows = extended(&self.schema, &rows, results)?;
        let batches = slices(rows, self.job.context.session_config().batch_size());
        Ok(stream::iter(batches).map(Ok).inspect(move |_| _ = &reservation).boxed())
    }

    fn results(&self, call: &dyn WindowExpr, partitions: &[RecordBatch]) -> Result<ArrayRef> {
        let shared = partitions.iter().map(|rows| one_for_every_row(call, rows).transpose());
        let Some(shared) = shared.collect::<Option<Result<Vec<_>>>>() else {
            let parts =
                partitions.iter().map(|rows| call.evaluate(rows)).collect::<Result<Vec<_>>>()?;
            return Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?);
        };
        let numbers = (0..).zip(partitions).flat_map(|(at, rows)| repeat_n(at, rows.num_rows()));
        let (shared, numbers) =
            (ScalarValue::iter_to_array(shared?)?, UInt32Array::from_iter_values(numbers));
        take_within(self.job.context.memory_pool(), &shared, &numbers)
    }
}

/// `None` unless the call reads its frame, and that is the whole partition.
fn one_for_every_row(call: &dyn WindowExpr, rows: &RecordBatch) -> Result<Option<ScalarValue>> {
    let frame = call.get_window_frame();
    if !frame.start_bound.is_unbounded() || !frame.end_bound.is_unbounded() {
        return Ok(None);
    }
    if let Some(aggregate) = call.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
        let mut accumulator = aggregate.get_aggregate_expr().create_accumulator()?;
        accumulator.update_batch(&call.evaluate_args(rows)?)?;
        return accumulator.evaluate().map(Some);
    }
    let Some(function) = call.as_any().downcast_ref::<StandardWindowExpr>() else {
        return Ok(None);
    };
    let mut evaluator = function.get_standard_func_expr().create_evaluator()?;
    match evaluator.uses_window_frame() {
        true => evaluator.evaluate(&call.evaluate_args(rows)?, &(0..rows.num_rows())).map(Some),
        false => Ok(None),
    }
}

//! Adds a column for each of the calls that have one reach.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_plan::WindowExpr;
use futures::{StreamExt, TryStreamExt, stream};

use super::boundaries::Boundaries;
use super::ranks::Ranks;
use super::running::Running;
use super::waiting::Waiting;
use super::{Job, Reach};
use crate::batches::{Batches, batch_of};

#[derive(Debug, Clone)]
pub(super) enum Call {
    Ranks(Ranks),
    Running(Running),
}

impl Call {
    /// `None` if it is not one that this computes.
    pub(super) fn of(call: &dyn WindowExpr) -> Option<Self> {
        Ranks::of(call).map(Self::Ranks).or_else(|| Running::of(call).map(Self::Running))
    }

    pub(super) fn reach(&self) -> Reach {
        match self {
            Self::Ranks(_) => Reach::Row,
            Self::Running(running) => running.reach,
        }
    }
}

struct Stage {
    job: Job,
    reach: Reach,
    calls: Vec<Call>,
    schema: SchemaRef,
    partitions: Boundaries,
    peers: Boundaries,
    waiting: Waiting,
}

/// `schema` is that of the result.
pub(super) fn with_results(
    job: &Job,
    reach: Reach,
    calls: Vec<Call>,
    schema: SchemaRef,
    input: Batches,
) -> Batches {
    let has_ranks = calls.iter().any(|call| matches!(call, Call::Ranks(_)));
    let mut stage = Stage {
        job: job.clone(),
        reach,
        calls,
        schema,
        partitions: Boundaries::new(&job.partition_by),
        peers: Boundaries::new(if has_ranks || reach == Reach::Peers {
            &job.order_by
        } else {
            &[]
        }),
        waiting: Waiting::new(job),
    };
    let time = job.time.clone();
    let steps = input.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| {
        let _timer = time.timer();
        match batch? {
            Some(batch) if batch.num_rows() == 0 => Ok(stream::empty().boxed()),
            Some(batch) => stage.push(&batch),
            None => stage.finish(),
        }
    });
    steps.try_flatten().boxed()
}

impl Stage {
    fn push(&mut self, batch: &RecordBatch) -> Result<Batches> {
        let partitions = self.partitions.starts(batch)?;
        let peers = &partitions | &self.peers.starts(batch)?;
        if self.reach != Reach::Row {
            return self.push_in_frames(batch, &partitions, &peers);
        }
        let results = self.calls.iter_mut().map(|call| match call {
            Call::Ranks(ranks) => Ok(ranks.advance(&partitions, &peers)),
            Call::Running(running) => {
                let states = running.advance(batch, &partitions)?;
                running
                    .results(&Vec::from_iter(states.iter().map(|it| it.slice(1, batch.num_rows()))))
            }
        });
        let results = results.collect::<Result<_>>()?;
        Ok(stream::iter([extended(&self.schema, batch, results)]).boxed())
    }

    /// `frames` flags the rows whose frame ends later than that of the row before. Each such row so
    /// settles the rows before it.
    fn push_in_frames(
        &mut self,
        batch: &RecordBatch,
        partitions: &BooleanBuffer,
        frames: &BooleanBuffer,
    ) -> Result<Batches> {
        // No frame ends before the very first row.
        let skipped = usize::from(self.waiting.is_empty());
        let ends = UInt32Array::from_iter_values(frames.set_indices_u32().skip(skipped));
        let mut results = Vec::new();
        for call in &mut self.calls {
            if let Call::Running(running) = call {
                let states = running.advance(batch, partitions)?;
                if !ends.is_empty() {
                    results.push(running.results(&take_arrays(&states, &ends, None)?)?);
                }
            }
        }
        let Some(settled_count) = ends.values().last().map(|end| *end as usize) else {
            self.waiting.push(&self.job, batch.clone())?;
            return Ok(stream::empty().boxed());
        };
        let mut frame_of_row = Vec::with_capacity(settled_count);
        (0..).zip(ends.values()).for_each(|(frame, end)| frame_of_row.resize(*end as usize, frame));
        let own = take_arrays(&results, &UInt32Array::from(frame_of_row), None)?;
        let settled = extended(&self.schema, &batch.slice(0, settled_count), own);
        let earlier = self.release(results)?;
        self.waiting
            .push(&self.job, batch.slice(settled_count, batch.num_rows() - settled_count))?;
        Ok(earlier.chain(stream::iter([settled])).boxed())
    }

    fn finish(&mut self) -> Result<Batches> {
        if self.waiting.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let results = self.calls.iter().filter_map(|call| match call {
            Call::Running(running) => running.latest_result(),
            Call::Ranks(_) => None,
        });
        self.release(results.collect::<Result<_>>()?)
    }

    /// The waiting rows, each with the first of `results`.
    fn release(&mut self, results: Vec<ArrayRef>) -> Result<Batches> {
        let schema = Arc::clone(&self.schema);
        let rows = self.waiting.take()?.map(move |batch| {
            let batch = batch?;
            let first = UInt32Array::from_value(0, batch.num_rows());
            extended(&schema, &batch, take_arrays(&results, &first, None)?)
        });
        Ok(rows.boxed())
    }
}

pub(super) fn extended(
    schema: &SchemaRef,
    batch: &RecordBatch,
    results: Vec<ArrayRef>,
) -> Result<RecordBatch> {
    batch_of(schema, [batch.columns(), &results].concat(), batch.num_rows())
}

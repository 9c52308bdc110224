//! Joins batches of the probe side to a table, a bounded number of pairs at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use futures::{StreamExt, TryStreamExt, stream};

use super::Job;
use super::index::Hits;
use super::table::Table;
use crate::batches::{Batches, batch_of, evaluate_all, passing_rows};
use crate::repeats::take_within;

/// One reader's share of the join's rows.
pub(super) fn probe(job: Job, table: Arc<Table>, input: Batches) -> Batches {
    let prober = Arc::new(Prober { job, table });
    let last = Arc::clone(&prober);
    let steps = input.map(move |batch| Steps::new(Arc::clone(&prober), batch?).map(stream::iter));
    let build_rows = stream::once(async move {
        let is_last = last.table.readers_left.fetch_sub(1, AcqRel) == 1;
        let (row_count, step) = (last.table.matched.len(), last.job.batch_rows());
        let starts = (0..if is_last { row_count } else { 0 }).step_by(step);
        stream::iter(starts.map(move |at| last.build_rows(at..row_count.min(at + step))))
    });
    steps.try_flatten().chain(build_rows.flatten()).boxed()
}

struct Prober {
    job: Job,
    table: Arc<Table>,
}

impl Prober {
    /// For outer, semi, anti and mark joins: what they give of one side's rows, once it is known
    /// which of those matched.
    fn one_side(
        &self,
        side: JoinSide,
        rows: &RecordBatch,
        matched: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let spec = &self.job.spec;
        let kept = match spec.kind {
            JoinType::LeftMark | JoinType::RightMark => BooleanBuffer::new_set(matched.len()),
            JoinType::LeftSemi | JoinType::RightSemi => matched.clone(),
            _ => !&matched,
        };
        let kept = UInt32Array::from_iter_values(kept.set_indices_u32());
        let columns = spec.output.iter().zip(spec.schema.fields()).map(|(column, field)| {
            Ok(match column.side {
                JoinSide::None => Arc::new(BooleanArray::new(matched.clone(), None)) as ArrayRef,
                from if from != side => new_null_array(field.data_type(), kept.len()),
                _ if kept.len() == rows.num_rows() => Arc::clone(rows.column(column.index)),
                _ => take(rows.column(column.index), &kept, None)?,
            })
        });
        batch_of(&spec.schema, columns.collect::<Result<_>>()?, kept.len())
    }

    fn build_rows(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let _timer = self.job.time.timer();
        let matched = self.table.matched[rows.clone()].iter().map(|flag| flag.load(Relaxed));
        let rows = self.table.rows.slice(rows.start, rows.len());
        self.one_side(JoinSide::Left, &rows, matched.collect())
    }
}

/// Rows of the two sides whose keys are equal.
struct Pairs {
    build: UInt32Array,
    probe: UInt32Array,
}

/// The batches that one batch of the probe side gives. Some are empty.
struct Steps {
    prober: Arc<Prober>,
    batch: RecordBatch,
    hits: Hits,
    /// The next hit, and how many rows of its group have been paired.
    next: (usize, usize),
    /// A flag for each row of the batch, until they are given, if the kind of join depends on them.
    matched: Option<BooleanBufferBuilder>,
}

impl Iterator for Steps {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let prober = Arc::clone(&self.prober);
        let _timer = prober.job.time.timer();
        if self.next.0 < self.hits.rows.len() {
            return Some(self.step());
        }
        let matched = self.matched.take()?.finish();
        Some(prober.one_side(JoinSide::Right, &self.batch, matched))
    }
}

impl Steps {
    fn new(prober: Arc<Prober>, batch: RecordBatch) -> Result<Self> {
        let (spec, timer) = (&prober.job.spec, prober.job.time.timer());
        let keys = evaluate_all(&spec.probe_keys, &batch)?;
        let hits = prober.table.index.find(&keys, batch.num_rows())?;
        let matched = spec.marks_probe_rows().then(|| {
            let mut flags = BooleanBufferBuilder::new(batch.num_rows());
            flags.append_n(batch.num_rows(), false);
            flags
        });
        drop(timer);
        Ok(Self { prober, batch, hits, next: (0, 0), matched })
    }

    fn step(&mut self) -> Result<RecordBatch> {
        let prober = Arc::clone(&self.prober);
        let (spec, table) = (&prober.job.spec, &prober.table);
        if spec.condition.is_none() && !spec.gives_pairs() {
            self.mark_all_hits();
            return Ok(RecordBatch::new_empty(Arc::clone(&spec.schema)));
        }
        let mut pairs = self.next_pairs();
        if let Some(condition) = &spec.condition {
            let columns = self.columns(condition.column_indices(), &pairs)?;
            let operands = batch_of(condition.schema(), columns, pairs.probe.len())?;
            let passing = passing_rows(condition.expression().as_ref(), &operands)?;
            let kept = |rows: &UInt32Array| {
                UInt32Array::from_iter_values(passing.set_indices().map(|at| rows.values()[at]))
            };
            pairs = Pairs { build: kept(&pairs.build), probe: kept(&pairs.probe) };
        }
        if spec.marks_build_rows() {
            pairs.build.values().iter().for_each(|row| _ = table.mark(*row));
        }
        if let Some(matched) = &mut self.matched {
            pairs.probe.values().iter().for_each(|row| matched.set_bit(*row as usize, true));
        }
        match spec.gives_pairs() {
            true => batch_of(&spec.schema, self.columns(&spec.output, &pairs)?, pairs.probe.len()),
            false => Ok(RecordBatch::new_empty(Arc::clone(&spec.schema))),
        }
    }

    /// With no further condition, a group matches as a whole, and no pair need be made.
    fn mark_all_hits(&mut self) {
        let (table, hits) = (&self.prober.table, std::mem::take(&mut self.hits));
        if let Some(matched) = &mut self.matched {
            return hits.rows.iter().for_each(|row| matched.set_bit(*row as usize, true));
        }
        for group in hits.groups {
            if let [first, rest @ ..] = table.index.rows_of(group)
                && table.mark(*first)
            {
                rest.iter().for_each(|row| _ = table.mark(*row));
            }
        }
    }

    fn next_pairs(&mut self) -> Pairs {
        let index = &self.prober.table.index;
        if let Some(only_rows) = index.only_rows() {
            let Hits { rows, mut groups } = std::mem::take(&mut self.hits);
            if !index.groups_are_rows {
                groups.iter_mut().for_each(|group| *group = only_rows[*group as usize]);
            }
            return Pairs { build: groups.into(), probe: rows.into() };
        }
        let pairs_max = self.prober.job.batch_rows();
        let (mut build, mut probe) = (Vec::with_capacity(pairs_max), Vec::with_capacity(pairs_max));
        let (mut hit, mut paired) = self.next;
        while hit < self.hits.rows.len() && build.len() < pairs_max {
            let rest = &index.rows_of(self.hits.groups[hit])[paired..];
            let count = rest.len().min(pairs_max - build.len());
            for row in &rest[..count] {
                build.push(*row);
                probe.push(self.hits.rows[hit]);
            }
            (hit, paired) = if count == rest.len() { (hit + 1, 0) } else { (hit, paired + count) };
        }
        self.next = (hit, paired);
        Pairs { build: build.into(), probe: probe.into() }
    }

    fn columns(&self, columns: &[ColumnIndex], pairs: &Pairs) -> Result<Vec<ArrayRef>> {
        let (table, pool) = (&self.prober.table, self.prober.job.context.memory_pool());
        let has_each_probe_row_once =
            table.index.only_rows().is_some() && pairs.probe.len() == self.batch.num_rows();
        let column = |column: &ColumnIndex| {
            let column = &self.prober.job.spec.nearer_twin(column);
            Ok(match column.side {
                JoinSide::Left => take_within(pool, table.rows.column(column.index), &pairs.build)?,
                _ if has_each_probe_row_once => Arc::clone(self.batch.column(column.index)),
                _ => take_within(pool, self.batch.column(column.index), &pairs.probe)?,
            })
        };
        columns.iter().map(column).collect()
    }
}

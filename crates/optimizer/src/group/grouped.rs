//! A table that spills its groups by hash when memory is short, and merges them again at the end.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::table::Table;
use super::{Form, Job};
use crate::batches::{Batches, cooperating};
use crate::buckets::{Bucket, DEALS_MAX, Dealer};

pub(super) struct Grouped {
    pub(super) table: Table,
    spilled: Option<Dealer>,
    /// How many times its rows have been spilled before.
    deals: u32,
}

impl Grouped {
    pub(super) fn new(job: &Job, deals: u32) -> Result<Self> {
        Ok(Self { table: Table::new(job)?, spilled: None, deals })
    }

    pub(super) fn has_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    pub(super) fn add_input(&mut self, job: &Job, batch: &RecordBatch) -> Result<()> {
        let _timer = job.time.timer();
        self.table.add_input(batch)?;
        self.spill_if_too_large(job)
    }

    pub(super) async fn add_states(&mut self, job: &Job, states: Batches) -> Result<()> {
        let mut states = cooperating(states);
        while let Some(batch) = states.try_next().await? {
            let _timer = job.time.timer();
            self.table.add_states(&batch)?;
            self.spill_if_too_large(job)?;
        }
        Ok(())
    }

    /// Spills all that it has.
    pub(super) fn into_buckets(mut self, job: &Job) -> Result<Vec<Bucket>> {
        let _timer = job.time.timer();
        self.spill(job)?;
        self.spilled.map_or(Ok(Vec::new()), Dealer::finish)
    }

    /// The operator's rows, in parts that any partition may take.
    pub(super) fn into_parts(self, job: &Job) -> Result<Vec<Batches>> {
        if self.has_spilled() {
            let deals = self.deals + 1;
            let buckets = self.into_buckets(job)?.into_iter();
            return Ok(buckets.map(|bucket| merged_buckets(job, vec![bucket], deals)).collect());
        }
        let _timer = job.time.timer();
        let (rows, reservation) = self.table.finish(job.spec.output)?;
        let reservation = Arc::new(reservation);
        Ok(job.slices(rows).map(|rows| job.paid_for(rows, Arc::clone(&reservation))).collect())
    }

    fn spill_if_too_large(&mut self, job: &Job) -> Result<()> {
        match self.table.reserve() {
            Ok(()) => Ok(()),
            Err(refusal) if self.deals == DEALS_MAX => Err(refusal),
            Err(_) => self.spill(job),
        }
    }

    fn spill(&mut self, job: &Job) -> Result<()> {
        let table = std::mem::replace(&mut self.table, Table::new(job)?);
        let (states, _reservation) = table.finish(Form::States)?;
        let dealer = match &mut self.spilled {
            Some(dealer) => dealer,
            none => {
                none.insert(Dealer::new(states.schema(), self.deals, &job.context, &job.spills)?)
            }
        };
        let key_count = job.spec.key_count();
        job.slices(states)
            .try_for_each(|states| dealer.push(&states, &states.columns()[..key_count], true))
    }
}

/// The operator's rows for these states. Nothing is done until the first is asked for.
pub(super) fn merged(job: &Job, states: Batches, deals: u32) -> Batches {
    let job = job.clone();
    let rows = async move {
        let mut grouped = Grouped::new(&job, deals)?;
        grouped.add_states(&job, states).await?;
        Ok(stream::iter(grouped.into_parts(&job)?).flatten())
    };
    rows.try_flatten_stream().boxed()
}

pub(super) fn merged_buckets(job: &Job, buckets: Vec<Bucket>, deals: u32) -> Batches {
    merged(job, stream::iter(buckets).map(|bucket| bucket.read()).try_flatten().boxed(), deals)
}

//! The two phases of a GROUP BY. Each partition of the input is taken in by a task of its own, into
//! a table, or into piles once its groups prove many. Then what the tasks hold is merged: into the
//! largest table, or pile by pile, or bucket by bucket if any has spilled.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use futures::TryStreamExt;

use super::grouped::{Grouped, merged_buckets};
use super::piles::{Piles, merged_piles};
use super::row_states::RowStates;
use super::{Form, Job};
use crate::batches::{Batches, cooperating, in_parallel};
use crate::buckets::Bucket;

/// So many groups are always merged by one task.
const FEW_GROUPS: usize = 1 << 14;
const MANY_STATES: usize = 1 << 11;

/// What one task has taken in.
struct Intake {
    grouped: Grouped,
    piles: Piles,
}

/// The result, in parts that any partition may take.
pub(super) async fn group(job: &Job, inputs: Vec<Batches>) -> Result<Vec<Batches>> {
    let mut all = in_parallel(inputs.into_iter().map(|rows| take_in(job.clone(), rows))).await?;
    if all.iter().any(|intake| intake.grouped.has_spilled()) {
        let spills = all.into_iter().map(|intake| intake.into_buckets(job.clone()));
        let mut by_task: Vec<_> =
            in_parallel(spills).await?.into_iter().map(Vec::into_iter).collect();
        let next = || by_task.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>();
        return Ok(std::iter::from_fn(next).map(|same| merged_buckets(job, same, 1)).collect());
    }
    all.sort_by_key(|intake| intake.grouped.table.group_count());
    if is_quick_for_one_task(&all)
        && let Some(Intake { grouped: mut merged, .. }) = all.pop()
    {
        for other in all {
            let (states, reservation) = other.grouped.table.finish(Form::States)?;
            merged.add_states(job, job.paid_for(states, reservation)).await?;
        }
        return merged.into_parts(job);
    }
    let piles = all.into_iter().map(|intake| intake.into_piles(job.clone()));
    Ok(merged_piles(job, in_parallel(piles).await?))
}

/// The largest table is the last.
fn is_quick_for_one_task(all: &[Intake]) -> bool {
    let [others @ .., largest] = all else { return false };
    let rest: usize = others.iter().map(|other| other.grouped.table.group_count()).sum();
    let keys = &largest.grouped.table.keys;
    all.iter().all(|intake| intake.piles.is_empty())
        && (rest <= FEW_GROUPS || (keys.are_found_by_position() && rest <= keys.count()))
}

async fn take_in(job: Job, rows: Batches) -> Result<Intake> {
    let mut intake = Intake { grouped: Grouped::new(&job, 0)?, piles: Piles::new(&job) };
    let mut row_states = RowStates::new(&job.spec)?;
    let (mut rows, mut may_pile, mut is_piling) =
        (cooperating(rows), row_states.are_possible(), false);
    let keys = &job.spec.state_schema.fields()[..job.spec.key_count()];
    // States have been grouped before, so many are new, and a new text costs a table much.
    let expects_new_texts = job.spec.input == Form::States
        && keys.iter().any(|key| *key.data_type() == DataType::Utf8View);
    while let Some(batch) = rows.try_next().await? {
        let Intake { grouped, piles } = &mut intake;
        let are_many = grouped.table.keys.are_often_new()
            || (expects_new_texts && batch.num_rows() > MANY_STATES);
        if may_pile && are_many && !grouped.has_spilled() && job.has_ample_memory() {
            (may_pile, is_piling) = (false, true);
        }
        if !is_piling {
            grouped.add_input(&job, &batch)?;
            continue;
        }
        let timer = job.time.timer();
        let states = row_states.of(&batch)?;
        drop(timer);
        piles.add_states(states)?;
        if !piles.are_worth_keeping() {
            is_piling = false;
            grouped.add_states(&job, piles.take_all()).await?;
        }
    }
    Ok(intake)
}

impl Intake {
    async fn into_buckets(mut self, job: Job) -> Result<Vec<Bucket>> {
        self.grouped.add_states(&job, self.piles.take_all()).await?;
        self.grouped.into_buckets(&job)
    }

    async fn into_piles(mut self, job: Job) -> Result<Piles> {
        let (states, reservation) = {
            let _timer = job.time.timer();
            self.grouped.table.finish(Form::States)?
        };
        let mut states = cooperating(job.paid_for(states, reservation));
        while let Some(batch) = states.try_next().await? {
            self.piles.add_states(batch)?;
        }
        self.piles.sort_gathered()?;
        Ok(self.piles)
    }
}

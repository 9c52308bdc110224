//! Works out each grouping set from the smallest one that holds all its keys: months from days, and
//! then years from months. That keeps every set in memory. If they do not fit, one table takes the
//! finest groups once for each set, and spills.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::aggregates::evaluate_group_by;
use futures::{StreamExt, TryStreamExt, stream};

use super::accumulators::Accumulators;
use super::run::group;
use super::{Form, Job, Spec, by_leading_columns};
use crate::batches::{Batches, batch_of, cooperating, in_parallel, row_bytes, shared_out};

/// The groups of one set.
struct Level {
    /// Positions among all the keys, in order.
    keys: Vec<usize>,
    /// Those keys, or a constant if there are none, and then the states.
    batches: Vec<RecordBatch>,
    row_count: usize,
    _reservations: Vec<MemoryReservation>,
}

/// The inputs give the groups of all the keys together, as states.
pub(super) async fn roll_up(job: &Job, inputs: Vec<Batches>) -> Result<Vec<Batches>> {
    let task_count = inputs.len();
    let finest =
        match Level::read(job, (0..job.spec.group_by.expr().len()).collect(), inputs).await? {
            Ok(finest) => finest,
            Err(inputs) => return group(job, inputs).await,
        };
    if let Some(plan) = job.spec.of_no_rows.as_ref().filter(|_| finest.row_count == 0) {
        return Ok(vec![plan.execute(0, Arc::clone(&job.context))?.boxed()]);
    }
    let present = |set: &Vec<bool>| (0..set.len()).filter(|key| !set[*key]).collect::<Vec<_>>();
    let mut sets: Vec<_> =
        job.spec.group_by.groups().iter().map(present).zip(ids(job, &finest)?).collect();
    sets.sort_by_key(|(keys, _)| std::cmp::Reverse(keys.len()));
    let finest = Arc::new(finest);
    let (mut levels, mut parts) = (vec![Arc::clone(&finest)], Vec::new());
    for (keys, id) in sets {
        let holders = levels.iter().filter(|level| keys.iter().all(|key| level.keys.contains(key)));
        let source = holders.min_by_key(|it| (it.keys != keys, it.row_count)).unwrap_or(&finest);
        let level = match source.keys == keys {
            true => Some(Arc::clone(source)),
            false => source.coarsened(job, keys, task_count).await?.map(Arc::new),
        };
        let Some(level) = level else {
            drop((levels, parts));
            let batches =
                finest.batches.iter().map(|batch| job.paid_for(batch.clone(), Arc::clone(&finest)));
            return group(job, shared_out(batches.collect(), task_count)).await;
        };
        parts.extend((0..level.batches.len()).map(|index| {
            let (job, level, id) = (job.clone(), Arc::clone(&level), id.clone());
            stream::once(async move { level.results(&job, index, &id) }).boxed()
        }));
        levels.push(level);
    }
    Ok(parts)
}

/// What DataFusion puts in the last key, for each set.
fn ids(job: &Job, finest: &Level) -> Result<Vec<ScalarValue>> {
    let sets = evaluate_group_by(&job.spec.group_by, &finest.batches[0].slice(0, 1))?;
    sets.iter().map(|keys| ScalarValue::try_from_array(&keys[keys.len() - 1], 0)).collect()
}

impl Level {
    /// Gives the inputs back, whole, if they do not fit.
    async fn read(
        job: &Job,
        keys: Vec<usize>,
        inputs: Vec<Batches>,
    ) -> Result<Result<Self, Vec<Batches>>> {
        let tasks = inputs.into_iter().map(|input| {
            let (mut input, reservation) = (cooperating(input), job.reservation());
            async move {
                let mut batches = Vec::new();
                while let Some(batch) = input.try_next().await? {
                    let is_refused = reservation.try_grow(row_bytes(&batch)?).is_err();
                    batches.extend((batch.num_rows() > 0).then_some(batch));
                    if is_refused {
                        return Ok((batches, reservation, Some(input)));
                    }
                }
                Ok((batches, reservation, None))
            }
        });
        let read = in_parallel(tasks).await?;
        if read.iter().any(|(.., unread)| unread.is_some()) {
            let again = read.into_iter().map(|(batches, reservation, unread)| {
                let held = stream::iter(batches).map(move |batch| {
                    reservation.shrink(row_bytes(&batch)?.min(reservation.size()));
                    Ok(batch)
                });
                held.chain(stream::iter(unread).flatten()).boxed()
            });
            return Ok(Err(again.collect()));
        }
        let (batches, _reservations): (Vec<_>, _) =
            read.into_iter().map(|(batches, reservation, _)| (batches, reservation)).unzip();
        let batches = batches.concat();
        let row_count = batches.iter().map(RecordBatch::num_rows).sum();
        Ok(Ok(Self { keys, batches, row_count, _reservations }))
    }

    /// `keys` are some of its own. `None` if memory is short.
    async fn coarsened(
        &self,
        job: &Job,
        keys: Vec<usize>,
        task_count: usize,
    ) -> Result<Option<Self>> {
        let all = job.spec.state_schema.fields();
        let mut fields: Vec<_> = keys.iter().map(|key| Arc::clone(&all[*key])).collect();
        fields.extend(keys.is_empty().then(|| Arc::new(Field::new("all", DataType::Int8, false))));
        let group_by = by_leading_columns(fields.iter().map(|field| field.name()));
        fields.extend_from_slice(&all[job.spec.key_count()..]);
        let schema = Arc::new(Schema::new(fields));
        let narrowed = self.batches.iter().map(|batch| {
            let mut columns: Vec<_> = keys.iter().flat_map(|key| self.key(batch, *key)).collect();
            if keys.is_empty() {
                columns.push(Arc::new(Int8Array::from_value(0, batch.num_rows())));
            }
            columns.extend_from_slice(job.spec.states_in(batch));
            stream::iter([batch_of(&schema, columns, batch.num_rows())]).boxed()
        });
        let inputs = shared_out(narrowed.collect(), task_count);
        let state_schema = Arc::clone(&schema);
        let spec =
            Spec { group_by, output: Form::States, state_schema, schema, ..Spec::clone(&job.spec) };
        let job = Job { spec: Arc::new(spec), ..job.clone() };
        let level = async {
            Self::read(&job, keys, shared_out(group(&job, inputs).await?, task_count)).await
        };
        match level.await {
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                Ok(None)
            }
            level => Ok(level?.ok()),
        }
    }

    fn key(&self, batch: &RecordBatch, key: usize) -> Option<ArrayRef> {
        self.keys.iter().position(|own| *own == key).map(|at| Arc::clone(batch.column(at)))
    }

    /// The operator's rows for one of its batches.
    fn results(&self, job: &Job, index: usize, id: &ScalarValue) -> Result<RecordBatch> {
        let (_timer, spec, batch) = (job.time.timer(), &job.spec, &self.batches[index]);
        let row_count = batch.num_rows();
        let keys = (0..spec.group_by.expr().len()).map(|key| {
            let nulls = || new_null_array(spec.schema.field(key).data_type(), row_count);
            self.key(batch, key).unwrap_or_else(nulls)
        });
        let mut accumulators = Accumulators::new(spec)?;
        accumulators.add_input(batch, &Vec::from_iter(0..row_count), row_count)?;
        let columns = keys.chain([id.to_array_of_size(row_count)?]);
        batch_of(
            &spec.schema,
            columns.chain(accumulators.finish(spec.output)?).collect(),
            row_count,
        )
    }
}

//! Helpers for streams of batches that our operators share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::metrics::{BaselineMetrics, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::{BoxFuture, try_join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::repeats::between;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// A batch with at least one part in this many of the full size is passed on without a copy.
const LARGE_BATCH_DIVISOR: usize = 4;

/// `row_count` matters when there are no columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    row_count: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// The bytes of the batch's own rows, whatever larger buffers they lie in.
pub fn row_bytes(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| array_bytes(column)).sum()
}

fn array_bytes(array: &dyn Array) -> Result<usize> {
    let of_members = |offsets: &[i32], members: &dyn Array| {
        let own = between(offsets, 0..array.len());
        Ok(size_of_val(offsets) + array_bytes(&members.slice(own.start, own.len()))?)
    };
    if let Some(arrays) = array.as_list_opt::<i32>() {
        of_members(arrays.value_offsets(), arrays.values())
    } else if let Some(maps) = array.as_map_opt() {
        of_members(maps.value_offsets(), maps.entries())
    } else if let Some(structs) = array.as_struct_opt() {
        structs.columns().iter().map(|field| array_bytes(field)).sum()
    } else {
        let texts = array.as_string_view_opt().map(|it| it.total_buffer_bytes_used());
        let bytes = array.as_binary_view_opt().map(|it| it.total_buffer_bytes_used());
        Ok(array.to_data().get_slice_memory_size()? + texts.or(bytes).unwrap_or(0))
    }
}

pub(crate) fn slices(rows: RecordBatch, rows_max: usize) -> impl Iterator<Item = RecordBatch> {
    let row_count = rows.num_rows();
    (0..row_count).step_by(rows_max).map(move |at| rows.slice(at, rows_max.min(row_count - at)))
}

/// With any long texts copied out of the larger buffers that they lie in.
pub(crate) fn compacted(column: &ArrayRef) -> ArrayRef {
    match (column.as_string_view_opt(), column.as_binary_view_opt()) {
        (Some(texts), _) => Arc::new(texts.gc()),
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => Arc::clone(column),
    }
}

/// Each batch is a chance for other tasks to run, and for the statement to be cancelled.
pub(crate) fn cooperating(input: Batches) -> Batches {
    cooperative(RecordBatchStreamAdapter::new(Arc::new(Schema::empty()), input)).boxed()
}

/// Up to `reader_count` streams, each of which takes the next part when it is ready for one.
pub(crate) fn shared_out(parts: Vec<Batches>, reader_count: usize) -> Vec<Batches> {
    let reader_count = reader_count.min(parts.len()).max(1);
    let parts = std::iter::repeat_n(Arc::new(Mutex::new(parts.into_iter())), reader_count);
    let readers = parts.map(|parts| std::iter::from_fn(move || parts.lock().next()));
    readers.map(|parts| stream::iter(parts).flatten().boxed()).collect()
}

/// The tasks end when this is dropped, or when one of them fails.
pub(crate) fn in_parallel<T, F>(
    tasks: impl Iterator<Item = F>,
) -> BoxFuture<'static, Result<Vec<T>>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let mut tasks: Vec<F> = tasks.collect();
    let all = async move {
        if tasks.len() == 1 {
            return Ok(vec![tasks.remove(0).await?]);
        }
        let joined = tasks.into_iter().map(|task| async {
            let outcome = SpawnedTask::spawn(task).join_unwind().await;
            outcome.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
        });
        try_join_all(joined).await
    };
    all.boxed()
}

/// An operator's output: small batches are put together, and empty ones dropped.
pub(crate) fn output_stream(
    input: Batches,
    schema: SchemaRef,
    batch_rows: usize,
    metrics: BaselineMetrics,
) -> SendableRecordBatchStream {
    let coalescer = BatchCoalescer::new(Arc::clone(&schema), batch_rows)
        .with_biggest_coalesce_batch_size(Some(batch_rows / LARGE_BATCH_DIVISOR));
    let state = (Some(cooperating(input)), coalescer, metrics.elapsed_compute().clone());
    let batches = stream::try_unfold(state, next_full_batch);
    let counted = batches.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
    Box::pin(RecordBatchStreamAdapter::new(schema, counted))
}

type Coalescing = (Option<Batches>, BatchCoalescer, Time);

async fn next_full_batch(state: Coalescing) -> Result<Option<(RecordBatch, Coalescing)>> {
    let (mut input, mut coalescer, time) = state;
    loop {
        if let Some(batch) = coalescer.next_completed_batch() {
            return Ok(Some((batch, (input, coalescer, time))));
        }
        let Some(batches) = &mut input else { return Ok(None) };
        let next = batches.try_next().await?;
        let _timer = time.timer();
        match next {
            Some(batch) => {
                // Otherwise a few gathered rows would have every later batch copied too.
                if coalescer.biggest_coalesce_batch_size().is_some_and(|it| batch.num_rows() > it) {
                    coalescer.finish_buffered_batch()?;
                }
                coalescer.push_batch(batch)?;
            }
            None => {
                input = None;
                coalescer.finish_buffered_batch()?;
            }
        }
    }
}

/// A flag for each row: whether `condition` is true of it, and not false or NULL.
pub(crate) fn passing_rows(
    condition: &dyn PhysicalExpr,
    batch: &RecordBatch,
) -> Result<BooleanBuffer> {
    let verdicts = condition.evaluate(batch)?.into_array(batch.num_rows())?;
    let verdicts = as_boolean_array(&verdicts)?;
    Ok(match verdicts.nulls() {
        Some(nulls) => verdicts.values() & nulls.inner(),
        None => verdicts.values().clone(),
    })
}

pub(crate) fn evaluate_all(
    exprs: &[PhysicalExprRef],
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    exprs.iter().map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows())).collect()
}

pub(crate) fn for_rows_with_null(columns: &[ArrayRef], visit: impl FnMut(usize)) {
    let nulls = columns.iter().map(Array::logical_nulls);
    if let Some(nulls) = nulls.fold(None, |all, it| NullBuffer::union(all.as_ref(), it.as_ref())) {
        (!nulls.inner()).set_indices().for_each(visit);
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::ListArray;
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn a_slice_of_arrays_counts_only_its_own_elements() {
        let arrays = (0..100).map(|_| Some((0..10).map(Some)));
        let arrays = ListArray::from_iter_primitive::<Int64Type, _, _>(arrays);
        assert_eq!(array_bytes(&arrays.slice(40, 2)).unwrap(), 3 * 4 + 20 * 8);
    }
}

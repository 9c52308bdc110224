//! Runs one task's operators, so that its stream ends well only if it gave every row.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use nerite_optimizer::{profile_of, row_bytes};
use nerite_types::{Error, Result};

use crate::cluster_error;
use crate::control::Note;

/// `note` is filled in and handed to `report`, which is awaited before the stream ends. The task
/// fails as soon as `stopped` resolves.
pub(crate) fn run_task(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    note: Note,
    stopped: impl Future<Output = Error> + Send + 'static,
    report: impl FnOnce(Note) -> BoxFuture<'static, Result<()>> + Send + 'static,
) -> Result<SendableRecordBatchStream> {
    let rows = failing_when(execute_stream(Arc::clone(&plan), context)?, stopped);
    let (schema, running) = (rows.schema(), Some((rows, plan, note, report)));
    let rows = stream::unfold(running, |running| async move {
        let (mut rows, plan, mut note, report) = running?;
        // The library would take a task that panicked for one that has no more rows.
        let next = AssertUnwindSafe(rows.next()).catch_unwind().await;
        match next.unwrap_or_else(|_| Some(Err(Error::internal("a task panicked").into()))) {
            Some(Ok(batch)) => {
                note.rows += batch.num_rows() as u64;
                note.bytes += row_bytes(&batch).unwrap_or_default() as u64;
                return Some((Ok(batch), Some((rows, plan, note, report))));
            }
            Some(Err(error)) => note.failure = Some(error.into()),
            None => {}
        }
        drop(rows);
        if let Some(text) = &mut note.operators {
            *text = DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false).to_string();
            note.profile = profile_of(plan.as_ref(), Note::OPERATOR_DEPTH);
        }
        drop(plan);
        // Its own message may be too long for a gRPC status.
        let failure = note.failure.as_ref().map(|_| cluster_error("a task failed"));
        let error = report(note).await.err().or(failure)?;
        Some((Err(DataFusionError::from(error)), None))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.fuse())))
}

/// `rows`, until `failure` resolves.
pub(crate) fn failing_when(
    rows: SendableRecordBatchStream,
    failure: impl Future<Output = Error> + Send + 'static,
) -> SendableRecordBatchStream {
    let schema = rows.schema();
    let rows = stream::unfold(Some((rows, failure.boxed())), |running| async move {
        let (mut rows, mut failure) = running?;
        tokio::select! {
            biased;
            error = &mut failure => Some((Err(error.into()), None)),
            next = rows.next() => Some((next?, Some((rows, failure)))),
        }
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, rows.fuse()))
}

//! Runs a statement's rows through their conversion, in order, and hands them to storage.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use nerite_binder::{Address, BoundRows, Piece};
use nerite_catalog::Table;
use nerite_optimizer::compile;
use nerite_storage::{Staged, WriteOptions, Writer};
use nerite_types::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use super::bad_rows::BadRows;
use super::convert::{Conversion, Converted, Value};
use crate::statement::Run;

/// A batch, and the values to compute from it unless it has the table's columns already.
type Unconverted = (Option<Arc<[Value]>>, RecordBatch);

impl Run {
    /// Can be interrupted. Gives the statement's Python workers back before it returns, because
    /// whoever holds the table's lock may be waiting for them.
    pub(in crate::statement) async fn stage(
        &self,
        table: Arc<Table>,
        options: WriteOptions,
        rows: BoundRows,
    ) -> Result<Staged> {
        let staging = async {
            let context = self.task_context();
            let mut writer = self.engine().storage.writer(table, options, &context)?;
            match self.feed(&mut writer, rows).await {
                Ok(()) => writer.finish().await,
                Err(error) => {
                    writer.abandon().await;
                    Err(error)
                }
            }
        };
        let staged = self.interrupt.guard(staging).await;
        self.session.warn(self.interrupt.python.release());
        staged
    }

    /// For a table that is not in our storage. Any bad row is an error.
    pub(in crate::statement) async fn row_stream(
        &self,
        rows: BoundRows,
    ) -> Result<SendableRecordBatchStream> {
        let schema = Arc::clone(&rows.schema);
        let mut tally = BadRows::new(None);
        let batches = self.converted(rows).await?.map(move |converted| {
            let Converted { batch, bad_rows, .. } = converted?;
            tally.add(batch.num_rows(), bad_rows)?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    async fn feed(&self, writer: &mut Writer, rows: BoundRows) -> Result<()> {
        let address = rows.address;
        let ratio_max = || self.state.variables.ratio("insert_max_filter_ratio");
        let mut tally = BadRows::new((!rows.is_strict).then(ratio_max));
        let mut batches = self.converted(rows).await?;
        while let Some(Converted { batch, positions, mut bad_rows, .. }) =
            batches.try_next().await?
        {
            let count = positions.len() + bad_rows.len();
            let homeless = push(writer, batch, address).await?;
            bad_rows.extend(homeless.into_iter().map(|(row, error)| (positions[row], error)));
            tally.add(count, bad_rows)?;
        }
        self.session.warn(tally.finish()?);
        Ok(())
    }

    /// Several batches are converted at once, and come out in order.
    async fn converted(&self, rows: BoundRows) -> Result<BoxStream<'static, Result<Converted>>> {
        let BoundRows { schema, pieces, generated, is_strict, .. } = rows;
        let conversion = Arc::new(Conversion::new(schema, generated, is_strict)?);
        if let [Piece::Constant(batch)] = pieces.as_slice() {
            return Ok(stream::iter([conversion.apply(None, batch.clone())]).boxed());
        }
        let partitions = self.engine().resources.planner.partitions();
        let mut sources = Vec::with_capacity(pieces.len());
        for piece in pieces {
            sources.push(self.unconverted(piece).await?);
        }
        // Planning a query has leased them already; a row that calls Python has no plan.
        self.interrupt.python.lease(1).await?;
        let tasks = stream::iter(sources).flatten().map_ok(move |(values, batch)| {
            let conversion = Arc::clone(&conversion);
            let task = tokio::spawn(async move { conversion.apply(values.as_deref(), batch) });
            let task = AbortOnDropHandle::new(task);
            async { task.await.map_err(Error::internal)? }
        });
        Ok(tasks.try_buffered(partitions).boxed())
    }

    async fn unconverted(&self, piece: Piece) -> Result<BoxStream<'static, Result<Unconverted>>> {
        Ok(match piece {
            Piece::Constant(batch) => stream::iter([Ok((None, batch))]).boxed(),
            Piece::Row(values) => stream::once(future::lazy(|_| {
                let values = compile_all(values, &Arc::new(DFSchema::empty()))?;
                Ok((Some(values), Piece::empty_row()?))
            }))
            .boxed(),
            Piece::Query { plan, values } => {
                let values = compile_all(values, plan.schema())?;
                let batches = self.lazy_stream(*plan).await?;
                let batches = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
                batches.map(move |batch| Ok((Some(Arc::clone(&values)), batch?))).boxed()
            }
        })
    }
}

fn compile_all(values: Vec<Expr>, input: &DFSchemaRef) -> Result<Arc<[Value]>> {
    values.into_iter().map(|value| Ok(compile(value, input)?)).collect()
}

/// Gives the rows that fit no partition.
async fn push(
    writer: &mut Writer,
    mut batch: RecordBatch,
    address: Option<Address>,
) -> Result<Vec<(usize, Error)>> {
    if batch.num_rows() == 0 {
        return Ok(Vec::new());
    }
    if let Some(address) = address {
        let addresses = batch.remove_column(batch.num_columns() - 1);
        let addresses = addresses.as_primitive::<Int64Type>();
        match address {
            Address::Replaced => writer.note_read(addresses)?,
            Address::Deleted => return writer.delete(addresses).map(|()| Vec::new()),
        }
    }
    let homeless = writer.push(batch.clone()).await?;
    Ok(homeless.into_iter().map(|row| (row, writer.no_partition_error(&batch, row))).collect())
}

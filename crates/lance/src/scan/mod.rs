//! One version of a Lance table as DataFusion sees it.
//!
//! Invariant: neither the filters that Lance is given nor the way the rows are split changes which
//! rows a query sees.

mod exec;
mod filter;
mod join_keys;
mod operand;
mod scanner;
mod split;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;
use nerite_types::{Column, Result, Share, SqlType, arrow_schema};

use self::exec::LanceScanExec;
pub use self::join_keys::push_down_join_keys;
use self::scanner::Request;
use self::split::Split;
use crate::{LanceTable, types};

impl LanceTable {
    /// One that cannot be read has the type [`SqlType::Unsupported`].
    pub fn columns(&self) -> Vec<Column> {
        types::columns(self.dataset().schema())
    }

    /// Its schema is that of [`LanceTable::columns`].
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        let columns = self.columns();
        let stored = Arc::new(Schema::from(self.dataset().schema()));
        Arc::new(Provider { table: self.clone(), schema: arrow_schema(&columns), stored, columns })
    }
}

#[derive(Debug)]
struct Provider {
    table: LanceTable,
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The same columns in Lance's types.
    stored: SchemaRef,
}

impl Provider {
    async fn plan(
        &self,
        session: &dyn Session,
        projection: &[usize],
        filter: Option<Expr>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.iter().map(|index| match &self.columns[*index] {
            column if column.ty != SqlType::Unsupported => Ok(column.clone()),
            _ => Err(types::unreadable(self.table.name(), self.stored.field(*index))),
        });
        let columns = columns.collect::<Result<_>>()?;
        let partitions_max = session.config().target_partitions();
        let share = session.config().get_extension::<Share>();
        let splits =
            Split::plan(&self.table, share.as_deref(), filter.as_ref(), limit, partitions_max)
                .await?;
        let request =
            Request { table: self.table.clone(), columns, filter, join_keys: Vec::new(), limit };
        Ok(Arc::new(LanceScanExec::new(request, splits)))
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let mut translator = filter::Translator::new(&self.stored);
        let support = |filter: &&Expr| match translator.translate(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let mut projection =
            projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let mut translator = filter::Translator::new(&self.stored);
        let (mut pushed, mut kept) = (Vec::new(), Vec::new());
        for filter in filters {
            match translator.translate(filter) {
                Some(translated) => pushed.push(translated),
                None => kept.push(filter.clone()),
            }
        }
        let pushed = conjunction(pushed);
        let Some(kept) = conjunction(kept) else {
            return Ok(self.plan(session, &projection, pushed, limit).await?);
        };
        // DataFusion offers filters in several rounds and rewrites those that were accepted, so
        // some may be more than Lance can take after all.
        let output = (0..projection.len()).collect();
        for column in kept.column_refs() {
            let index = self.schema.index_of(&column.name)?;
            if !projection.contains(&index) {
                projection.push(index);
            }
        }
        let scan = self.plan(session, &projection, pushed, None).await?;
        let predicate = session.create_physical_expr(kept, &DFSchema::try_from(scan.schema())?)?;
        Ok(Arc::new(
            FilterExecBuilder::new(predicate, scan).apply_projection(Some(output))?.build()?,
        ))
    }
}

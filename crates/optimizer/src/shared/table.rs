//! The result of a shared plan, as a table that its readers scan.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Expr, LogicalPlan, TableProviderFilterPushDown, TableScan, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use nerite_types::Error;

use super::exec::{SharedExec, SharedRows};
use super::narrow::is_plain_condition;
use crate::build;
use crate::estimate::Estimate;

/// Its cells are filled in turn, as planning goes on.
#[derive(Debug)]
pub(crate) struct SharedTable {
    id: u32,
    schema: SchemaRef,
    /// The columns that the plan gives, in order. All, unless it has been narrowed.
    pub(super) kept: OnceLock<Vec<usize>>,
    /// Of the kept columns.
    pub(crate) estimate: OnceLock<Estimate>,
    pub(super) rows: OnceLock<Arc<SharedRows>>,
}

impl SharedTable {
    pub(super) fn new(id: u32, columns: &DFSchema) -> Self {
        let fields = columns.fields().iter().enumerate().map(|(position, field)| {
            let stem = field.name().split('#').next().unwrap_or_default();
            Field::clone(field).with_name(format!("{stem}#{position}"))
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { id, schema, kept: OnceLock::new(), estimate: OnceLock::new(), rows: OnceLock::new() }
    }

    /// A table for the result of `plan`, and a plan that reads it under the same names.
    pub(crate) fn for_subquery(
        number: usize,
        plan: &LogicalPlan,
    ) -> Result<(Arc<Self>, LogicalPlan)> {
        /// Far above the binder's ids.
        const FIRST_ID: u32 = 1_000_000;
        let table = Arc::new(Self::new(FIRST_ID + number as u32, plan.schema()));
        Ok((Arc::clone(&table), table.reader(format!("#subquery{number}"), plan.schema())?))
    }

    /// Gives the table's columns under the names in `names`. No other scan may have `scan_name`.
    pub(super) fn reader(
        self: Arc<Self>,
        scan_name: String,
        names: &DFSchema,
    ) -> Result<LogicalPlan> {
        let name = TableReference::bare(scan_name);
        let scan = TableScan::try_new(name, provider_as_source(self), None, vec![], None)?;
        let pairs = scan.projected_schema.columns().into_iter().zip(names.columns());
        let columns = pairs.map(|(kept, own)| build::named(kept.into(), &own)).collect();
        build::project(LogicalPlan::TableScan(scan), columns)
    }

    /// `None` if `scan` reads a table of another kind.
    pub(crate) fn read_by(scan: &TableScan) -> Option<Arc<Self>> {
        let provider: Arc<dyn std::any::Any + Send + Sync> =
            source_as_provider(&scan.source).ok()?;
        provider.downcast().ok()
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// Where one of the table's columns is among those that its plan gives.
    pub(crate) fn position(&self, column: usize) -> Option<usize> {
        self.kept.get().map_or(Some(column), |kept| kept.binary_search(&column).ok())
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// The scan does not apply them. They tell which rows some reader wants.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match is_plain_condition(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let unplanned = || Error::internal("a shared plan lacks what its reader wants");
        let rows = self.rows.get().ok_or_else(unplanned)?;
        let wanted =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let columns = wanted.into_iter().map(|column| {
            Some((self.position(column)?, self.schema.field(column).name().as_str()))
        });
        let columns: Vec<_> = columns.collect::<Option<_>>().ok_or_else(unplanned)?;
        Ok(Arc::new(SharedExec::new(Arc::clone(rows), &columns)))
    }
}

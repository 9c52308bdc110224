//! What the binder gets from a node: tables, files, functions and variables.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{AggregateUDF, LogicalPlan, ScalarUDF};
use nerite_binder::{Environment, ExternalTable, FirstRun, LateralCall, Place, Source};
use nerite_catalog::{Function, Snapshot, TableSlice};
use nerite_functions::{Context, Typed};
use nerite_python::StatementCalls;
use nerite_storage::Scans;
use nerite_syntax::ast::{TableFunction, VariableScope};
use nerite_types::Result;

use crate::SERVER_VERSION;
use crate::brief::Circumstances;
use crate::statement::Resolved;
use crate::variables::Variables;

/// The coordinator and a worker bind through the same code, so that they come to the same plan.
pub(crate) struct Surroundings<'a> {
    pub(crate) scans: &'a Scans,
    pub(crate) python: &'a StatementCalls,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) variables: &'a Variables,
    pub(crate) user_variables: &'a HashMap<String, Typed>,
    pub(crate) resolved: &'a Resolved,
    pub(crate) first_run: Option<&'a FirstRun>,
}

impl Circumstances {
    pub(crate) fn into_context(
        self,
        variables: &Variables,
        place: &Place,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<Context> {
        Ok(Context {
            now: chrono::DateTime::from_timestamp_nanos(self.now_nanos),
            time_zone: variables.time_zone()?,
            strict_cast: variables.is_on("enable_strict_cast"),
            decimal256: variables.is_on("enable_decimal256"),
            catalog: place.catalog().to_owned(),
            database: place.database().map(str::to_owned),
            user: self.user,
            address: self.address,
            connection_id: self.connection_id,
            last_query_id: self.last_query_id,
            server_version: SERVER_VERSION.to_owned(),
            cancelled: Arc::clone(cancelled),
        })
    }
}

impl Environment for Surroundings<'_> {
    fn table(&self, slice: TableSlice) -> Arc<dyn TableProvider> {
        self.scans.provider(slice)
    }

    fn shows_hidden_columns(&self) -> bool {
        self.variables.is_on("show_hidden_columns")
    }

    fn first_run(&self) -> Option<&FirstRun> {
        self.first_run
    }

    fn external_table(&self, table: &ExternalTable) -> Result<Source> {
        self.resolved.table(table)
    }

    fn table_function(&self, call: &TableFunction) -> Result<Source> {
        self.resolved.table_function(call)
    }

    fn scalar_function(&self, function: Arc<Function>) -> Arc<ScalarUDF> {
        self.python.scalar(function)
    }

    fn aggregate_function(&self, function: Arc<Function>) -> Arc<AggregateUDF> {
        self.python.aggregate(function)
    }

    fn lateral_view(&self, input: LogicalPlan, call: LateralCall) -> Result<LogicalPlan> {
        let LateralCall { function, arguments, output, is_outer } = call;
        self.python.lateral_view(input, function, arguments, output, is_outer)
    }

    fn system_variable(&self, scope: VariableScope, name: &str) -> Result<Typed> {
        match scope {
            VariableScope::Session => self.variables.read(name),
            VariableScope::Global => Variables::global(self.snapshot).read(name),
        }
    }

    fn user_variable(&self, name: &str) -> Typed {
        self.user_variables.get(&name.to_lowercase()).cloned().unwrap_or_else(Typed::null)
    }
}

//! From a write on a table of the built-in catalog to the work that it asks of storage.

use std::sync::Arc;

use nerite_binder::{BoundRows, GivenColumns, InsertMode, Piece};
use nerite_catalog::{Operation, PartitionId, Table};
use nerite_storage::{Overwrite, PartialUpdate, WriteOptions};
use nerite_syntax::ast::{self, ExplainMode, PartitionNames, WriteAction};
use nerite_types::Result;

use crate::access::Privilege;
use crate::statement::Run;
use crate::statement::bind::{Action, Binding};

pub(super) enum Work {
    Rows { options: WriteOptions, rows: BoundRows },
    Truncate(Vec<PartitionId>),
}

impl Binding<'_> {
    pub(super) fn work(&self, write: &ast::Write, table: &Arc<Table>) -> Result<Work> {
        let variables = &self.run.state.variables;
        let mode = self.run.insert_mode();
        let partitions = partition_ids(table, write.partitions.as_ref())?;
        let (options, rows) = match &write.action {
            WriteAction::Insert(insert) => {
                let (rows, given) =
                    self.binder.bind_insert(write, insert, &table.definition, mode)?;
                let partial = given.map(partial_update);
                let options = match insert.overwrite {
                    None => WriteOptions { partial, ..WriteOptions::new(Operation::Insert) },
                    Some(overwrite) => WriteOptions {
                        overwrite: Some(match overwrite {
                            ast::Overwrite::All => Overwrite::All,
                            ast::Overwrite::Touched => Overwrite::Touched,
                        }),
                        creates_partitions: variables.is_on("enable_auto_create_when_overwrite"),
                        ..WriteOptions::new(Operation::Overwrite)
                    },
                };
                (options, rows)
            }
            WriteAction::Update { assignments, rows } => {
                let rows =
                    self.binder.bind_update(write, assignments, rows, table, mode.is_strict)?;
                (WriteOptions::new(Operation::Update), rows)
            }
            WriteAction::Delete(rows) => {
                (WriteOptions::new(Operation::Delete), self.binder.bind_delete(write, rows, table)?)
            }
            WriteAction::Truncate => {
                let all = || table.regular_partitions().map(|partition| partition.id).collect();
                return Ok(Work::Truncate(partitions.unwrap_or_else(all)));
            }
        };
        Ok(Work::Rows { options: WriteOptions { partitions, ..options }, rows })
    }

    pub(in crate::statement) fn explain_write(
        &mut self,
        mode: ExplainMode,
        write: &ast::Write,
    ) -> Result<Action> {
        let name = self.table_access(Privilege::Load, &write.table)?;
        let pieces = if name.is_internal() {
            match self.work(write, self.run.written_table(&name)?)? {
                Work::Rows { rows, .. } => rows.pieces,
                Work::Truncate(_) => Vec::new(),
            }
        } else {
            self.lance_rows(write)?.pieces
        };
        let plans = pieces.into_iter().filter_map(|piece| match piece {
            Piece::Query { plan, .. } => Some(*plan),
            Piece::Constant(_) | Piece::Row(_) => None,
        });
        let heading = format!("{}: {}.{}", write.action.name(), name.database, name.name);
        Ok(Action::ExplainWrite { mode, heading, plans: plans.collect() })
    }
}

impl Run {
    pub(in crate::statement) fn insert_mode(&self) -> InsertMode {
        let variables = &self.state.variables;
        InsertMode {
            is_strict: variables.is_on("enable_insert_strict"),
            is_partial: variables.is_on("enable_unique_key_partial_update"),
            appends_new_keys: variables.text("partial_update_new_key_behavior") == "APPEND",
        }
    }
}

pub(in crate::statement) fn partition_ids(
    table: &Table,
    listed: Option<&PartitionNames>,
) -> Result<Option<Vec<PartitionId>>> {
    let Some(PartitionNames { names, is_temporary }) = listed else { return Ok(None) };
    let partitions = table.partitions_named(names, *is_temporary)?;
    Ok(Some(partitions.iter().map(|partition| partition.id).collect()))
}

pub(in crate::statement) fn partial_update(columns: GivenColumns) -> PartialUpdate {
    PartialUpdate { given: columns.is_given, new_key_refusal: columns.new_key_refusal }
}

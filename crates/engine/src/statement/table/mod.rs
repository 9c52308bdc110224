//! Statements that create, alter, recover and tend the tables of the built-in catalog.

mod alter;
mod column;
mod create;
mod rewrite;
mod show;

use std::sync::Arc;

use nerite_binder::{BoundRows, TableName};
use nerite_catalog::{Change, Operation, Outcome, PartitionId, Recovery, Relation, Table};
use nerite_storage::WriteOptions;
use nerite_syntax::ast::{self, AlterAction, TableStatement};
use nerite_types::{Error, Result};

use super::Run;
use super::bind::{Action, Binding};
use super::write::partition_ids;
use crate::access::{Access, Privilege};

pub(super) enum TableAction {
    CreateAs {
        database: String,
        table: Arc<Table>,
        if_not_exists: bool,
        rows: BoundRows,
    },
    /// The actions are judged once the table is locked.
    Alter {
        table: Arc<Table>,
        actions: Vec<AlterAction>,
    },
    Compact {
        table: Arc<Table>,
        partitions: Option<Vec<PartitionId>>,
    },
    Commit(Vec<Change>),
}

impl Binding<'_> {
    pub(super) fn table_statement(&mut self, statement: TableStatement) -> Result<Action> {
        let snapshot = &self.run.snapshot;
        Ok(match statement {
            TableStatement::Alter { table, actions } => {
                let table = self.altered_table(&table)?.1;
                Action::Table(TableAction::Alter { table, actions })
            }
            TableStatement::Rename { table, new_name } => {
                let old = self.internal_name(Privilege::Alter, &table, "ALTER TABLE")?;
                self.refuse_materialized(&old, "ALTER TABLE")?;
                let new = TableName { name: new_name, ..old.clone() };
                self.accesses.push(new.access(Privilege::Create));
                let TableName { database, name, .. } = old;
                Action::Commit(Change::Rename { database, name, new_name: new.name })
            }
            TableStatement::Replace { table, other, swap, force } => {
                self.replace_table(&table, other, swap, force)?
            }
            TableStatement::RecoverTable { table, id, new_name } => {
                let TableName { database, name, .. } =
                    self.internal_name(Privilege::Admin, &table, "RECOVER")?;
                let table = Some(name);
                Action::Commit(Change::Recover(Recovery { database, table, id, new_name }))
            }
            TableStatement::RecoverDatabase { database, id, new_name } => {
                let database =
                    self.internal_database(Privilege::Admin, Some(&database), "RECOVER")?;
                Action::Commit(Change::Recover(Recovery { database, table: None, id, new_name }))
            }
            TableStatement::Purge { is_database, id } => {
                self.accesses.push(Access::ADMIN);
                Action::Commit(snapshot.purge_of(is_database, id)?)
            }
            TableStatement::Compact { table, partitions } => {
                let table = self.internal_table(Privilege::Admin, &table, "ADMIN COMPACT")?;
                let partitions = partition_ids(&table, partitions.as_ref())?;
                Action::Table(TableAction::Compact { table, partitions })
            }
            // Statistics are gathered as rows are written.
            TableStatement::AnalyzeTable { table, columns } => {
                let table = self.internal_table(Privilege::Select, &table, "ANALYZE")?;
                table.definition.column_ids(&columns, "ANALYZE").map(|_| Action::Nothing)?
            }
            TableStatement::AnalyzeDatabase(database) => {
                let name = self.internal_database(Privilege::Select, Some(&database), "ANALYZE")?;
                snapshot.database(&name).map(|_| Action::Nothing)?
            }
        })
    }

    pub(super) fn drop_table(
        &self,
        name: TableName,
        if_exists: bool,
        force: bool,
    ) -> Result<Action> {
        self.refuse_materialized(&name, "DROP TABLE")?;
        let TableName { database, name, .. } = name;
        Ok(Action::Commit(Change::DropTable { database, name, if_exists, force }))
    }

    fn replace_table(
        &mut self,
        table: &ast::ObjectName,
        other: String,
        swap: bool,
        force: bool,
    ) -> Result<Action> {
        let replaced = self.altered_table(table)?.0;
        self.altered_table(&ast::ObjectName { name: other.clone(), ..table.clone() })?;
        if !swap {
            self.accesses.push(replaced.access(Privilege::Drop));
        }
        let TableName { database, name, .. } = replaced;
        Ok(Action::Table(TableAction::Commit(replacement(database, name, other, swap, force))))
    }

    fn altered_table(&mut self, name: &ast::ObjectName) -> Result<(TableName, Arc<Table>)> {
        let name = self.internal_name(Privilege::Alter, name, "ALTER TABLE")?;
        let table = Arc::clone(self.run.snapshot.table(&name.database, &name.name)?);
        table.refuse_if_materialized("ALTER TABLE")?;
        Ok((name, table))
    }

    fn refuse_materialized(&self, name: &TableName, statement: &str) -> Result<()> {
        match self.run.snapshot.relation(&name.database, &name.name) {
            Ok(Relation::Table(table)) => table.refuse_if_materialized(statement),
            _ => Ok(()),
        }
    }

    fn internal_table(
        &mut self,
        privilege: Privilege,
        name: &ast::ObjectName,
        statement: &str,
    ) -> Result<Arc<Table>> {
        let name = self.internal_name(privilege, name, statement)?;
        self.run.snapshot.table(&name.database, &name.name).cloned()
    }

    fn internal_name(
        &mut self,
        privilege: Privilege,
        name: &ast::ObjectName,
        statement: &str,
    ) -> Result<TableName> {
        let name = self.table_access(privilege, name)?;
        name.is_internal().then_some(name).ok_or_else(|| only_internal(statement))
    }

    fn internal_database(
        &mut self,
        privilege: Privilege,
        name: Option<&ast::DatabaseName>,
        statement: &str,
    ) -> Result<String> {
        let name = self.database_access(privilege, name)?;
        name.is_internal().then_some(name.name).ok_or_else(|| only_internal(statement))
    }
}

impl Run {
    /// Gives the number of rows written.
    pub(super) async fn perform_table(&self, action: TableAction) -> Result<u64> {
        let (storage, catalog) = (&self.engine().storage, &self.engine().catalog);
        match action {
            TableAction::CreateAs { database, table, if_not_exists, rows } => {
                let staged = self.stage(table, WriteOptions::new(Operation::Insert), rows).await?;
                let row_count = staged.row_count();
                let table = self.interrupt.guard(storage.filled(staged)).await?;
                let create = Change::CreateTable { database, table, if_not_exists };
                if catalog.commit(vec![create]).await?.contains(&Outcome::Applied) {
                    return Ok(row_count);
                }
            }
            TableAction::Alter { table, actions } => self.alter_table(table, actions).await?,
            TableAction::Compact { table, partitions } => {
                self.interrupt.guard(storage.compact(&table, partitions)).await?
            }
            TableAction::Commit(changes) => self.commit(changes).await?,
        }
        Ok(0)
    }
}

/// Gives `other` the name `name`. Whatever had that name is dropped, unless the two `swap`.
pub(super) fn replacement(
    database: String,
    name: String,
    other: String,
    swap: bool,
    force: bool,
) -> Vec<Change> {
    if swap || name == other {
        return vec![Change::SwapTables { database, name, other }];
    }
    let rename = Change::Rename { database: database.clone(), name: other, new_name: name.clone() };
    vec![Change::DropTable { database, name, if_exists: false, force }, rename]
}

fn only_internal(statement: &str) -> Error {
    Error::unsupported(format_args!("{statement} in a Lance catalog"))
        .with_hint("it is for the tables of catalog `internal`")
}

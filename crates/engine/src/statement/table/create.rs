//! CREATE TABLE: from columns, from a query, or LIKE another.

use std::sync::Arc;

use nerite_binder::BoundQuery;
use nerite_catalog::{
    Change, Definition, NewTable, Operation, PartitionSpec, Table, TableDraft, now,
};
use nerite_syntax::ast::{self, ColumnDefinition, TableContents, TableOptions};
use nerite_types::{Column, Error, ErrorKind, Result, SqlType};

use super::TableAction;
use super::column::{add_index, distribution, model, only_in_lance};
use crate::access::Privilege;
use crate::statement::bind::{Action, Binding};

impl Binding<'_> {
    pub(in crate::statement) fn create_table(
        &mut self,
        database: String,
        create: ast::CreateTable,
    ) -> Result<Action> {
        let ast::CreateTable { name: written, if_not_exists, contents, options } = create;
        let name = written.name.clone();
        // The commit checks again; this spares running a query whose rows could not be kept.
        if !self.is_name_free(&database, &name, if_not_exists)? {
            return Ok(Action::Nothing);
        }
        let (table, query) = match contents {
            TableContents::Columns { columns, indexes, query } => {
                let query = query.map(|query| self.binder.bind_query(&query)).transpose()?;
                (self.new_table(name, &columns, indexes, options)?, query)
            }
            TableContents::Query { columns: names, query } => {
                let query = self.binder.bind_query(&query)?;
                let columns = self.columns_from(&query, names, &written)?;
                (self.table_for(name, columns, options)?, Some(query))
            }
            TableContents::Like { source, rollups } => {
                let source = self.internal_table(Privilege::Select, &source, "LIKE of a table")?;
                (table_like(name, &source, rollups)?, None)
            }
        };
        let Some(query) = query else {
            return Ok(Action::Commit(Change::CreateTable { database, table, if_not_exists }));
        };
        let positions = filled_positions(&table, &query)?;
        let rows = self.binder.bind_rows_of(query, &table, &positions)?;
        let table = Arc::new(table);
        Ok(Action::Table(TableAction::CreateAs { database, table, if_not_exists, rows }))
    }

    /// A name that is taken is an error, unless `if_not_exists`.
    pub(in crate::statement) fn is_name_free(
        &self,
        database: &str,
        name: &str,
        if_not_exists: bool,
    ) -> Result<bool> {
        let is_free = self.run.snapshot.database(database)?.relation(name).is_err();
        if is_free || if_not_exists {
            return Ok(is_free);
        }
        let message = format!("Table '{name}' already exists; drop it, or use another name");
        Err(Error::new(ErrorKind::TableExists, message))
    }

    /// An empty table for the rows of a query. A STRING that is named as a key becomes a VARCHAR.
    pub(in crate::statement) fn table_for(
        &self,
        name: String,
        columns: Vec<Column>,
        options: TableOptions,
    ) -> Result<Table> {
        let key = options.key.iter().flat_map(|key| &key.columns);
        let partitioned = options.partitioning.iter().flat_map(|by| &by.columns);
        let ordered: Vec<String> = key.chain(partitioned).map(|name| name.to_lowercase()).collect();
        let columns = columns.into_iter().map(|Column { name, ty, nullable }| {
            let ty = match ty == SqlType::String && ordered.contains(&name.to_lowercase()) {
                true => SqlType::Varchar { length: SqlType::VARCHAR_LENGTH_MAX },
                false => ty,
            };
            ColumnDefinition { nullable, ..ColumnDefinition::plain(name, ty) }
        });
        self.new_table(name, &Vec::from_iter(columns), Vec::new(), options)
    }

    fn new_table(
        &self,
        name: String,
        columns: &[ColumnDefinition],
        indexes: Vec<ast::TableIndex>,
        options: TableOptions,
    ) -> Result<Table> {
        if options.engine == Some(ast::TableEngine::Lance) {
            return Err(only_in_lance("ENGINE = LANCE"));
        }
        let inline_key = columns.iter().filter(|column| column.is_key);
        let new = NewTable {
            name: name.clone(),
            columns: columns.iter().map(|new| self.run.table_column(new)).collect::<Result<_>>()?,
            key: options.key.map(|key| (model(key.model), key.columns)),
            inline_key: inline_key.map(|column| column.name.clone()).collect(),
            comment: options.comment.unwrap_or_default(),
            distribution: options.distribution.map(distribution),
            properties: options.properties,
        };
        let (mut definition, mut warnings) = new.define()?;
        self.bind_columns(&mut definition, columns)?;
        warnings.extend(definition.set_order_by(&options.order_by)?);
        for index in indexes {
            warnings.extend(add_index(&mut definition, index)?);
        }
        for ast::Rollup { name, columns } in &options.rollups {
            warnings.push(definition.add_rollup(name, columns)?);
        }
        if let Some(written) = &options.partitioning {
            definition.partitioning = Some(self.binder.partitioning(written, &definition)?);
        }
        let table = with_partitions(name, definition, |draft| {
            let mut written = options.partitioning.iter();
            written.try_for_each(|written| self.binder.add_first_partitions(written, draft))
        })?;
        self.run.session.warn(warnings);
        Ok(table)
    }

    /// Checks the defaults, and finds what each generated column reads.
    fn bind_columns(
        &self,
        definition: &mut Definition,
        written: &[ColumnDefinition],
    ) -> Result<()> {
        for (position, written) in written.iter().enumerate() {
            let (earlier, rest) = definition.columns.split_at_mut(position);
            let column = &mut rest[0];
            self.binder.check_default(column)?;
            if let Some(ast::Generated { expr, .. }) = &written.generated {
                let inputs = self.binder.generated_inputs(expr, column, earlier)?;
                column.generated.iter_mut().for_each(|rule| rule.inputs.clone_from(&inputs));
            }
        }
        Ok(())
    }
}

/// `rollups` names those to copy, and is empty for all.
fn table_like(name: String, source: &Table, rollups: Option<Vec<String>>) -> Result<Table> {
    let mut definition = Definition { materialized: None, ..Definition::clone(&source.definition) };
    definition.columns.iter_mut().for_each(|column| column.fill = None);
    rollups.iter().flatten().try_for_each(|name| definition.rollup(name).map(drop))?;
    definition.rollups.retain(|rollup| {
        rollups.as_ref().is_some_and(|names| names.is_empty() || names.contains(&rollup.name))
    });
    let is_partitioned = definition.partitioning.is_some();
    with_partitions(name, definition, |draft| {
        let mut copied = source.regular_partitions().filter(|_| is_partitioned);
        copied.try_for_each(|old| draft.add_partition(PartitionSpec::clone(&old.spec)).map(drop))
    })
}

fn with_partitions(
    name: String,
    definition: Definition,
    add_partitions: impl FnOnce(&mut TableDraft) -> Result<()>,
) -> Result<Table> {
    definition.check()?;
    let mut draft = TableDraft::on(Arc::new(Table::empty(name, definition)));
    draft.note(Operation::Create);
    add_partitions(&mut draft)?;
    draft.tend_partitions(now())?;
    draft.into_table()
}

/// As in an INSERT that lists no columns, a generated one takes no value.
fn filled_positions(table: &Table, query: &BoundQuery) -> Result<Vec<usize>> {
    let columns = table.definition.visible_columns().enumerate();
    let positions: Vec<usize> =
        columns.filter(|(_, column)| column.generated.is_none()).map(|(at, _)| at).collect();
    if positions.len() == query.columns.len() {
        return Ok(positions);
    }
    let (name, wanted, given) = (&table.name, positions.len(), query.columns.len());
    let message = format!(
        "'{name}' has {wanted} columns to fill, but its query has {given}; give one for each"
    );
    Err(Error::new(ErrorKind::ValueCountMismatch, message))
}

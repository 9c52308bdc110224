//! Statements that tend tables: RECOVER, the recycle bin, ADMIN COMPACT, ANALYZE, and their SHOWs.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{Show, ShowClauses, TableListing, TableStatement};
use crate::lexer::TokenKind;

const COMPACTION_TYPES: [&str; 3] = ["BASE", "CUMULATIVE", "FULL"];

impl Parser<'_> {
    /// `None`, with nothing taken, if some other statement comes next.
    pub(super) fn table_statement(&mut self) -> Result<Option<TableStatement>> {
        Ok(Some(if self.eat("ALTER TABLE") {
            self.alter_table()?
        } else if self.eat("RECOVER TABLE") {
            let (table, (id, new_name)) = (self.object_name()?, self.recovered_as()?);
            TableStatement::RecoverTable { table, id, new_name }
        } else if self.eat("RECOVER DATABASE") {
            let (database, (id, new_name)) = (self.database_name()?, self.recovered_as()?);
            TableStatement::RecoverDatabase { database, id, new_name }
        } else if self.eat("RECOVER PARTITION") {
            self.recover_partition()?
        } else if self.eat("DROP CATALOG RECYCLE BIN") {
            self.purge()?
        } else if self.eat("ADMIN COMPACT TABLE") {
            let (table, partitions) = (self.object_name()?, self.partition_names()?);
            self.after("WHERE", Self::compaction_type)?;
            TableStatement::Compact { table, partitions }
        } else if self.eat("ANALYZE TABLE") {
            let table = self.object_name()?;
            self.refuse_after("ANALYZE with", &["PARTITION", "PARTITIONS"])?;
            let columns = self.optional_column_names()?;
            self.analyze_options()?;
            TableStatement::AnalyzeTable { table, columns }
        } else if self.eat("ANALYZE DATABASE") {
            let database = self.database_name()?;
            self.analyze_options()?;
            TableStatement::AnalyzeDatabase(database)
        } else {
            return Ok(None);
        }))
    }

    /// What follows SHOW. `None`, with nothing taken, if it lists something else.
    pub(super) fn table_listing(&mut self) -> Result<Option<Show>> {
        self.refuse_after("SHOW", &["DATA SKEW", "DATA TYPES", "DATA ALL"])?;
        let listing = if self.eat("TABLE STATUS") {
            TableListing::Status(self.shown_database()?)
        } else if self.eat("DATA") {
            TableListing::Data(self.after("FROM", Self::object_name)?)
        } else if self.eat("HISTORY") {
            TableListing::History(self.shown_table()?)
        } else if self.eat("ALTER TABLE COLUMN") {
            TableListing::AlteredColumns(self.shown_database()?)
        } else if self.eat_any(&["ALTER TABLE ROLLUP", "ALTER TABLE MATERIALIZED VIEW"]) {
            TableListing::AddedRollups(self.shown_database()?)
        } else if self.eat("BUILD INDEX") {
            TableListing::BuiltIndexes(self.shown_database()?)
        } else if self.eat("CATALOG RECYCLE BIN") {
            TableListing::RecycleBin
        } else if let Some(is_temporary) =
            self.eat_one_of(&[("PARTITIONS", false), ("TEMPORARY PARTITIONS", true)])
        {
            TableListing::Partitions { table: self.shown_table()?, is_temporary }
        } else if self.eat("DYNAMIC PARTITION TABLES") {
            TableListing::DynamicPartitionTables(self.shown_database()?)
        } else {
            return Ok(None);
        };
        Ok(Some(Show::Table { listing, clauses: self.show_clauses()? }))
    }

    pub(super) fn show_clauses(&mut self) -> Result<ShowClauses> {
        let (filter, order_by) = (self.show_filter()?, self.order_by()?);
        let (limit, offset) = self.limit_and_offset()?;
        Ok(ShowClauses { filter, order_by, limit, offset })
    }

    /// `[id] [AS name]`.
    pub(super) fn recovered_as(&mut self) -> Result<(Option<u64>, Option<String>)> {
        let id = (self.token.kind == TokenKind::Number).then(|| self.whole_number()).transpose()?;
        Ok((id, self.after("AS", Self::name)?))
    }

    fn purge(&mut self) -> Result<TableStatement> {
        self.expect("WHERE")?;
        let is_database = match self.any_name_or_string()?.to_ascii_uppercase().as_str() {
            "DBID" => true,
            "TABLEID" => false,
            "PARTITIONID" => {
                return Err(Error::unsupported("DROP CATALOG RECYCLE BIN by PartitionId")
                    .with_hint("a partition that is dropped with FORCE is not kept"));
            }
            _ => return Err(Error::invalid("DROP CATALOG RECYCLE BIN takes 'DbId' or 'TableId'")),
        };
        self.expect("=")?;
        Ok(TableStatement::Purge { is_database, id: self.whole_number()? })
    }

    /// Every type merges all that can be merged.
    fn compaction_type(&mut self) -> Result<()> {
        self.expect("TYPE")?;
        self.expect("=")?;
        let kind = self.any_name_or_string()?.to_ascii_uppercase();
        let is_known = COMPACTION_TYPES.contains(&kind.as_str());
        is_known.then_some(()).ok_or_else(|| {
            Error::invalid(format!("TYPE must be one of {}", COMPACTION_TYPES.join(", ")))
        })
    }

    /// Statistics are always complete, so how to gather them does not matter.
    fn analyze_options(&mut self) -> Result<()> {
        loop {
            if self.eat_any(&["WITH SAMPLE PERCENT", "WITH SAMPLE ROWS"]) {
                self.whole_number::<u64>()?;
            } else if !self.eat_any(&["WITH SYNC", "WITH FULL", "WITH INCREMENTAL"]) {
                return self.optional_properties().map(drop);
            }
        }
    }
}

//! The listings of what the tables of the built-in catalog hold, and of what was done to them.

use nerite_catalog::{Database, INFORMATION_SCHEMA, now};
use nerite_syntax::ast::{self, ShowClauses, TableListing};
use nerite_system::{self as system, Listing};
use nerite_types::{Result, TimeZone};

use crate::access::{Access, Privilege};
use crate::statement::bind::{Action, Binding};

impl Binding<'_> {
    pub(in crate::statement) fn show_table(
        &mut self,
        listing: TableListing,
        clauses: &ShowClauses,
    ) -> Result<Action> {
        let zone = self.run.state.variables.time_zone()?;
        let listing = match listing {
            TableListing::Status(database) => {
                self.list_database(database, "SHOW TABLE STATUS", system::show_table_status)?
            }
            TableListing::Data(None) => {
                self.list_database(None, "SHOW DATA", |database, _| system::show_data(database))?
            }
            TableListing::Data(Some(table)) => {
                let table = self.internal_table(Privilege::Show, &table, "SHOW DATA")?;
                system::show_table_data(&table)?
            }
            TableListing::History(table) => {
                let table = self.internal_table(Privilege::Show, &table, "SHOW HISTORY")?;
                system::show_history(&table, zone)?
            }
            TableListing::AllColumns(table) => {
                let table = self.internal_table(Privilege::Show, &table, "DESC with ALL")?;
                system::describe_all(&table, self.shows_hidden_columns())?
            }
            TableListing::AlteredColumns(database) => {
                self.list_database(database, "SHOW ALTER TABLE", system::show_altered_columns)?
            }
            TableListing::AddedRollups(database) => {
                self.list_database(database, "SHOW ALTER TABLE", system::show_added_rollups)?
            }
            TableListing::BuiltIndexes(database) => {
                self.list_database(database, "SHOW BUILD INDEX", system::show_built_indexes)?
            }
            TableListing::Partitions { table, is_temporary } => {
                let table = self.internal_table(Privilege::Show, &table, "SHOW PARTITIONS")?;
                system::show_partitions(&table, is_temporary, zone)?
            }
            TableListing::DynamicPartitionTables(database) => {
                self.list_database(database, "SHOW DYNAMIC PARTITION TABLES", |database, _| {
                    system::show_dynamic_partition_tables(database, now())
                })?
            }
            TableListing::RecycleBin => {
                self.accesses.push(Access::ADMIN);
                system::show_recycle_bin(&self.run.snapshot, zone)?
            }
        };
        self.list_with(listing, clauses)
    }

    fn list_database(
        &mut self,
        name: Option<ast::DatabaseName>,
        statement: &str,
        list: fn(&Database, TimeZone) -> Result<Listing>,
    ) -> Result<Listing> {
        let name = self.internal_database(Privilege::Show, name.as_ref(), statement)?;
        let database = match name.as_str() {
            INFORMATION_SCHEMA => Database::default(),
            name => self.run.seen_database(name)?,
        };
        list(&database, self.run.state.variables.time_zone()?)
    }
}

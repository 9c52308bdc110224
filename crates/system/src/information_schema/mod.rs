//! The tables of `information_schema`, made from what the caller says that the user may see.

mod columns;
mod history;
mod objects;
mod shapes;

use std::sync::Arc;

use nerite_catalog::{Accounts, INFORMATION_SCHEMA, Micros, User};
use nerite_types::{Access, Column, Error, ErrorKind, Privilege, Result, TimeZone};

pub use self::history::{StatementKind, StatementRecord};
pub use self::objects::SeenTable;
use self::shapes::SHAPES;
use crate::listing::{NamedCells, shaped_columns};
use crate::server::{Process, show_character_sets, show_collations, show_engines};
use crate::{Described, Listing};

/// One of its tables.
#[derive(Debug, Clone, Copy)]
pub struct SchemaTable {
    pub name: &'static str,
    shape: &'static str,
}

impl SchemaTable {
    /// In order of name.
    pub fn all() -> impl Iterator<Item = Self> {
        SHAPES.iter().map(|&(name, shape)| Self { name, shape })
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|table| table.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let message =
                format!("Table [{name}] does not exist in database [{INFORMATION_SCHEMA}]");
            Error::new(ErrorKind::UnknownTable, message)
        })
    }

    pub fn columns(self) -> Vec<Column> {
        shaped_columns(self.shape)
    }

    pub fn described(self) -> Described<'static> {
        Described::System { name: self.name, columns: self.columns() }
    }

    /// For the tables that the server's own objects do not fill.
    pub fn fixed(self) -> Result<Listing> {
        match self.name {
            "engines" => self.renamed(show_engines()?),
            "collations" => self.renamed(show_collations()?),
            "character_sets" => {
                let mut sets = show_character_sets()?;
                sets.batch = sets.batch.project(&[0, 2, 1, 3])?;
                self.renamed(sets)
            }
            _ => self.rows([]),
        }
    }

    /// `listing` has this table's columns, by other names.
    pub fn renamed(self, listing: Listing) -> Result<Listing> {
        Listing::new(self.columns(), listing.batch.columns().to_vec())
    }

    pub fn of_databases(self, catalog: &str, names: &[String]) -> Result<Listing> {
        self.rows(names.iter().map(|name| objects::schema_row(catalog, name)))
    }

    /// For `tables`, `views`, `columns`, `partitions` and `statistics`.
    pub fn of_tables(self, tables: &[SeenTable], zone: TimeZone) -> Result<Listing> {
        let mut rows = Vec::new();
        for table in tables {
            let own = match self.name {
                "tables" => vec![objects::table_row(table, zone)],
                "views" => Vec::from_iter(objects::view_row(table)),
                "partitions" => objects::partition_rows(table, zone)?,
                "statistics" => objects::index_rows(table),
                _ => columns::column_rows(&table.described),
            };
            let place = [
                ("TABLE_CATALOG", table.catalog),
                ("TABLE_SCHEMA", table.database),
                ("TABLE_NAME", table.described.name()),
            ];
            rows.extend(own.into_iter().map(|row| [cells(place), row].concat()));
        }
        self.rows(rows)
    }

    pub fn of_processes(self, processes: &[Process], now: Micros) -> Result<Listing> {
        self.rows(processes.iter().map(|process| {
            let mut row = cells([
                ("ID", &process.id.to_string()),
                ("USER", &process.user),
                ("HOST", &process.address),
                ("COMMAND", process.command()),
                ("TIME", &process.seconds(now).to_string()),
                ("STATE", process.state()),
            ]);
            row.extend(process.database.clone().map(|name| ("DB", name)));
            row.extend(process.statement.clone().map(|text| ("INFO", text)));
            row
        }))
    }

    /// For `query_history` and `query_profiles`.
    pub fn of_history(self, records: &[Arc<StatementRecord>], zone: TimeZone) -> Result<Listing> {
        match self.name {
            "query_history" => self.rows(records.iter().map(|record| record.row(zone))),
            _ => self.rows(records.iter().flat_map(|record| record.profile_rows())),
        }
    }

    /// For the three tables of privileges, each of which has the grants of some levels.
    pub fn of_users(self, accounts: &Accounts, users: &[&User]) -> Result<Listing> {
        let depths = match self.name {
            "user_privileges" => 0..=1,
            "schema_privileges" => 2..=2,
            _ => 3..=3,
        };
        let mut rows = Vec::new();
        for user in users {
            let grants = std::collections::BTreeSet::from_iter(accounts.grants_of(user));
            for grant in grants.iter().filter(|grant| depths.contains(&grant.level.path().len())) {
                let passing_on = Access { privilege: Privilege::Grant, level: grant.level.clone() };
                let is_grantable = grants.iter().any(|held| held.covers(&passing_on));
                let name = grant.privilege.name().trim_end_matches("_priv").replace('_', " ");
                let mut row = cells([
                    ("GRANTEE", &user.identity.to_string()),
                    ("PRIVILEGE_TYPE", &name.to_uppercase()),
                    ("IS_GRANTABLE", yes_or_no(is_grantable)),
                ]);
                let place = ["TABLE_CATALOG", "TABLE_SCHEMA", "TABLE_NAME"];
                row.extend(place.into_iter().zip(grant.level.path().iter().cloned()));
                rows.push(row);
            }
        }
        self.rows(rows)
    }

    fn rows(self, rows: impl IntoIterator<Item = NamedCells>) -> Result<Listing> {
        Listing::from_named_cells(self.shape, rows)
    }
}

fn cells<const COUNT: usize>(pairs: [(&'static str, &str); COUNT]) -> NamedCells {
    pairs.into_iter().map(|(heading, text)| (heading, text.to_owned())).collect()
}

fn yes_or_no(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

//! Gathers what a user may see of a catalog, for SHOW and for the tables of `information_schema`.

use nerite_binder::TableName;
use nerite_catalog::{CATALOG_NAME, Database, INFORMATION_SCHEMA, now};
use nerite_lance::{LanceTable, NewLanceColumn, VersionSpec};
use nerite_syntax::ast::VariableScope;
use nerite_system::{Described, LanceColumn, Listing, Process, SchemaTable, SeenTable};
use nerite_types::{Level, Result, Warning};

use super::Run;
use super::account::MANAGING_USERS;
use crate::access::{Access, Privilege};

impl Run {
    pub(super) async fn schema_table(&self, name: &TableName) -> Result<Listing> {
        let (table, catalog) = (SchemaTable::named(&name.name)?, name.catalog.as_str());
        match table.name {
            "schemata" => table.of_databases(catalog, &self.seen_databases(catalog).await?),
            "tables" | "views" | "columns" | "partitions" | "statistics" => {
                self.describe_tables(table, catalog).await
            }
            "processlist" => table.of_processes(&self.seen_processes(usize::MAX), now()),
            "query_history" | "query_profiles" => {
                let (own, sees_all) = (self.session.caller.id, self.rights().has(&Access::ADMIN));
                let records = self.engine().history.of(|user| sees_all || user == own);
                table.of_history(&records, self.state.variables.time_zone()?)
            }
            "session_variables" => table.renamed(self.variables(VariableScope::Session).listing()?),
            "global_variables" => table.renamed(self.variables(VariableScope::Global).listing()?),
            "user_privileges" | "schema_privileges" | "table_privileges" => {
                let (accounts, sees_all) =
                    (self.snapshot.accounts(), self.rights().has(&MANAGING_USERS));
                let users =
                    accounts.users().filter(|user| sees_all || user.id == self.session.caller.id);
                table.of_users(accounts, &Vec::from_iter(users))
            }
            _ => table.fixed(),
        }
    }

    /// In order of name. The caller checks that the catalog may be seen.
    pub(super) async fn seen_databases(&self, catalog: &str) -> Result<Vec<String>> {
        let mut names = match catalog {
            CATALOG_NAME => self.snapshot.databases().map(|found| found.name.clone()).collect(),
            _ => self.lance_catalog(catalog)?.databases().await?,
        };
        names.retain(|name| self.rights().sees(&[catalog, name]) && name != INFORMATION_SCHEMA);
        names.push(INFORMATION_SCHEMA.to_owned());
        names.sort();
        Ok(names)
    }

    /// A database of the built-in catalog, without the tables and views that are hidden.
    pub(super) fn seen_database(&self, name: &str) -> Result<Database> {
        let database = self.snapshot.database(name)?;
        Ok(database.only(|table| self.rights().sees(&[CATALOG_NAME, name, table])))
    }

    pub(super) async fn seen_lance_tables(
        &self,
        catalog: &str,
        database: &str,
    ) -> Result<Vec<String>> {
        let mut names = self.lance_catalog(catalog)?.tables(database).await?;
        names.retain(|name| self.rights().sees(&[catalog, database, name]));
        Ok(names)
    }

    /// A user's own sessions, or everyone's for an administrator. Oldest first.
    pub(super) fn seen_processes(&self, statement_chars_max: usize) -> Vec<Process> {
        let (own, sees_all) = (&self.session, self.rights().has(&Access::ADMIN));
        let mut connections = self.engine().connections.all();
        connections.retain(|other| sees_all || other.caller.id == own.caller.id);
        connections.sort_by_key(|connection| connection.id);
        let process = |other: &std::sync::Arc<crate::connections::Connection>| {
            other.as_process(other.id == own.connection.id, statement_chars_max)
        };
        connections.iter().map(process).collect()
    }

    async fn describe_tables(&self, wanted: SchemaTable, catalog: &str) -> Result<Listing> {
        let databases = self.seen_databases(catalog).await?;
        let stored = databases.iter().filter(|name| *name != INFORMATION_SCHEMA);
        let (mut internal, mut listed, mut opened) = (Vec::new(), Vec::new(), Vec::new());
        for database in stored {
            if catalog == CATALOG_NAME {
                internal.push(self.seen_database(database)?);
                continue;
            }
            for name in self.seen_lance_tables(catalog, database).await? {
                if wanted.name != "columns" {
                    listed.push((database, name));
                    continue;
                }
                // One table that cannot be read must not hide the others from a tool.
                match self.lance_catalog(catalog)?.open(database, &name, &VersionSpec::Latest).await
                {
                    Ok(table) => opened.push((database, name, table)),
                    Err(error) => self.session.warn([Warning(error.to_string())]),
                }
            }
        }
        let internal = internal.iter().flat_map(|database| {
            database
                .relations()
                .map(|relation| (database.name.as_str(), Described::Internal(relation)))
        });
        let listed = listed.iter().map(|(database, name)| {
            (database.as_str(), Described::Lance { name, columns: Vec::new(), comment: "" })
        });
        let opened = (opened.iter())
            .map(|(database, name, table)| (database.as_str(), described_lance(name, table)));
        let own = SchemaTable::all().map(|table| (INFORMATION_SCHEMA, table.described()));
        let seen = internal.chain(listed).chain(opened).chain(own).map(|(database, described)| {
            let level = Level::of(&[catalog, database, described.name()]);
            let shows_query = self.rights().has(&Access { level, privilege: Privilege::ShowView });
            SeenTable { catalog, database, described, shows_query }
        });
        wanted.of_tables(&Vec::from_iter(seen), self.state.variables.time_zone()?)
    }
}

pub(super) fn described_lance<'a>(name: &'a str, table: &'a LanceTable) -> Described<'a> {
    let columns = (table.declared_columns().into_iter())
        .map(|NewLanceColumn { column, dimension, comment }| LanceColumn {
            column,
            dimension,
            comment,
        })
        .collect();
    Described::Lance { name, columns, comment: table.comment() }
}

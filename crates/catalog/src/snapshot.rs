//! All metadata at one moment. A snapshot never changes once it is published; the next one shares
//! every database, table and segment that its commit did not touch.

use std::collections::BTreeMap;
use std::sync::Arc;

use nerite_jobs::Jobs;
use nerite_types::{Column, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::{
    CatalogId, Dropped, DroppedObject, ExternalCatalog, Function, Functions, Labels, Package,
    Properties, Segment, Table, TableId, View, ViewColumn,
};

/// The name of the built-in catalog.
pub const CATALOG_NAME: &str = "internal";
/// The database, in every catalog, that describes the others. Its name matches in any case.
pub const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The highest id ever given to a table, function, user, external catalog or dropped database.
    pub(crate) last_id: u64,
    pub(crate) databases: BTreeMap<Arc<str>, Arc<Database>>,
    pub(crate) global_functions: Arc<Functions>,
    pub(crate) global_variables: Arc<BTreeMap<String, String>>,
    pub(crate) external_catalogs: Arc<BTreeMap<String, Arc<ExternalCatalog>>>,
    pub(crate) jobs: Arc<Jobs>,
    /// Oldest first.
    pub(crate) recycle_bin: Arc<Vec<Dropped>>,
    #[serde(default)]
    pub(crate) backups: Arc<crate::Backups>,
    #[serde(default)]
    pub(crate) accounts: Arc<crate::Accounts>,
    #[serde(skip)]
    pub(crate) position: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    pub properties: Properties,
    pub(crate) relations: imbl::OrdMap<Arc<str>, Relation>,
    pub(crate) functions: Arc<Functions>,
    pub(crate) labels: Labels,
    #[serde(default)]
    pub(crate) prepared: imbl::OrdMap<crate::WriteId, Arc<crate::PreparedLoad>>,
}

/// Tables and views share one namespace.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Table(Arc<Table>),
    View(Arc<View>),
}

impl Snapshot {
    /// The number of the last entry that it holds. `None` if it has uncommitted work.
    pub fn position(&self) -> Option<u64> {
        self.position
    }

    /// In order of name.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<Database>> {
        self.databases.values()
    }

    pub fn database(&self, name: &str) -> Result<&Arc<Database>> {
        self.databases.get(name).ok_or_else(|| unknown_database(name))
    }

    pub fn relation(&self, database: &str, name: &str) -> Result<&Relation> {
        self.database(database)?.relation(name)
    }

    /// Fails on a view.
    pub fn table(&self, database: &str, name: &str) -> Result<&Arc<Table>> {
        match self.relation(database, name)? {
            Relation::Table(table) => Ok(table),
            Relation::View(_) => {
                Err(Error::invalid(format!("'{database}.{name}' is a view, not a table")))
            }
        }
    }

    /// Every table, with the name of its database.
    pub fn tables(&self) -> impl Iterator<Item = (&str, &Arc<Table>)> {
        self.databases().flat_map(|database| {
            database.tables().map(move |table| (database.name.as_str(), table))
        })
    }

    /// `earlier` as it is now, whatever it has been renamed to, and the name of its database.
    pub fn current(&self, earlier: &Table) -> Result<(&str, &Arc<Table>)> {
        self.find_table(earlier.id, &earlier.name)
    }

    /// `name` is where to look first.
    pub(crate) fn find_table(&self, id: TableId, name: &str) -> Result<(&str, &Arc<Table>)> {
        let namesakes = self.databases().filter_map(|database| {
            Some((database.name.as_str(), database.relations.get(name)?.as_table()?))
        });
        namesakes.chain(self.tables()).find(|(_, table)| table.id == id).ok_or_else(|| {
            let message =
                format!("Table [{name}] does not exist: it was dropped while this statement ran");
            Error::new(ErrorKind::UnknownTable, message)
        })
    }

    /// This snapshot with uncommitted work on one of its tables, for a statement to be bound on.
    pub fn with_table(&self, table: Arc<Table>) -> Result<Self> {
        let (database, current) = self.current(&table)?;
        let mut state = Self { position: None, ..self.clone() };
        let relations = &mut state.database_mut(database)?.relations;
        relations.insert(current.name.as_str().into(), Relation::Table(table));
        Ok(state)
    }

    pub(crate) fn database_mut(&mut self, name: &str) -> Result<&mut Database> {
        self.databases.get_mut(name).map(Arc::make_mut).ok_or_else(|| unknown_database(name))
    }

    /// What RECOVER can bring back, oldest first.
    pub fn recycle_bin(&self) -> &[Dropped] {
        &self.recycle_bin
    }

    /// The functions of a database, or with `None` the global ones.
    pub fn functions(&self, database: Option<&str>) -> Result<&Functions> {
        match database {
            Some(database) => Ok(&self.database(database)?.functions),
            None => Ok(&self.global_functions),
        }
    }

    /// The functions of every scope.
    pub fn all_functions(&self) -> impl Iterator<Item = &Arc<Function>> {
        let in_databases = self.databases().flat_map(|database| database.functions.iter());
        self.global_functions.iter().chain(in_databases)
    }

    /// The values given by `SET GLOBAL`, as text.
    pub fn global_variables(&self) -> &BTreeMap<String, String> {
        &self.global_variables
    }

    /// In order of name.
    pub fn external_catalogs(&self) -> impl Iterator<Item = &Arc<ExternalCatalog>> {
        self.external_catalogs.values()
    }

    pub fn external_catalog(&self, name: &str) -> Result<&Arc<ExternalCatalog>> {
        self.external_catalogs.get(name).ok_or_else(|| {
            Error::new(ErrorKind::UnknownCatalog, format!("Unknown catalog '{name}'"))
                .with_hint("SHOW CATALOGS lists those that exist")
        })
    }

    pub fn external_catalog_by_id(&self, id: CatalogId) -> Option<&Arc<ExternalCatalog>> {
        self.external_catalogs().find(|catalog| catalog.id == id)
    }

    /// Index jobs, and their settings.
    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// Every segment that is kept, for whatever reason.
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let dropped = self.recycle_bin.iter().flat_map(Dropped::segments);
        self.databases().flat_map(|database| database.segments()).chain(dropped)
    }

    pub(crate) fn packages(&self) -> impl Iterator<Item = &Arc<Package>> {
        let dropped = self.recycle_bin.iter().filter_map(|dropped| match &dropped.object {
            DroppedObject::Database(database) => Some(database.functions.iter()),
            DroppedObject::Table { .. } => None,
        });
        self.all_functions().chain(dropped.flatten()).flat_map(|function| &function.package)
    }
}

impl Database {
    /// In order of name.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.relations.values()
    }

    pub fn relation(&self, name: &str) -> Result<&Relation> {
        self.relations.get(name).ok_or_else(|| {
            let message = format!("Table [{name}] does not exist in database [{}]", self.name);
            Error::new(ErrorKind::UnknownTable, message)
        })
    }

    /// In order of name.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.relations().filter_map(Relation::as_table)
    }

    /// This database as someone sees it who may see only some of its tables and views.
    pub fn only(&self, is_shown: impl Fn(&str) -> bool) -> Self {
        let mut shown = self.clone();
        for name in self.relations.keys().filter(|name| !is_shown(name)) {
            shown.relations.remove(name);
        }
        shown
    }

    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let prepared = self.prepared_loads().flat_map(|load| load.segments());
        self.relations().flat_map(Relation::segments).chain(prepared)
    }
}

impl Relation {
    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
        }
    }

    pub fn to_columns(&self) -> Vec<Column> {
        match self {
            Self::Table(table) => table.definition.to_columns(),
            Self::View(view) => view.columns.iter().map(ViewColumn::to_column).collect(),
        }
    }

    pub fn as_table(&self) -> Option<&Arc<Table>> {
        match self {
            Self::Table(table) => Some(table),
            Self::View(_) => None,
        }
    }

    pub(crate) fn renamed(mut self, name: &str) -> Self {
        match &mut self {
            Self::Table(table) => Arc::make_mut(table).rename(name),
            Self::View(view) => Arc::make_mut(view).name = name.to_owned(),
        }
        self
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.as_table().into_iter().flat_map(|table| table.segments())
    }
}

fn unknown_database(name: &str) -> Error {
    Error::new(ErrorKind::UnknownDatabase, format!("Database [{name}] does not exist"))
}

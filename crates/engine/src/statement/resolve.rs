//! Opens what a statement names outside the built-in catalog, so that binding needs no I/O.
//!
//! Opening cannot wait for the statement's own check of privileges, so each is checked here first.

use std::collections::HashMap;
use std::sync::Arc;

use nerite_binder::{ExternalTable, References, Source, TableName};
use nerite_lance::{LanceCatalog, LanceTable, VersionSpec, is_secret_property};
use nerite_syntax::ast::{self, Argument, AsOf, Show, Statement, TableFunction, TableVersion};
use nerite_types::{Error, Result};

use super::Run;
use super::show::listing_source;
use crate::access::{Privilege, on_catalog};
use crate::brief::{LanceVersion, table_key};

/// A failure to open a source is reported only if the statement turns out to read it.
#[derive(Default)]
pub(crate) struct Resolved {
    pub(crate) table_functions: HashMap<TableFunction, Result<Source>>,
    pub(crate) tables: HashMap<ExternalTable, Result<Source>>,
    /// Of those among `tables` that are Lance's.
    pub(super) lance_versions: HashMap<String, LanceVersion>,
    subject: Option<Subject>,
}

/// What the statement itself is about, if finding that may take I/O.
enum Subject {
    /// The table that it inserts into or describes.
    Table(LanceTable),
    /// The databases or tables that it lists.
    Names(Vec<String>),
}

impl Resolved {
    pub(crate) fn table_function(&self, call: &TableFunction) -> Result<Source> {
        self.table_functions.get(call).ok_or_else(|| unresolved(&call.name))?.clone()
    }

    /// The names of the arguments for which the statement's text holds a credential.
    pub(super) fn written_secrets(&self) -> impl Iterator<Item = &str> {
        let calls = self.table_functions.keys().filter(|call| call.name == "s3");
        (calls.flat_map(|call| &call.arguments))
            .filter(|(key, value)| is_secret_property(key) && matches!(value, Argument::Text(_)))
            .map(|(key, _)| key.as_str())
    }

    pub(crate) fn table(&self, table: &ExternalTable) -> Result<Source> {
        self.tables.get(table).ok_or_else(|| unresolved(&table.name.name))?.clone()
    }

    pub(super) fn subject_table(&self) -> Result<&LanceTable> {
        match &self.subject {
            Some(Subject::Table(table)) => Ok(table),
            _ => Err(unresolved("the statement's table")),
        }
    }

    pub(super) fn listed_names(&self) -> Result<&[String]> {
        match &self.subject {
            Some(Subject::Names(names)) => Ok(names),
            _ => Err(unresolved("the listing")),
        }
    }
}

fn unresolved(what: &str) -> Error {
    Error::internal(format_args!("{what} was not resolved"))
}

impl Run {
    pub(super) async fn resolve(
        &self,
        statement: &Statement,
        references: References,
    ) -> Result<Resolved> {
        let subject = self.subject(statement).await?;
        Ok(Resolved { subject, ..self.open_sources(references).await })
    }

    pub(super) async fn open_sources(&self, references: References) -> Resolved {
        let mut resolved = Resolved::default();
        for call in references.table_functions {
            let source = self.call_table_function(&call).await;
            resolved.table_functions.insert(call, source);
        }
        for (table, named) in references.external_tables {
            let source = self.open_source(&table, &named).await.map(|(source, version)| {
                resolved.lance_versions.extend(version.map(|version| (table_key(&table), version)));
                source
            });
            resolved.tables.insert(table, source);
        }
        resolved
    }

    /// As the statement's snapshot defines it.
    pub(super) fn lance_catalog(&self, name: &str) -> Result<Arc<LanceCatalog>> {
        self.engine().resources.lance().catalog(self.snapshot.external_catalog(name)?)
    }

    /// The caller checks the privilege.
    pub(super) async fn open_lance(
        &self,
        table: &TableName,
        version: &VersionSpec,
    ) -> Result<LanceTable> {
        self.lance_catalog(&table.catalog)?.open(&table.database, &table.name, version).await
    }

    /// Whoever may read a view may read through it, so the privilege is that of what was `named`.
    async fn open_source(
        &self,
        table: &ExternalTable,
        named: &TableName,
    ) -> Result<(Source, Option<LanceVersion>)> {
        self.require(named.access(Privilege::Select))?;
        if table.name.is_in_information_schema() {
            self.require(table.name.access(Privilege::Select))?;
            return match table.version {
                None => Ok((listing_source(self.schema_table(&table.name).await?)?, None)),
                Some(_) => Err(Error::unsupported("an earlier version of information_schema")),
            };
        }
        let version = self.version_spec(table.version.as_ref())?;
        let opened = self.open_lance(&table.name, &version).await?;
        Ok((source_of(&opened), Some(LanceVersion::of(&opened))))
    }

    fn version_spec(&self, version: Option<&TableVersion>) -> Result<VersionSpec> {
        let zone = self.state.variables.time_zone()?;
        match version {
            None => Ok(VersionSpec::Latest),
            Some(TableVersion::Tag(tag)) => {
                VersionSpec::from_parts(None, None, Some(tag), None, zone)
            }
            Some(TableVersion::History { branch, as_of }) => {
                let branch = branch.as_deref();
                match as_of {
                    Some(AsOf::Version(text)) => VersionSpec::version_or_tag(text, branch),
                    Some(AsOf::Time(text)) => {
                        VersionSpec::from_parts(None, Some(text), None, branch, zone)
                    }
                    None => VersionSpec::from_parts(None, None, None, branch, zone),
                }
            }
        }
    }

    async fn subject(&self, statement: &Statement) -> Result<Option<Subject>> {
        match statement {
            Statement::Write(write) | Statement::ExplainWrite { write, .. } => {
                self.subject_table(Privilege::Load, &write.table).await
            }
            Statement::Describe(table)
            | Statement::Show(
                Show::Columns { table, .. } | Show::CreateTable(table) | Show::CreateView(table),
            ) => self.subject_table(Privilege::Show, table).await,
            Statement::Show(Show::Tables { database, .. }) => {
                self.tables_in(database.as_ref()).await
            }
            // Listing its tables proves that it exists.
            Statement::Show(Show::CreateDatabase(database)) => self.tables_in(Some(database)).await,
            Statement::Show(Show::Databases { catalog, .. }) => {
                let catalog = self.state.place.catalog_of(catalog.as_deref(), &self.snapshot)?;
                self.require(on_catalog(Privilege::Show, &catalog))?;
                Ok(Some(Subject::Names(self.seen_databases(&catalog).await?)))
            }
            _ => Ok(None),
        }
    }

    async fn subject_table(
        &self,
        privilege: Privilege,
        name: &ast::ObjectName,
    ) -> Result<Option<Subject>> {
        let name = self.state.place.table_name(name, &self.snapshot)?;
        if name.is_internal() || name.is_in_information_schema() {
            return Ok(None);
        }
        self.require(name.access(privilege))?;
        Ok(Some(Subject::Table(self.open_lance(&name, &VersionSpec::Latest).await?)))
    }

    async fn tables_in(&self, database: Option<&ast::DatabaseName>) -> Result<Option<Subject>> {
        let database = self.state.place.database_name(database, &self.snapshot)?;
        if database.is_internal() || database.is_information_schema() {
            return Ok(None);
        }
        self.require(database.access(Privilege::Show))?;
        let tables = self.seen_lance_tables(&database.catalog, &database.name).await?;
        Ok(Some(Subject::Names(tables)))
    }
}

pub(crate) fn source_of(table: &LanceTable) -> Source {
    Source { columns: table.columns(), provider: table.provider() }
}

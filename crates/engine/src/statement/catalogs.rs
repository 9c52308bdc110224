//! CREATE, ALTER and DROP CATALOG, and REFRESH.

use std::sync::Arc;

use nerite_binder::{DatabaseName, TableName};
use nerite_catalog::{CATALOG_NAME, CatalogId, Change, ExternalCatalog, Properties};
use nerite_syntax::ast::{self, CatalogChange, CatalogStatement, Refreshed};
use nerite_types::{Error, ErrorKind, Result};

use super::Run;
use super::bind::{Action, Binding};
use crate::access::{Access, Privilege, on_catalog};

pub(super) enum CatalogAction {
    Create { catalog: ExternalCatalog, if_not_exists: bool },
    Alter { read: Arc<ExternalCatalog>, altered: ExternalCatalog },
    Drop { name: String, if_exists: bool },
    RefreshCatalog(String),
    RefreshDatabase(DatabaseName),
    RefreshTable(TableName),
}

impl Binding<'_> {
    pub(super) fn catalog(&mut self, statement: CatalogStatement) -> Result<Action> {
        let snapshot = &self.run.snapshot;
        let now_ms = chrono::Utc::now().timestamp_millis().max(0).unsigned_abs();
        Ok(Action::Catalog(match statement {
            CatalogStatement::Create { name, if_not_exists, comment, properties } => {
                // A catalog reaches any folder or address that the server itself can.
                self.accesses.push(Access::ADMIN);
                if if_not_exists && snapshot.external_catalog(&name).is_ok() {
                    return Ok(Action::Nothing);
                }
                let catalog = ExternalCatalog {
                    id: CatalogId::default(),
                    name,
                    comment: comment.unwrap_or_default(),
                    properties: lower_case_keys(properties)?,
                    create_time_ms: now_ms,
                    update_time_ms: now_ms,
                };
                CatalogAction::Create { catalog, if_not_exists }
            }
            CatalogStatement::Alter { name, change } => {
                check_external(&name, "altered")?;
                self.accesses.push(on_catalog(Privilege::Alter, &name));
                let read = Arc::clone(snapshot.external_catalog(&name)?);
                let mut altered = ExternalCatalog { update_time_ms: now_ms, ..(*read).clone() };
                match change {
                    CatalogChange::Rename(name) => altered.name = name,
                    CatalogChange::Comment(comment) => altered.comment = comment,
                    CatalogChange::SetProperties(properties) => {
                        self.accesses.push(Access::ADMIN);
                        altered.properties.extend(lower_case_keys(properties)?);
                        altered.properties.retain(|_, value| !value.is_empty());
                    }
                }
                CatalogAction::Alter { read, altered }
            }
            CatalogStatement::Drop { name, if_exists } => {
                check_external(&name, "dropped")?;
                self.accesses.push(on_catalog(Privilege::Drop, &name));
                CatalogAction::Drop { name, if_exists }
            }
            CatalogStatement::Refresh(Refreshed::Catalog(name)) => {
                CatalogAction::RefreshCatalog(self.catalog_access(Privilege::Show, Some(&name))?)
            }
            CatalogStatement::Refresh(Refreshed::Database(name)) => {
                CatalogAction::RefreshDatabase(self.database_access(Privilege::Show, Some(&name))?)
            }
            CatalogStatement::Refresh(Refreshed::Table(name)) => {
                CatalogAction::RefreshTable(self.table_access(Privilege::Show, &name)?)
            }
        }))
    }
}

impl Run {
    pub(super) async fn perform_catalog(&self, action: CatalogAction) -> Result<()> {
        match action {
            CatalogAction::Create { catalog, if_not_exists } => {
                self.check_catalog(&catalog).await?;
                self.commit(vec![Change::CreateCatalog { catalog, if_not_exists }]).await
            }
            CatalogAction::Alter { read, altered } => {
                if altered.properties != read.properties {
                    self.check_catalog(&altered).await?;
                }
                self.commit(vec![Change::AlterCatalog { read, altered }]).await
            }
            CatalogAction::Drop { name, if_exists } => {
                let id = self.snapshot.external_catalog(&name).map(|catalog| catalog.id);
                self.commit(vec![Change::DropCatalog { name, if_exists }]).await?;
                if let Ok(id) = id {
                    self.engine().resources.lance().forget(id);
                }
                Ok(())
            }
            CatalogAction::RefreshCatalog(name) => self.refresh(&name),
            CatalogAction::RefreshDatabase(name) => {
                self.refresh(&name.catalog)?;
                self.check_database(&name).await
            }
            CatalogAction::RefreshTable(name) if name.is_internal() => {
                self.snapshot.relation(&name.database, &name.name).map(drop)
            }
            CatalogAction::RefreshTable(name) => {
                let catalog = self.lance_catalog(&name.catalog)?;
                catalog.refresh();
                self.interrupt.guard(catalog.locate(&name.database, &name.name)).await.map(drop)
            }
        }
    }

    /// Fails unless the database exists.
    pub(super) async fn check_database(&self, database: &DatabaseName) -> Result<()> {
        if database.is_information_schema() {
            return Ok(());
        }
        if database.is_internal() {
            return self.snapshot.database(&database.name).map(drop);
        }
        let DatabaseName { catalog, name } = database;
        if self.interrupt.guard(self.lance_catalog(catalog)?.has_database(name)).await? {
            return Ok(());
        }
        let message = format!(
            "Database [{name}] does not exist in catalog [{catalog}]; SHOW DATABASES lists them"
        );
        Err(Error::new(ErrorKind::UnknownDatabase, message))
    }

    async fn check_catalog(&self, catalog: &ExternalCatalog) -> Result<()> {
        let check =
            self.engine().resources.lance().check_catalog(&catalog.name, &catalog.properties);
        self.interrupt.guard(check).await
    }

    /// The built-in catalog is never out of date.
    fn refresh(&self, catalog: &str) -> Result<()> {
        if catalog != CATALOG_NAME {
            self.lance_catalog(catalog)?.refresh();
        }
        Ok(())
    }
}

fn check_external(name: &str, changed: &str) -> Result<()> {
    if name == CATALOG_NAME {
        return Err(Error::invalid(format!(
            "catalog `{name}` is built in, and cannot be {changed}"
        )));
    }
    Ok(())
}

/// Refuses a key that is given twice.
pub(super) fn lower_case_keys(pairs: ast::Properties) -> Result<Properties> {
    let mut properties = Properties::new();
    for (key, value) in pairs {
        if properties.insert(key.to_ascii_lowercase(), value).is_some() {
            return Err(Error::invalid(format!("\"{key}\" is given twice; keep one")));
        }
    }
    Ok(properties)
}

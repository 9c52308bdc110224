//! What a name that is not written in full refers to.

use std::fmt;

use nerite_catalog::{CATALOG_NAME, ExternalPlace, INFORMATION_SCHEMA, Snapshot, View};
use nerite_syntax::ast;
use nerite_types::{Access, Error, ErrorKind, Level, Privilege, Result};

/// The current catalog and database, of a session or of a view.
#[derive(Debug, Clone, Default)]
pub struct Place {
    /// The current database of the built-in catalog. Functions are looked for there even while
    /// another catalog is current, since no other catalog holds any.
    pub internal_database: Option<String>,
    /// Set while an external catalog is current.
    pub external: Option<ExternalPlace>,
}

/// The full name of a database, which need not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DatabaseName {
    pub catalog: String,
    pub name: String,
}

/// The full name of a table or view, which need not exist.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub catalog: String,
    pub database: String,
    pub name: String,
}

impl Place {
    pub(crate) fn of_view(view: &View) -> Self {
        Self {
            internal_database: view.default_database.clone(),
            external: view.default_external.clone(),
        }
    }

    pub fn catalog(&self) -> &str {
        self.external.as_ref().map_or(CATALOG_NAME, |external| &external.catalog)
    }

    pub fn database(&self) -> Option<&str> {
        match &self.external {
            Some(external) => external.database.as_deref(),
            None => self.internal_database.as_deref(),
        }
    }

    /// The catalog that is `written`, or else the current one. It exists.
    pub fn catalog_of(&self, written: Option<&str>, snapshot: &Snapshot) -> Result<String> {
        let catalog = written.unwrap_or(self.catalog());
        if catalog != CATALOG_NAME {
            snapshot.external_catalog(catalog)?;
        }
        Ok(catalog.to_owned())
    }

    /// The database that is `written`, or else the current one.
    pub fn database_name(
        &self,
        written: Option<&ast::DatabaseName>,
        snapshot: &Snapshot,
    ) -> Result<DatabaseName> {
        let catalog =
            self.catalog_of(written.and_then(|name| name.catalog.as_deref()), snapshot)?;
        let name = written.map(|name| name.name.as_str()).or(self.database()).ok_or_else(|| {
            let message = "No database selected; run USE first, or add FROM and its name";
            Error::new(ErrorKind::NoDatabaseSelected, message)
        })?;
        Ok(DatabaseName { catalog, name: canonical(name).to_owned() })
    }

    pub fn table_name(&self, name: &ast::ObjectName, snapshot: &Snapshot) -> Result<TableName> {
        let catalog = self.catalog_of(name.catalog.as_deref(), snapshot)?;
        let database = database_of(name, self.database())?.to_owned();
        Ok(TableName { catalog, database, name: name.name.clone() })
    }

    /// The database of a function that is not GLOBAL.
    pub fn function_database<'a>(&'a self, name: &'a ast::ObjectName) -> Result<&'a str> {
        check_holds_functions(name.catalog.as_deref())?;
        if self.external.is_some() && name.database.is_none() && self.internal_database.is_none() {
            let message = format!(
                "No database of catalog `{CATALOG_NAME}` is selected for function '{name}'; \
                 write `database.{name}`, or make it GLOBAL"
            );
            return Err(Error::new(ErrorKind::NoDatabaseSelected, message));
        }
        database_of(name, self.internal_database.as_deref())
    }
}

impl DatabaseName {
    pub fn internal(name: &str) -> Self {
        Self { catalog: CATALOG_NAME.to_owned(), name: name.to_owned() }
    }

    pub fn is_internal(&self) -> bool {
        self.catalog == CATALOG_NAME
    }

    pub fn is_information_schema(&self) -> bool {
        self.name == INFORMATION_SCHEMA
    }

    pub fn access(&self, privilege: Privilege) -> Access {
        Access { level: Level::of(&[&self.catalog, &self.name]), privilege }
    }
}

impl TableName {
    pub fn is_internal(&self) -> bool {
        self.catalog == CATALOG_NAME
    }

    pub fn is_in_information_schema(&self) -> bool {
        self.database == INFORMATION_SCHEMA
    }

    /// Whether the snapshot holds it. Any other table must be opened before it can be bound.
    pub(crate) fn is_in_snapshot(&self) -> bool {
        self.is_internal() && !self.is_in_information_schema()
    }

    pub fn access(&self, privilege: Privilege) -> Access {
        Access { level: Level::of(&[&self.catalog, &self.database, &self.name]), privilege }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}.{}", self.catalog, self.database, self.name)
    }
}

/// Refuses any catalog but the built-in one as the home of a function.
pub fn check_holds_functions(catalog: Option<&str>) -> Result<()> {
    match catalog {
        None | Some(CATALOG_NAME) => Ok(()),
        Some(other) => Err(Error::unsupported(format_args!("a function in catalog `{other}`"))
            .with_hint(format_args!("functions are GLOBAL, or in a database of `{CATALOG_NAME}`"))),
    }
}

fn canonical(database: &str) -> &str {
    if database.eq_ignore_ascii_case(INFORMATION_SCHEMA) { INFORMATION_SCHEMA } else { database }
}

fn database_of<'n>(name: &'n ast::ObjectName, current: Option<&'n str>) -> Result<&'n str> {
    match name.database.as_deref().or(current) {
        Some(database) => Ok(canonical(database)),
        None => Err(Error::new(
            ErrorKind::NoDatabaseSelected,
            format!("No database selected for '{name}'; run USE first, or write `database.{name}`"),
        )),
    }
}

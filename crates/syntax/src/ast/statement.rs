//! Statements. The parser refuses by name whatever these types cannot say.

use nerite_types::SqlType;

use super::{
    AccountStatement, BackupStatement, CatalogStatement, CreateTable, DatabaseName, Expr,
    IndexStatement, MaterializedStatement, ObjectName, Properties, Query, ServerListing,
    ShowClauses, TableFunction, TableListing, TableStatement, VariableScope, Write,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    Explain {
        mode: ExplainMode,
        query: Box<Query>,
    },
    Write(Box<Write>),
    /// `mode` is never `Analyze`.
    ExplainWrite {
        mode: ExplainMode,
        write: Box<Write>,
    },
    Account(Box<AccountStatement>),
    Catalog(CatalogStatement),
    Index(IndexStatement),
    Backup(Box<BackupStatement>),
    Materialized(MaterializedStatement),
    Transfer(Box<super::TransferStatement>),
    CreateDatabase {
        name: DatabaseName,
        if_not_exists: bool,
        properties: Properties,
    },
    DropDatabase {
        name: DatabaseName,
        if_exists: bool,
        force: bool,
    },
    CreateTable(Box<CreateTable>),
    DropTable {
        name: ObjectName,
        if_exists: bool,
        force: bool,
    },
    Table(TableStatement),
    /// CREATE VIEW and ALTER VIEW.
    CreateView(Box<CreateView>),
    DropView {
        name: ObjectName,
        if_exists: bool,
    },
    CreateFunction(Box<CreateFunction>),
    DropFunction {
        signature: FunctionSignature,
        if_exists: bool,
    },
    Use(DatabaseName),
    Switch {
        catalog: String,
    },
    /// In the order written. `SET NAMES` and `SET TRANSACTION` arrive as the variables they set.
    Set(Vec<Assignment>),
    Show(Show),
    /// `DESC t`.
    Describe(ObjectName),
    /// `DESC FUNCTION f(..)`.
    DescribeFunction(TableFunction),
    Kill {
        connection_id: u64,
        query_only: bool,
    },
    KillQuery {
        query_id: String,
    },
    Begin {
        label: Option<String>,
    },
    Commit,
    Rollback,
    Sync,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExplainMode {
    Plain,
    Verbose,
    Analyze,
}

/// What to do when the name is taken, or is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CreateMode {
    Create,
    IfNotExists,
    OrReplace,
    /// ALTER VIEW: the object must exist.
    Alter,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CreateView {
    pub name: ObjectName,
    pub mode: CreateMode,
    /// Empty if no list was written.
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    pub query: Query,
    /// `query` as written. It parses back to `query` in the same dialect.
    pub query_text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ViewColumn {
    pub name: String,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionSignature {
    /// If set, `name` has no database.
    pub global: bool,
    /// `name.name` is lower case.
    pub name: ObjectName,
    pub argument_types: Vec<SqlType>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CreateFunction {
    pub signature: FunctionSignature,
    /// Never `Alter`.
    pub mode: CreateMode,
    pub kind: FunctionKind,
    pub return_type: SqlType,
    pub intermediate_type: Option<SqlType>,
    pub properties: Properties,
    /// Exactly the text between the `$$` marks, or a string's value.
    pub body: Option<String>,
    /// `DRY RUN`: every check, and no change.
    pub dry_run: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FunctionKind {
    Scalar,
    Aggregate,
    Table,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Assignment {
    /// `@name = value`.
    User { name: String, value: Expr },
    /// `name` is lower case. `value` is `None` for DEFAULT; a bare word such as ON is a string.
    System { scope: VariableScope, name: String, value: Option<Expr> },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Show {
    Catalogs {
        filter: Option<ShowFilter>,
    },
    Databases {
        catalog: Option<String>,
        filter: Option<ShowFilter>,
    },
    Tables {
        full: bool,
        database: Option<DatabaseName>,
        filter: Option<ShowFilter>,
    },
    /// A second `FROM db` has been folded into `table`.
    Columns {
        full: bool,
        table: ObjectName,
        filter: Option<ShowFilter>,
    },
    Functions {
        global: bool,
        builtin: bool,
        full: bool,
        database: Option<DatabaseName>,
        filter: Option<ShowFilter>,
    },
    Variables {
        scope: VariableScope,
        filter: Option<ShowFilter>,
    },
    /// SHOW CATALOG, which lists its properties.
    Catalog(String),
    CreateCatalog(String),
    CreateDatabase(DatabaseName),
    CreateTable(ObjectName),
    CreateView(ObjectName),
    /// A `FROM db` has been folded into the name.
    CreateFunction(FunctionSignature),
    Table {
        listing: TableListing,
        clauses: ShowClauses,
    },
    Server {
        listing: ServerListing,
        filter: Option<ShowFilter>,
    },
    Warnings,
    PythonVersions,
    PythonPackages {
        version: String,
    },
    PythonOutput {
        filter: Option<ShowFilter>,
    },
    PythonWorkers {
        filter: Option<ShowFilter>,
    },
}

impl Show {
    /// What follows WHERE.
    pub fn predicate(&self) -> Option<&Expr> {
        match self {
            Self::Table { clauses, .. } => clauses.predicate(),
            Self::Catalogs { filter }
            | Self::Databases { filter, .. }
            | Self::Tables { filter, .. }
            | Self::Columns { filter, .. }
            | Self::Functions { filter, .. }
            | Self::Variables { filter, .. }
            | Self::Server { filter, .. }
            | Self::PythonOutput { filter }
            | Self::PythonWorkers { filter } => match filter {
                Some(ShowFilter::Where(predicate)) => Some(predicate),
                _ => None,
            },
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum ShowFilter {
    Like(String),
    Where(Expr),
}

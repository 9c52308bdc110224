//! SHOW and DESC. Each is a listing, queried like a table so that WHERE works as it does anywhere.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, StringViewArray};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::comparison::{ilike, like};
use datafusion::datasource::MemTable;
use nerite_binder::{DatabaseName, Place, Source, check_holds_functions};
use nerite_catalog::Database;
use nerite_functions::FunctionKind;
use nerite_python::{PrintedLine, WorkerStatus};
use nerite_syntax::ast::{self, Show, ShowClauses, ShowFilter};
use nerite_system::{self as system, FunctionRow, Listing};
use nerite_types::{Error, ErrorKind, Result, SqlType};

use super::bind::{Action, Binding};
use crate::access::{Access, Privilege};

/// MySQL's code for a warning of no particular kind.
const WARNING_CODE: &str = "1105";

/// What LIKE is matched against.
#[derive(Clone, Copy)]
enum Subject {
    Column(usize),
    FirstColumnInAnyCase,
}

impl<'a> Binding<'a> {
    pub(super) fn show(&mut self, show: Show) -> Result<Action> {
        let snapshot = &self.run.snapshot;
        let (listing, filter) = match show {
            Show::Catalogs { filter } => {
                matching(self.show_catalogs()?, Subject::Column(1), filter)?
            }
            Show::Databases { catalog, filter } => {
                matching(self.show_databases(catalog.as_deref())?, Subject::Column(0), filter)?
            }
            Show::Tables { full, database, filter } => {
                matching(self.show_tables(database.as_ref(), full)?, Subject::Column(0), filter)?
            }
            Show::Table { listing, clauses } => return self.show_table(listing, &clauses),
            Show::Columns { full, table, filter } => {
                let hidden = self.shows_hidden_columns();
                let listing =
                    self.show_relation(&table, |table| system::show_columns(table, full, hidden))?;
                matching(listing, Subject::FirstColumnInAnyCase, filter)?
            }
            Show::Variables { scope, filter } => matching(
                self.run.variables(scope).listing()?,
                Subject::FirstColumnInAnyCase,
                filter,
            )?,
            Show::Functions { builtin: true, full, database, filter, .. } => {
                database.map(|name| self.function_database(Some(name))).transpose()?;
                functions(builtin_functions(), full, filter)?
            }
            Show::Functions { global, full, database, filter, .. } => {
                let database = (!global).then(|| self.function_database(database)).transpose()?;
                let stored = snapshot.functions(database.map(|database| database.name.as_str()))?;
                functions(FunctionRow::stored(stored), full, filter)?
            }
            Show::CreateFunction(signature) => (self.function_definition(&signature)?, None),
            Show::Catalog(name) => (self.show_catalog(&name)?, None),
            Show::CreateCatalog(name) => (self.show_create_catalog(&name)?, None),
            Show::CreateDatabase(name) => (self.show_create_database(&name)?, None),
            Show::CreateTable(name) => {
                (self.show_definition(&name, system::show_create_table)?, None)
            }
            Show::CreateView(name) => {
                (self.show_definition(&name, system::show_create_view)?, None)
            }
            Show::Server { listing, filter } => {
                matching(self.show_server(listing)?, Subject::FirstColumnInAnyCase, filter)?
            }
            Show::Warnings => (self.warnings()?, None),
            Show::PythonVersions => (self.python_versions()?, None),
            Show::PythonPackages { version } => {
                let (rows, warning) =
                    self.run.engine().resources.python.installed_packages(&version)?;
                self.run.session.warn(Vec::from_iter(warning));
                (Listing::from_text(["Package", "Version"], rows)?, None)
            }
            Show::PythonOutput { filter } => {
                self.accesses.push(Access::ADMIN);
                let lines = self.run.engine().resources.python.printed_lines().into_iter();
                let listing = Listing::from_typed_text(
                    PrintedLine::COLUMNS,
                    lines.map(PrintedLine::into_cells),
                )?;
                matching(listing, Subject::FirstColumnInAnyCase, filter)?
            }
            Show::PythonWorkers { filter } => {
                self.accesses.push(Access::ADMIN);
                let workers = self.run.engine().resources.python.workers().into_iter();
                let listing = Listing::from_typed_text(
                    WorkerStatus::COLUMNS,
                    workers.map(WorkerStatus::into_cells),
                )?;
                matching(listing, Subject::FirstColumnInAnyCase, filter)?
            }
        };
        self.list(listing, filter.as_ref())
    }

    pub(super) fn list(&self, listing: Listing, filter: Option<&ast::Expr>) -> Result<Action> {
        Ok(Action::Query(self.binder.bind_source(listing_source(listing)?, filter)?))
    }

    /// LIKE tests the listing's first column of names.
    pub(super) fn list_with(&self, mut listing: Listing, clauses: &ShowClauses) -> Result<Action> {
        if let Some(ShowFilter::Like(pattern)) = &clauses.filter {
            let names = listing.columns.iter().position(|column| column.name.ends_with("Name"));
            let text = listing.columns.iter().position(|column| column.ty.is_text());
            listing = like_column(listing, names.or(text).unwrap_or(0), pattern)?;
        }
        Ok(Action::Query(self.binder.bind_listing(listing_source(listing)?, clauses)?))
    }

    pub(super) fn shows_hidden_columns(&self) -> bool {
        self.run.state.variables.is_on("show_hidden_columns")
    }

    /// The database whose functions are shown, which is in the built-in catalog whichever is current.
    fn function_database(&mut self, name: Option<ast::DatabaseName>) -> Result<&'a Arc<Database>> {
        check_holds_functions(name.as_ref().and_then(|name| name.catalog.as_deref()))?;
        let internal = Place { external: None, ..self.run.state.place.clone() };
        let name = internal.database_name(name.as_ref(), &self.run.snapshot)?;
        self.accesses.push(name.access(Privilege::Show));
        self.run.snapshot.database(&name.name)
    }

    fn function_definition(&mut self, signature: &ast::FunctionSignature) -> Result<Listing> {
        let ast::FunctionSignature { global, name, argument_types } = signature;
        let database =
            (!global).then(|| self.run.state.place.function_database(name)).transpose()?;
        let access = |name| DatabaseName::internal(name).access(Privilege::Show);
        self.accesses.extend(database.map(access));
        let scope = self.run.snapshot.functions(database)?;
        let function = (scope.get(&name.name, argument_types))
            .or_else(|| scope.with_outer_form(&name.name, argument_types));
        let function = function.ok_or_else(|| {
            let list = if *global { "SHOW GLOBAL FULL FUNCTIONS" } else { "SHOW FULL FUNCTIONS" };
            let message = format!("Unknown function '{name}' for these types; see {list}");
            Error::new(ErrorKind::Function, message)
        })?;
        system::show_create_function(function, *global)
    }

    fn warnings(&self) -> Result<Listing> {
        let columns =
            [("Level", SqlType::String), ("Code", SqlType::Int), ("Message", SqlType::String)];
        let rows = (self.run.session.warnings().into_iter())
            .map(|warning| ["Warning".to_owned(), WARNING_CODE.to_owned(), warning.0]);
        Listing::from_typed_text(columns, rows)
    }

    fn python_versions(&self) -> Result<Listing> {
        let rows =
            self.run.engine().resources.python.interpreters().into_iter().map(|interpreter| {
                [
                    interpreter.version,
                    interpreter.environment_name,
                    interpreter.environment_type.to_owned(),
                    interpreter.base_path.display().to_string(),
                    interpreter.executable.display().to_string(),
                ]
            });
        Listing::from_text(["Version", "EnvName", "EnvType", "BasePath", "ExecutablePath"], rows)
    }
}

pub(super) fn listing_source(Listing { columns, batch }: Listing) -> Result<Source> {
    let provider = Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?);
    Ok(Source { columns, provider })
}

/// The rows whose first column is LIKE `pattern`, in any case.
pub(super) fn like_first_column(listing: Listing, pattern: &str) -> Result<Listing> {
    let filter = ShowFilter::Like(pattern.to_owned());
    Ok(matching(listing, Subject::FirstColumnInAnyCase, Some(filter))?.0)
}

/// The rows in which this column is LIKE `pattern`.
fn like_column(listing: Listing, position: usize, pattern: &str) -> Result<Listing> {
    let filter = ShowFilter::Like(pattern.to_owned());
    Ok(matching(listing, Subject::Column(position), Some(filter))?.0)
}

fn builtin_functions() -> Vec<FunctionRow> {
    let row = |(name, kind)| match kind {
        FunctionKind::Scalar => FunctionRow::builtin(name, "Scalar"),
        FunctionKind::Aggregate => FunctionRow::builtin(name, "Aggregate"),
        FunctionKind::Window => FunctionRow::builtin(name, "Window"),
    };
    nerite_functions::names().map(row).collect()
}

fn functions(
    rows: Vec<FunctionRow>,
    full: bool,
    filter: Option<ShowFilter>,
) -> Result<(Listing, Option<ast::Expr>)> {
    let (pattern, predicate) = match filter {
        // Here, unlike anywhere else, `?` stands for one character and `_` for itself.
        Some(ShowFilter::Like(pattern)) => {
            (pattern.replace("\\_", "_").replace('_', "\\_").replace('?', "_"), None)
        }
        Some(ShowFilter::Where(predicate)) => ("%".to_owned(), Some(predicate)),
        None => ("%".to_owned(), None),
    };
    let names = StringViewArray::from_iter_values(rows.iter().map(|row| &row.name));
    let is_match = matches(&names, &pattern, true)?;
    let shown = rows.into_iter().zip(is_match.values()).filter(|(_, is_match)| *is_match);
    Ok((system::show_functions(shown.map(|(row, _)| row).collect(), full)?, predicate))
}

/// Applies a LIKE at once, and hands a WHERE back for the binder.
fn matching(
    mut listing: Listing,
    subject: Subject,
    filter: Option<ShowFilter>,
) -> Result<(Listing, Option<ast::Expr>)> {
    match filter {
        None => Ok((listing, None)),
        Some(ShowFilter::Where(predicate)) => Ok((listing, Some(predicate))),
        Some(ShowFilter::Like(pattern)) => {
            let is_match = match subject {
                Subject::Column(position) => {
                    matches(listing.batch.column(position), &pattern, false)?
                }
                Subject::FirstColumnInAnyCase => matches(listing.batch.column(0), &pattern, true)?,
            };
            listing.batch = filter_record_batch(&listing.batch, &is_match)?;
            Ok((listing, None))
        }
    }
}

fn matches(names: &dyn Array, pattern: &str, in_any_case: bool) -> Result<BooleanArray> {
    let kernel = if in_any_case { ilike } else { like };
    Ok(kernel(&names, &StringViewArray::new_scalar(pattern))?)
}

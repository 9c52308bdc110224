//! The table functions of the FROM clause: which there are, and the privilege that each needs.

use nerite_binder::{Source, TableName};
use nerite_catalog::Properties;
use nerite_ingest::Options;
use nerite_lance::search::{Search, TablePath};
use nerite_syntax::ast::{self, Argument, TableFunction};
use nerite_types::text::value_text;
use nerite_types::{Error, Result};

use super::Run;
use super::catalogs::lower_case_keys;
use super::resolve::source_of;
use super::show::listing_source;
use super::transfer::bucket_of;
use crate::access::{Access, Privilege};

const INDEX_ENTRIES: &str = "lance_index_entries";

impl Run {
    pub(super) async fn call_table_function(&self, call: &TableFunction) -> Result<Source> {
        let (name, arguments) = (call.name.as_str(), self.argument_texts(call)?);
        let (columns, provider) = match name {
            "numbers" => nerite_functions::numbers(&arguments)?,
            "local" if is_lance(&arguments) => return self.local_dataset(arguments).await,
            "local" => {
                self.require(Access::ADMIN)?;
                let root = self.engine().file_root.as_deref();
                let files =
                    nerite_ingest::local_files(root, Options::new("local()", &arguments)?).await?;
                (files.columns, files.provider)
            }
            "s3" => {
                // The call makes the server send requests to any address.
                self.require(Access::ADMIN)?;
                if is_lance(&arguments) {
                    return self.s3_dataset(arguments).await;
                }
                let mut options = Options::new("s3()", &arguments)?;
                let uri = options.require("uri")?;
                let (bucket, pattern) = bucket_of(&uri, &mut options)?;
                let files = nerite_ingest::s3_files(bucket, pattern, options).await?;
                (files.columns, files.provider)
            }
            "http_stream" => {
                let outside = || {
                    Error::invalid("http_stream() reads the body of a request to /api/_http_stream")
                };
                let options = Options::new("http_stream()", &arguments)?;
                let file =
                    nerite_ingest::spooled_file(self.upload.clone().ok_or_else(outside)?, options)
                        .await?;
                (file.columns, file.provider)
            }
            "mv_infos" => {
                let mut arguments = lower_case_keys(arguments)?;
                let database = take(&mut arguments, name, "database")?;
                refuse_rest(&arguments, "mv_infos()")?;
                return listing_source(self.materialized_infos(&database)?);
            }
            INDEX_ENTRIES => return self.list_index_entries(arguments).await,
            _ if Search::FUNCTIONS.contains(&name) => return self.search(name, &arguments).await,
            _ => {
                return Err(Error::unsupported(format_args!("table function `{name}` in FROM"))
                    .with_hint(
                        "there are `local`, `s3`, `numbers`, `mv_infos`, `vector_search`, \
                         `full_text_search` and `lance_index_entries`, \
                         and a Python table function is called with LATERAL VIEW",
                    ));
            }
        };
        Ok(Source { columns, provider })
    }

    fn argument_texts(&self, call: &TableFunction) -> Result<ast::Properties> {
        let text = |argument: &Argument| match argument {
            Argument::Text(text) => Ok(text.clone()),
            Argument::UserVariable(name) => self.variable_text(name)?.ok_or_else(|| {
                let function = &call.name;
                Error::invalid(format!(
                    "{function}() is given @{name}, which is NULL; SET it first"
                ))
            }),
        };
        call.arguments.iter().map(|(key, value)| Ok((key.clone(), text(value)?))).collect()
    }

    fn variable_text(&self, name: &str) -> Result<Option<String>> {
        let Some(value) = self.state.user_variables.get(&name.to_lowercase()) else {
            return Ok(None);
        };
        let literal = value.expr.as_literal();
        let literal = literal.ok_or_else(|| Error::internal("a user variable is not a literal"))?;
        value_text(&literal.to_array()?, &value.ty, 0)
    }

    async fn search(&self, function: &str, arguments: &ast::Properties) -> Result<Source> {
        let search = Search::parse(function, arguments, self.state.variables.time_zone()?)?;
        let name = self.lance_table_name(function, search.table(), Privilege::Select)?;
        let table = self.open_lance(&name, search.version()).await?;
        let (columns, provider) = search.prepare(table).await?;
        Ok(Source { columns, provider })
    }

    async fn list_index_entries(&self, arguments: ast::Properties) -> Result<Source> {
        let mut arguments = lower_case_keys(arguments)?;
        let path = TablePath::parse(INDEX_ENTRIES, &take(&mut arguments, INDEX_ENTRIES, "table")?)?;
        refuse_rest(&arguments, "lance_index_entries()")?;
        let name = self.lance_table_name(INDEX_ENTRIES, &path, Privilege::Show)?;
        listing_source(self.index_entries(&name).await?)
    }

    /// Checks that the user has `privilege` on the table, and that it is not one of our own.
    fn lance_table_name(
        &self,
        function: &str,
        path: &TablePath,
        privilege: Privilege,
    ) -> Result<TableName> {
        let TablePath { catalog, database, table } = path;
        let name =
            TableName { catalog: catalog.clone(), database: database.clone(), name: table.clone() };
        self.require(name.access(privilege))?;
        if name.is_internal() {
            return Err(Error::invalid(format!(
                "{function}() needs a table in a Lance catalog, and '{name}' is not in one; \
                 copy it to one with CREATE TABLE .. AS SELECT"
            )));
        }
        Ok(name)
    }

    async fn local_dataset(&self, arguments: ast::Properties) -> Result<Source> {
        self.require(Access::ADMIN)?;
        let mut arguments = lower_case_keys(arguments)?;
        let path = take(&mut arguments, "local", "file_path")?;
        // The last two choose a node in Doris.
        arguments.retain(|key, _| !["format", "backend_id", "shared_storage"].contains(&&**key));
        refuse_rest(&arguments, "local() with the format lance")?;
        let root = self.engine().file_root.as_deref();
        let folder = tokio::task::block_in_place(|| nerite_ingest::local_folder(root, &path))?;
        Ok(source_of(&self.engine().resources.lance().open_local(&folder).await?))
    }

    async fn s3_dataset(&self, arguments: ast::Properties) -> Result<Source> {
        let mut arguments = lower_case_keys(arguments)?;
        arguments.remove("format");
        Ok(source_of(&self.engine().resources.lance().open_s3(&arguments).await?))
    }
}

fn is_lance(arguments: &ast::Properties) -> bool {
    let mut pairs = arguments.iter();
    pairs.any(|(key, value)| {
        key.eq_ignore_ascii_case("format") && value.eq_ignore_ascii_case("lance")
    })
}

fn take(arguments: &mut Properties, function: &str, key: &str) -> Result<String> {
    let missing = || Error::invalid(format!("{function}() needs \"{key}\" = \"...\""));
    arguments.remove(key).ok_or_else(missing)
}

fn refuse_rest(arguments: &Properties, call: &str) -> Result<()> {
    match arguments.keys().next() {
        Some(key) => Err(Error::unsupported(format_args!("the option \"{key}\" of {call}"))),
        None => Ok(()),
    }
}

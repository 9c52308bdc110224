//! CREATE TABLE. Its options may come in any order, each at most once.

use nerite_types::{Error, ErrorKind, Result};

use super::{Parser, excerpt};
use crate::ast::{
    ColumnDefinition, CreateTable, Distribution, Rollup, Statement, TableContents, TableEngine,
    TableIndex, TableKey, TableModel, TableOptions,
};

const MODELS: &[(&str, TableModel)] = &[
    ("DUPLICATE", TableModel::Duplicate),
    ("UNIQUE", TableModel::Unique),
    ("AGGREGATE", TableModel::Aggregate),
];

const REFUSED_OPTIONS: &[&str] =
    &["BROKER PROPERTIES", "CHARSET", "DEFAULT CHARSET", "PRIMARY KEY"];

/// Words that start a constraint, unless a type follows them.
const REFUSED_ELEMENTS: &[&str] =
    &["CONSTRAINT", "FOREIGN KEY", "KEY", "PRIMARY KEY", "UNIQUE KEY", "UNIQUE"];

impl Parser<'_> {
    /// What follows CREATE TABLE.
    pub(super) fn create_table(&mut self) -> Result<Statement> {
        let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
        let (contents, options) = match self.after("LIKE", Self::object_name)? {
            Some(source) => {
                let rollups = self.after("WITH ROLLUP", Self::optional_column_names)?;
                (TableContents::Like { source, rollups }, TableOptions::default())
            }
            None => self.contents_and_options()?,
        };
        Ok(Statement::CreateTable(Box::new(CreateTable { name, if_not_exists, contents, options })))
    }

    fn table_options(&mut self) -> Result<TableOptions> {
        let mut options = TableOptions::default();
        let mut has_properties = false;
        loop {
            self.refuse_after("CREATE TABLE with", REFUSED_OPTIONS)?;
            if options.engine.is_none() && self.eat("ENGINE") {
                options.engine = Some(self.engine()?);
            } else if options.key.is_none()
                && let Some(model) = self.eat_one_of(MODELS)
            {
                self.expect("KEY")?;
                options.key = Some(TableKey { model, columns: self.column_names()? });
            } else if options.order_by.is_empty() && self.eat_any(&["ORDER BY", "CLUSTER BY"]) {
                options.order_by = self.column_names()?;
            } else if options.comment.is_none() && self.eat("COMMENT") {
                self.eat("=");
                options.comment = Some(self.string()?);
            } else if options.partitioning.is_none()
                && let Some(partitioning) = self.partitioning()?
            {
                options.partitioning = Some(partitioning);
            } else if options.distribution.is_none() && self.eat("DISTRIBUTED") {
                options.distribution = Some(self.distribution()?);
            } else if options.rollups.is_empty() && self.eat("ROLLUP") {
                options.rollups = self.parenthesized_list(Self::table_rollup)?;
            } else if !has_properties && self.eat("PROPERTIES") {
                (has_properties, options.properties) = (true, self.properties()?);
            } else {
                return Ok(options);
            }
        }
    }

    /// What follows DISTRIBUTED.
    pub(super) fn distribution(&mut self) -> Result<Distribution> {
        self.expect("BY")?;
        let hash_columns = match self.after("HASH", Self::column_names)? {
            Some(columns) => columns,
            None if self.eat("RANDOM") => Vec::new(),
            None => return Err(self.mismatch("HASH or RANDOM")),
        };
        let buckets = if self.eat("BUCKETS AUTO") {
            None
        } else {
            self.after("BUCKETS", |parser| parser.number_within("BUCKETS", 1..=u32::MAX))?
        };
        Ok(Distribution { hash_columns, buckets })
    }

    /// What follows INDEX.
    pub(super) fn table_index(&mut self) -> Result<TableIndex> {
        Ok(TableIndex {
            if_not_exists: self.eat("IF NOT EXISTS"),
            name: self.name()?,
            columns: self.column_names()?,
            kind: self.after("USING", Self::any_name)?.map(|kind| kind.to_ascii_uppercase()),
            properties: self.optional_properties()?,
            comment: self.after("COMMENT", Self::string)?,
        })
    }

    /// A rollup is never built, so what says how to build it is passed over.
    pub(super) fn table_rollup(&mut self) -> Result<Rollup> {
        let rollup = Rollup { name: self.name()?, columns: self.column_names()? };
        self.after("DUPLICATE KEY", Self::column_names)?;
        self.after("FROM", Self::name)?;
        self.optional_properties()?;
        Ok(rollup)
    }

    fn contents_and_options(&mut self) -> Result<(TableContents, TableOptions)> {
        let (mut names, mut columns, mut indexes) = (Vec::new(), Vec::new(), Vec::new());
        if self.at("(") && !self.at_parenthesized_query() {
            if self.peek(2).is(",") || self.peek(2).is(")") {
                names = self.column_names()?;
            } else {
                (columns, indexes) = self.parenthesized(Self::table_elements)?;
            }
        }
        let options = self.table_options()?;
        let has_query = self.eat("AS") || self.at_query();
        let query = has_query.then(|| self.query().map(Box::new)).transpose()?;
        let contents = match query {
            _ if !columns.is_empty() => TableContents::Columns { columns, indexes, query },
            Some(query) => TableContents::Query { columns: names, query },
            None => return Err(self.mismatch("AS and a query, or columns with their types")),
        };
        Ok((contents, options))
    }

    fn engine(&mut self) -> Result<TableEngine> {
        self.eat("=");
        let engine = self.any_name_or_string()?;
        match engine.to_ascii_uppercase().as_str() {
            "OLAP" => Ok(TableEngine::Olap),
            "LANCE" => Ok(TableEngine::Lance),
            _ => Err(Error::unsupported(format_args!("ENGINE = {}", excerpt(&engine)))
                .with_hint("leave the clause out")),
        }
    }

    /// A column and then any others and indexes, perhaps with a comma after the last.
    fn table_elements(&mut self) -> Result<(Vec<ColumnDefinition>, Vec<TableIndex>)> {
        let (mut columns, mut indexes) = (vec![self.column_element()?], Vec::new());
        while self.eat(",") && !self.at(")") {
            if self.at_index() && self.eat("INDEX") {
                indexes.push(self.table_index()?);
            } else {
                columns.push(self.column_element()?);
            }
        }
        Ok((columns, indexes))
    }

    /// `index VARCHAR(9)` is a column, and `INDEX i (a)` is not.
    fn at_index(&self) -> bool {
        let lists_names = self.peek(2).is("(") && super::name::is_name(self.peek(3));
        self.at("INDEX IF NOT EXISTS") || (self.at("INDEX") && lists_names)
    }

    fn column_element(&mut self) -> Result<ColumnDefinition> {
        let as_constraint = self.refuse_after("CREATE TABLE with", REFUSED_ELEMENTS);
        let column = match (self.typed_column(), as_constraint) {
            (Err(error), Err(refusal)) if error.kind() == ErrorKind::Syntax => Err(refusal),
            (column, _) => column,
        }?;
        self.column_options(column)
    }
}

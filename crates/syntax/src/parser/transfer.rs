//! LOAD DATA, INTO OUTFILE and SHOW STREAM LOAD.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{LoadColumn, LoadData, Query, Statement, TransferStatement};

/// Each with the header of Stream Load that means the same.
const FIELD_CLAUSES: &[(&str, &str)] = &[
    ("TERMINATED BY", "column_separator"),
    ("OPTIONALLY ENCLOSED BY", "enclose"),
    ("ENCLOSED BY", "enclose"),
    ("ESCAPED BY", "escape"),
];

impl Parser<'_> {
    pub(super) fn transfer_statement(&mut self) -> Result<Option<TransferStatement>> {
        if self.eat("SHOW STREAM LOAD") {
            let database = self.shown_database()?;
            return Ok(Some(TransferStatement::ShowLoads {
                database,
                clauses: self.show_clauses()?,
            }));
        }
        Ok(self.after("LOAD DATA", Self::load_data)?.map(TransferStatement::LoadData))
    }

    /// A statement that is `query`, and whatever follows that.
    pub(super) fn shown_or_exported(&mut self, query: Query) -> Result<Statement> {
        let Some(target) = self.after("INTO OUTFILE", Self::string)? else {
            return Ok(Statement::Query(Box::new(query)));
        };
        let format = self.after("FORMAT AS", Self::any_name_or_string)?;
        let properties = self.optional_properties()?;
        Ok(Statement::Transfer(Box::new(TransferStatement::Export {
            query,
            target,
            format,
            properties,
        })))
    }

    /// Stream Load's header `columns`.
    pub fn load_columns(&mut self) -> Result<Vec<LoadColumn>> {
        self.list(|parser| {
            Ok(LoadColumn { name: parser.any_name()?, value: parser.after("=", Self::expr)? })
        })
    }

    fn load_data(&mut self) -> Result<LoadData> {
        if !self.eat("LOCAL") {
            return Err(Error::unsupported("LOAD DATA without LOCAL")
                .with_hint("read a file on the server with INSERT .. SELECT FROM local(..)"));
        }
        self.expect("INFILE")?;
        let file = self.string()?;
        self.refuse_after("LOAD DATA with", &["REPLACE", "IGNORE"])?;
        self.expect("INTO")?;
        self.expect("TABLE")?;
        let (table, partitions) = (self.object_name()?, self.partition_names()?);
        self.refuse_after("LOAD DATA with", &["CHARACTER SET"])?;
        let mut properties = Vec::new();
        if self.eat_any(&["COLUMNS", "FIELDS"]) {
            while let Some(key) = self.eat_one_of(FIELD_CLAUSES) {
                properties.push((key.to_owned(), self.string()?));
            }
        }
        self.refuse(&["LINES STARTING BY"])?;
        if let Some(text) = self.after("LINES TERMINATED BY", Self::string)? {
            properties.push(("line_delimiter".to_owned(), text));
        }
        if let Some(count) = self.after("IGNORE", Self::whole_number::<u64>)? {
            if !self.eat("ROWS") {
                self.expect("LINES")?;
            }
            properties.push(("skip_lines".to_owned(), count.to_string()));
        }
        let mut columns =
            if self.at("(") { self.parenthesized(Self::load_columns)? } else { Vec::new() };
        if self.eat("SET") {
            let assignment = |parser: &mut Self| {
                let name = parser.any_name()?;
                parser.expect("=")?;
                Ok(LoadColumn { name, value: Some(parser.expr()?) })
            };
            columns.extend(if self.at("(") {
                self.parenthesized_list(assignment)
            } else {
                self.list(assignment)
            }?);
        }
        properties.extend(self.optional_properties()?);
        Ok(LoadData { file, table, partitions, columns, properties })
    }
}

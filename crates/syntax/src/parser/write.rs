//! INSERT, UPDATE, DELETE and TRUNCATE, and the BEGIN that gathers them into a transaction.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{
    ColumnAssignment, Expr, Insert, InsertSource, MatchedRows, ObjectName, Overwrite,
    PartitionNames, Statement, Write, WriteAction,
};

type Parts = (ObjectName, Option<PartitionNames>, WriteAction);

impl Parser<'_> {
    pub(super) fn at_query_or_write(&self) -> bool {
        self.at_query() || matches!(self.key.as_str(), "INSERT" | "UPDATE" | "DELETE" | "TRUNCATE")
    }

    /// Either may start with WITH.
    pub(super) fn query_or_write(&mut self) -> Result<Statement> {
        let start = self.token.start;
        let with = self.after("WITH", Self::with)?;
        let rule: fn(&mut Self) -> Result<Parts> = match self.key.as_str() {
            "INSERT" => Self::insert,
            "UPDATE" => Self::update,
            "DELETE" => Self::delete,
            "TRUNCATE" if with.is_none() => Self::truncate,
            _ => {
                self.refuse(&["MERGE"])?;
                let query = self.query_after(with)?;
                return self.shown_or_exported(query);
            }
        };
        self.advance();
        let set_vars = self.set_var_hints()?;
        let (table, partitions, action) = rule(self)?;
        let text_bytes = self.text_since(start).len();
        let write = Write { with, set_vars, table, partitions, action, text_bytes };
        Ok(Statement::Write(Box::new(write)))
    }

    /// What follows BEGIN.
    pub(super) fn begin(&mut self) -> Result<Statement> {
        self.eat("WORK");
        Ok(Statement::Begin { label: self.after("WITH LABEL", Self::any_name_or_string)? })
    }

    /// What follows START.
    pub(super) fn start_transaction(&mut self) -> Result<Statement> {
        self.expect("TRANSACTION")?;
        self.refuse_after("START TRANSACTION", &["READ ONLY", "WITH CONSISTENT SNAPSHOT"])?;
        self.eat("READ WRITE");
        Ok(Statement::Begin { label: None })
    }

    fn insert(&mut self) -> Result<Parts> {
        self.refuse_after("INSERT", &["IGNORE"])?;
        let mut overwrite =
            self.eat_any(&["OVERWRITE TABLE", "OVERWRITE"]).then_some(Overwrite::All);
        if overwrite.is_none() {
            self.expect("INTO")?;
        }
        let table = self.object_name()?;
        if self.at("@ BRANCH") {
            return Err(Error::unsupported("INSERT into a @branch"));
        }
        let partitions = if overwrite.is_some() && self.eat("PARTITION ( * )") {
            overwrite = Some(Overwrite::Touched);
            None
        } else {
            self.partition_names()?
        };
        let label = self.label()?;
        let columns =
            if self.at_parenthesized_query() { Vec::new() } else { self.optional_column_names()? };
        let label = if label.is_some() { label } else { self.label()? };
        self.refuse_after("INSERT with", &["SET"])?;
        let source = if self.eat_any(&["VALUES", "VALUE"]) {
            InsertSource::Values(self.rows(Self::value_or_default)?)
        } else if self.at_query() {
            InsertSource::Query(Box::new(self.query()?))
        } else {
            return Err(self.mismatch("VALUES or SELECT"));
        };
        self.refuse(&["ON DUPLICATE KEY UPDATE"])?;
        Ok((table, partitions, WriteAction::Insert(Insert { overwrite, label, columns, source })))
    }

    /// Lets a CTE named `label` through.
    fn label(&mut self) -> Result<Option<String>> {
        if self.at_any(&["WITH LABEL AS", "WITH LABEL ("]) {
            return Ok(None);
        }
        self.after("WITH LABEL", Self::any_name_or_string)
    }

    fn update(&mut self) -> Result<Parts> {
        let table = self.object_name()?;
        let partitions = self.partition_names()?;
        let alias = if self.at("SET") { None } else { self.alias()? };
        if self.at_any(&[",", "JOIN", "INNER", "LEFT", "RIGHT", "CROSS"]) {
            return Err(Error::unsupported("a join before UPDATE's SET")
                .with_hint("write UPDATE t SET .. FROM other WHERE .."));
        }
        self.expect("SET")?;
        let assignments = self.list(|parser| {
            let path = parser.dotted_names()?;
            parser.expect("=")?;
            Ok(ColumnAssignment { path, value: parser.value_or_default()? })
        })?;
        let rows = self.matched_rows(alias, "FROM", "UPDATE with")?;
        Ok((table, partitions, WriteAction::Update { assignments, rows }))
    }

    fn delete(&mut self) -> Result<Parts> {
        self.expect("FROM")?;
        let table = self.object_name()?;
        let partitions = self.partition_names()?;
        let alias = self.alias()?;
        let rows = self.matched_rows(alias, "USING", "DELETE with")?;
        Ok((table, partitions, WriteAction::Delete(rows)))
    }

    fn matched_rows(
        &mut self,
        alias: Option<String>,
        before_others: &str,
        context: &str,
    ) -> Result<MatchedRows> {
        let others = self.after(before_others, Self::table_references)?.flatten();
        let filter = self.after("WHERE", Self::expr)?;
        self.refuse_after(context, &["ORDER BY", "LIMIT"])?;
        Ok(MatchedRows { alias, others, filter })
    }

    fn truncate(&mut self) -> Result<Parts> {
        self.eat("TABLE");
        let (table, partitions) = (self.object_name()?, self.partition_names()?);
        // In Doris it keeps the rows out of the recycle bin, where ours never go.
        self.eat("FORCE");
        Ok((table, partitions, WriteAction::Truncate))
    }

    fn value_or_default(&mut self) -> Result<Option<Expr>> {
        if self.eat("DEFAULT") { Ok(None) } else { self.expr().map(Some) }
    }
}

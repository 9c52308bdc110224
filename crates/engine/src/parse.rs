//! Text to statements, on a protocol's thread: a long text does not hold up that thread's other
//! connections, and a panic costs one statement.

use std::panic::{AssertUnwindSafe, catch_unwind};

use nerite_syntax::ast::{self, Literal};
use nerite_syntax::{Dialect, parse_prepared};
use nerite_types::{Column, Error, Result};
use serde::{Deserialize, Serialize};

const QUICK_PARSE_BYTES_MAX: usize = 64 << 10;

pub struct Statement<'a> {
    pub(crate) tree: ast::Statement,
    pub(crate) text: &'a str,
    /// The values that took the place of the text's `?` marks.
    parameters: Vec<Literal>,
    dialect: Dialect,
}

/// A statement as its client gave it, for a worker to parse again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Written {
    text: String,
    parameters: Vec<Literal>,
    pipes_as_concat: bool,
}

impl<'a> Statement<'a> {
    pub(crate) fn new(tree: ast::Statement, text: &'a str) -> Self {
        Self { tree, text, parameters: Vec::new(), dialect: Dialect::default() }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub(crate) fn written(&self) -> Written {
        let (text, parameters) = (self.text.to_owned(), self.parameters.clone());
        Written { text, parameters, pipes_as_concat: self.dialect.pipes_as_concat }
    }
}

impl Written {
    pub(crate) fn parse(&self) -> Result<ast::Statement> {
        let dialect = Dialect { pipes_as_concat: self.pipes_as_concat };
        let parse = || parse_prepared(&self.text, dialect, Some(&self.parameters));
        Ok(guarded(self.text.len(), parse)?.0)
    }
}

/// The statements of a text, each parsed when it is asked for. The first error is the last item.
pub struct Script<'a> {
    statements: nerite_syntax::Script<'a>,
    text_bytes: usize,
    dialect: Dialect,
}

/// A statement with `?` marks. Each run parses it with that run's values, and so binds and
/// authorizes it afresh: it never goes stale, and a value prunes as a literal does.
pub struct Prepared {
    text: String,
    dialect: Dialect,
    pub parameter_count: usize,
    /// With NULL for each parameter, so a run may give other types. Empty if there are no rows, or
    /// if only the values can tell.
    pub columns: Vec<Column>,
}

impl<'a> Script<'a> {
    pub(crate) fn new(sql: &'a str, dialect: Dialect) -> Self {
        Self {
            statements: nerite_syntax::Script::new(sql, dialect),
            text_bytes: sql.len(),
            dialect,
        }
    }

    /// Whether `next` would give `None`.
    pub fn is_finished(&self) -> bool {
        self.statements.is_finished()
    }
}

impl<'a> Iterator for Script<'a> {
    type Item = Result<Statement<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let parsed = guarded(self.text_bytes, || self.statements.next_with_text().transpose());
        let statement =
            |(tree, text)| Statement { dialect: self.dialect, ..Statement::new(tree, text) };
        Some(parsed.transpose()?.map(statement))
    }
}

impl Prepared {
    /// Also gives the statement, with stand-ins for its parameters.
    pub(crate) fn new(sql: &str, dialect: Dialect) -> Result<(Self, ast::Statement)> {
        let (tree, parameter_count) = guarded(sql.len(), || parse_prepared(sql, dialect, None))?;
        Ok((Self { text: sql.to_owned(), dialect, parameter_count, columns: Vec::new() }, tree))
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn with(&self, values: &[Literal]) -> Result<Statement<'_>> {
        if values.len() != self.parameter_count {
            return Err(Error::invalid(format!(
                "the statement has {} parameters, but was given {} values",
                self.parameter_count,
                values.len()
            )));
        }
        let parse = || parse_prepared(&self.text, self.dialect, Some(values));
        let (tree, _) = guarded(self.text.len(), parse)?;
        Ok(Statement { tree, text: &self.text, parameters: values.to_vec(), dialect: self.dialect })
    }
}

fn guarded<T>(text_bytes: usize, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    let parse = AssertUnwindSafe(parse);
    let parsed = match text_bytes <= QUICK_PARSE_BYTES_MAX {
        true => catch_unwind(parse),
        false => tokio::task::block_in_place(|| catch_unwind(parse)),
    };
    parsed.unwrap_or_else(|_| Err(Error::internal("the parser panicked")))
}

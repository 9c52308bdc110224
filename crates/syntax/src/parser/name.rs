//! Names and aliases, and the few words that cannot be one without backticks.

use nerite_types::Result;

use super::Parser;
use crate::ast::{DatabaseName, ObjectName};
use crate::lexer::{Token, TokenKind};

/// Words that would make a query ambiguous as names. After a dot they are names all the same.
#[rustfmt::skip]
fn is_reserved(key: &str) -> bool {
    matches!(
        key,
        "ALL" | "AND" | "AS" | "ASC" | "BETWEEN" | "BY" | "CASE" | "CROSS" | "DEFAULT" | "DESC"
            | "DISTINCT" | "DIV" | "ELSE" | "EXCEPT" | "EXISTS" | "FALSE" | "FOR" | "FROM" | "GROUP"
            | "HAVING" | "IN" | "INNER" | "INTERSECT" | "INTERVAL" | "INTO" | "IS" | "JOIN" | "LEFT"
            | "LIKE" | "LIMIT" | "NATURAL" | "NOT" | "NULL" | "ON" | "OR" | "ORDER" | "REGEXP"
            | "RIGHT" | "RLIKE" | "SELECT" | "THEN" | "TRUE" | "UNION" | "USING" | "VALUES" | "WHEN"
            | "WHERE" | "WITH" | "XOR"
    )
}

/// Words that are names, but start a clause where an alias without AS could stand.
#[rustfmt::skip]
fn starts_clause(key: &str) -> bool {
    matches!(
        key,
        "ANTI" | "ASOF" | "FETCH" | "FULL" | "LATERAL" | "LOCK" | "MINUS" | "OFFSET" | "OUTER"
            | "QUALIFY" | "SEMI" | "STRAIGHT_JOIN" | "TABLESAMPLE" | "WINDOW"
    )
}

/// Whether the token is a name where no keyword can stand.
pub(super) fn is_any_name(token: Token<'_>) -> bool {
    token.kind == TokenKind::Word || (token.kind == TokenKind::QuotedName && token.text != "``")
}

pub(super) fn is_name(token: Token<'_>) -> bool {
    is_any_name(token) && !is_reserved(&token.text.to_ascii_uppercase())
}

pub(super) fn is_bare_alias(token: Token<'_>) -> bool {
    is_name(token) && !starts_clause(&token.text.to_ascii_uppercase())
}

impl Parser<'_> {
    pub(super) fn name(&mut self) -> Result<String> {
        if self.token.kind == TokenKind::Word && is_reserved(&self.key) {
            return Err(self.mismatch("a name (put a reserved word in backticks)"));
        }
        self.any_name()
    }

    /// A name where no keyword can stand, so that reserved words need no backticks.
    pub(super) fn any_name(&mut self) -> Result<String> {
        if is_any_name(self.token) {
            Ok(self.advance().value())
        } else {
            Err(self.mismatch("a name"))
        }
    }

    pub(super) fn any_name_or_string(&mut self) -> Result<String> {
        if self.token.kind == TokenKind::String { self.string() } else { self.any_name() }
    }

    pub(super) fn column_names(&mut self) -> Result<Vec<String>> {
        self.parenthesized_list(Self::name)
    }

    /// Empty if no list comes next.
    pub(super) fn optional_column_names(&mut self) -> Result<Vec<String>> {
        if self.at("(") { self.column_names() } else { Ok(Vec::new()) }
    }

    /// One or more, with dots between.
    pub(super) fn dotted_names(&mut self) -> Result<Vec<String>> {
        let mut path = vec![self.name()?];
        while self.eat(".") {
            path.push(self.any_name()?);
        }
        Ok(path)
    }

    /// `default`, the root database of a Lance catalog, needs no backticks.
    pub(super) fn database_name(&mut self) -> Result<DatabaseName> {
        let first = if self.at("DEFAULT") { self.any_name()? } else { self.name()? };
        Ok(match self.after(".", Self::any_name)? {
            Some(name) => DatabaseName { catalog: Some(first), name },
            None => DatabaseName { catalog: None, name: first },
        })
    }

    /// Stops before the `.*` of a wildcard.
    pub(super) fn object_name(&mut self) -> Result<ObjectName> {
        let name = if self.at("DEFAULT .") { self.any_name()? } else { self.name()? };
        let mut object = ObjectName { catalog: None, database: None, name };
        while object.catalog.is_none() && !self.at(". *") && self.eat(".") {
            let qualifier = std::mem::replace(&mut object.name, self.any_name()?);
            object.catalog = object.database.replace(qualifier);
        }
        Ok(object)
    }

    /// `[AS] name`, where the name may be a string.
    pub(super) fn alias(&mut self) -> Result<Option<String>> {
        let has_as = self.eat("AS");
        if self.token.kind == TokenKind::String {
            self.string().map(Some)
        } else if has_as || is_bare_alias(self.token) {
            self.name().map(Some)
        } else {
            Ok(None)
        }
    }
}

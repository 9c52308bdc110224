//! CREATE VIEW and ALTER VIEW.

use nerite_types::Result;

use super::Parser;
use crate::ast::{CreateMode, CreateView, Query, Statement, ViewColumn};

impl Parser<'_> {
    /// From the view's name on.
    pub(super) fn view(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        self.refuse_after("ALTER VIEW", &["MODIFY COMMENT"])?;
        let columns = self.view_columns()?;
        let comment = self.after("COMMENT", Self::string)?;
        let (query, query_text) = self.view_query()?;
        let view = CreateView { name, mode, columns, comment, query, query_text };
        Ok(Statement::CreateView(Box::new(view)))
    }

    /// `AS query`, with the query's text.
    pub(super) fn view_query(&mut self) -> Result<(Query, String)> {
        self.expect("AS")?;
        let start = self.token.start;
        let query = self.query()?;
        Ok((query, self.text_since(start).to_owned()))
    }

    /// Empty if no list comes next.
    pub(super) fn view_columns(&mut self) -> Result<Vec<ViewColumn>> {
        if self.at("(") { self.parenthesized_list(Self::view_column) } else { Ok(Vec::new()) }
    }

    fn view_column(&mut self) -> Result<ViewColumn> {
        Ok(ViewColumn { name: self.name()?, comment: self.after("COMMENT", Self::string)? })
    }
}

//! Statements about indexes, the jobs that build them, and the settings of those jobs.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{CreateIndex, IndexStatement};
use crate::lexer::TokenKind;

const SHOW_INDEX: &[&str] = &["INDEX", "INDEXES", "KEY", "KEYS"];

impl Parser<'_> {
    /// `None`, with nothing taken, if some other statement comes next.
    pub(super) fn index_statement(&mut self) -> Result<Option<IndexStatement>> {
        Ok(Some(if self.eat("CREATE INDEX") {
            self.create_index(false)?
        } else if self.eat("CREATE OR REPLACE INDEX") {
            self.create_index(true)?
        } else if self.eat("DROP INDEX") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.index_name()?);
            IndexStatement::Drop { name, table: self.object_name()?, if_exists }
        } else if self.eat("BUILD INDEX") {
            if self.at("ON") {
                return Err(
                    Error::unsupported("BUILD INDEX with no name").with_hint("name one index")
                );
            }
            let (name, table) = (self.index_name()?, self.object_name()?);
            IndexStatement::Build { name, table, partitions: self.partition_names()? }
        } else if self.at("SHOW") && SHOW_INDEX.iter().any(|word| self.peek(1).is(word)) {
            self.advance();
            self.advance();
            let table = self.shown_table()?;
            self.refuse_after("SHOW INDEX with", &["WHERE"])?;
            IndexStatement::Show { table }
        } else if self.eat("SHOW LANCE INDEX JOBS") {
            self.show_jobs()?
        } else if self.eat("SHOW LANCE") {
            IndexStatement::ShowJob { id: self.job_id()? }
        } else if self.eat("WAIT LANCE") {
            IndexStatement::WaitJob { id: self.job_id()? }
        } else if self.eat("CANCEL LANCE") {
            IndexStatement::CancelJob { id: self.job_id()? }
        } else if self.eat("RESOLVE LANCE") {
            let id = self.job_id()?;
            ["AS", "FORCE_RELEASE", "COMMENT"].into_iter().try_for_each(|key| self.expect(key))?;
            IndexStatement::ResolveJob { id, note: self.string()? }
        } else if self.eat_any(&["ADMIN SET FRONTEND CONFIG", "ADMIN SET ALL FRONTENDS CONFIG"]) {
            if self.at("( )") {
                self.advance();
                return Err(self.mismatch(r#"a setting written as "key" = "value""#));
            }
            IndexStatement::SetConfig(self.properties()?)
        } else if self.eat_any(&["ADMIN SHOW FRONTEND CONFIG", "SHOW FRONTEND CONFIG"]) {
            IndexStatement::ShowConfig { pattern: self.after("LIKE", Self::string)? }
        } else {
            return Ok(None);
        }))
    }

    fn create_index(&mut self, or_replace: bool) -> Result<IndexStatement> {
        let mode = self.create_mode(or_replace)?;
        let (name, table) = (self.index_name()?, self.object_name()?);
        let columns = self.parenthesized_list(Self::dotted_names)?;
        let kind = self.after("USING", Self::any_name)?.map(|kind| kind.to_ascii_uppercase());
        let properties = self.optional_properties()?;
        let comment = self.after("COMMENT", Self::string)?;
        let index = CreateIndex { name, mode, table, columns, kind, properties, comment };
        Ok(IndexStatement::Create(index))
    }

    /// A name and the ON after it. An empty name is left for admission to refuse.
    fn index_name(&mut self) -> Result<String> {
        let is_quoted = self.token.kind == TokenKind::QuotedName;
        let name = if is_quoted { self.advance().value() } else { self.name()? };
        self.expect("ON")?;
        Ok(name)
    }

    /// What follows LANCE.
    fn job_id(&mut self) -> Result<u64> {
        self.expect("INDEX")?;
        self.expect("JOB")?;
        self.whole_number()
    }

    fn show_jobs(&mut self) -> Result<IndexStatement> {
        let database = self.shown_database()?;
        let (mut table, mut state) = (None, None);
        let mut has_condition = self.eat("WHERE");
        while has_condition {
            let slot = match self.advance().value().to_ascii_uppercase().as_str() {
                "TABLENAME" => &mut table,
                "STATE" => &mut state,
                _ => return Err(bad_job_filter()),
            };
            if slot.is_some() || !self.eat("=") || self.token.kind != TokenKind::String {
                return Err(bad_job_filter());
            }
            *slot = Some(self.string()?);
            if self.at("OR") {
                return Err(bad_job_filter());
            }
            has_condition = self.eat("AND");
        }
        Ok(IndexStatement::ShowJobs { database, table, state })
    }
}

fn bad_job_filter() -> Error {
    Error::invalid(
        "the WHERE of SHOW LANCE INDEX JOBS takes only TableName = \"...\" and State = \"...\", \
         each at most once, joined by AND",
    )
}

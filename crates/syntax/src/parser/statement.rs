//! Picks the rule for a statement, and holds the rules of those that take only a few lines.

use nerite_types::{Error, Result};

use super::Parser;
use crate::ast::{CreateMode, ExplainMode, Show, ShowClauses, Statement, TableListing};
use crate::lexer::TokenKind;

const OBJECTS: &str = "CATALOG, DATABASE, TABLE, VIEW, INDEX, FUNCTION, USER or ROLE";

/// Longer phrases come before their prefixes.
#[rustfmt::skip]
const REFUSED_STATEMENTS: &[&str] = &[
    "ADMIN", "ANALYZE", "CALL", "CANCEL", "CLEAN", "COPY INTO", "DEALLOCATE",
    "EXECUTE", "EXPORT", "FLUSH", "HELP", "INSTALL", "LOAD", "LOCK",
    "MERGE", "OPTIMIZE", "PAUSE", "PREPARE", "RECOVER", "RELEASE", "RENAME", "REPLACE",
    "RESUME", "SAVEPOINT", "STOP", "UNINSTALL", "UNLOCK",
    "UNSET", "WARM UP",
];

/// What Doris can CREATE, ALTER or DROP, and Nerite cannot.
#[rustfmt::skip]
const REFUSED_OBJECTS: &[&str] = &[
    "ALIAS FUNCTION", "DICTIONARY", "ENCRYPTKEY", "EXTERNAL TABLE", "EXTERNAL RESOURCE", "FILE",
    "INVERTED INDEX", "JOB", "MATERIALIZED VIEW", "PROCEDURE",
    "REPOSITORY", "RESOURCE", "ROUTINE LOAD", "ROW POLICY", "SQL_BLOCK_RULE", "STAGE", "STATS",
    "STORAGE POLICY", "STORAGE VAULT", "SYSTEM", "TEMPORARY TABLE", "TRIGGER", "UNIQUE INDEX",
    "WORKLOAD GROUP", "WORKLOAD POLICY",
];

#[rustfmt::skip]
const REFUSED_EXPLAINS: &[&str] = &[
    "ALL", "ANALYZED", "DISTRIBUTED", "DUMP", "EXTENDED", "FORMAT", "GRAPH",
    "LOGICAL", "MEMO", "OPTIMIZED", "PARSED", "PHYSICAL", "PLAN", "REWRITTEN", "SHAPE", "TREE",
];

impl<'a> Parser<'a> {
    /// One statement, up to but not including its `;`, and its text.
    pub fn statement(&mut self) -> Result<(Statement, &'a str)> {
        let start = self.token.start;
        let statement = self.subtree(Self::statement_body)?;
        if self.token.kind == TokenKind::End || self.at(";") {
            Ok((statement, self.text_since(start)))
        } else {
            Err(self.mismatch("the end of the statement"))
        }
    }

    fn statement_body(&mut self) -> Result<Statement> {
        if self.at_query_or_write() {
            return self.query_or_write();
        }
        if let Some(statement) = self.account_statement()? {
            return Ok(Statement::Account(Box::new(statement)));
        }
        if let Some(statement) = self.transfer_statement()? {
            return Ok(Statement::Transfer(Box::new(statement)));
        }
        if let Some(statement) = self.index_statement()? {
            return Ok(Statement::Index(statement));
        }
        if let Some(statement) = self.backup_statement()? {
            return Ok(Statement::Backup(Box::new(statement)));
        }
        if let Some(statement) = self.materialized_statement()? {
            return Ok(Statement::Materialized(statement));
        }
        if let Some(statement) = self.table_statement()? {
            return Ok(Statement::Table(statement));
        }
        let rule: fn(&mut Self) -> Result<Statement> = match self.key.as_str() {
            "ALTER" => Self::alter,
            "BEGIN" => Self::begin,
            "COMMIT" => |parser| parser.end_transaction(Statement::Commit),
            "CREATE" => Self::create,
            "DESC" | "DESCRIBE" => Self::describe,
            "DROP" => Self::drop,
            "EXPLAIN" => Self::explain,
            "KILL" => Self::kill,
            "REFRESH" => Self::refresh,
            "ROLLBACK" => |parser| parser.end_transaction(Statement::Rollback),
            "SET" => Self::set,
            "SHOW" => |parser| parser.show().map(Statement::Show),
            "START" => Self::start_transaction,
            "SWITCH" => |parser| Ok(Statement::Switch { catalog: parser.name()? }),
            "SYNC" => |_| Ok(Statement::Sync),
            "USE" => |parser| parser.database_name().map(Statement::Use),
            _ => {
                self.refuse(REFUSED_STATEMENTS)?;
                return Err(self.mismatch("a statement, such as SELECT, INSERT, CREATE or SHOW"));
            }
        };
        self.advance();
        rule(self)
    }

    fn create(&mut self) -> Result<Statement> {
        let or_replace = self.eat("OR REPLACE");
        self.refuse_after("CREATE", REFUSED_OBJECTS)?;
        if or_replace {
            self.refuse_after("CREATE OR REPLACE", &["TABLE", "DATABASE", "SCHEMA", "CATALOG"])?;
        }
        if self.at("TABLE FUNCTION")
            && self.peek(3).is("(")
            && !self.peek(2).is("AS")
            && !self.peek(2).is("(")
        {
            return Err(self.mismatch("TABLES").with_hint("write CREATE TABLES FUNCTION"));
        }
        if self.eat("CATALOG") {
            self.create_catalog()
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let if_not_exists = self.eat("IF NOT EXISTS");
            let name = self.database_name()?;
            self.refuse_after("a database's", &["CHARACTER SET", "DEFAULT", "COLLATE"])?;
            let properties = self.optional_properties()?;
            Ok(Statement::CreateDatabase { name, if_not_exists, properties })
        } else if self.eat("TABLE") {
            self.create_table()
        } else if self.eat("VIEW") {
            let mode = self.create_mode(or_replace)?;
            self.view(mode)
        } else if self.at_function() {
            self.create_function(or_replace)
        } else {
            Err(self.mismatch(OBJECTS))
        }
    }

    /// Takes an optional IF NOT EXISTS.
    pub(super) fn create_mode(&mut self, or_replace: bool) -> Result<CreateMode> {
        match (or_replace, self.eat("IF NOT EXISTS")) {
            (false, false) => Ok(CreateMode::Create),
            (false, true) => Ok(CreateMode::IfNotExists),
            (true, false) => Ok(CreateMode::OrReplace),
            (true, true) => Err(Error::invalid("OR REPLACE and IF NOT EXISTS conflict; keep one")),
        }
    }

    fn alter(&mut self) -> Result<Statement> {
        self.refuse_after("ALTER", &["DATABASE", "SCHEMA", "FUNCTION", "INDEX"])?;
        self.refuse_after("ALTER", REFUSED_OBJECTS)?;
        if self.eat("CATALOG") {
            return self.alter_catalog();
        }
        self.expect("VIEW")?;
        self.view(CreateMode::Alter)
    }

    fn drop(&mut self) -> Result<Statement> {
        self.refuse_after("DROP", REFUSED_OBJECTS)?;
        if self.eat("CATALOG") {
            self.drop_catalog()
        } else if self.eat_any(&["DATABASE", "SCHEMA"]) {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.database_name()?);
            Ok(Statement::DropDatabase { name, if_exists, force: self.eat("FORCE") })
        } else if self.eat("TABLE") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
            Ok(Statement::DropTable { name, if_exists, force: self.eat("FORCE") })
        } else if self.eat("VIEW") {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
            Ok(Statement::DropView { name, if_exists })
        } else if self.at_function() {
            self.drop_function()
        } else {
            Err(self.mismatch(OBJECTS))
        }
    }

    fn describe(&mut self) -> Result<Statement> {
        if self.at_query() {
            return self.explain();
        }
        if self.peek(2).is("(") && self.eat("FUNCTION") {
            return self.table_function().map(Statement::DescribeFunction);
        }
        let table = self.object_name()?;
        if self.eat("ALL") {
            let (listing, clauses) = (TableListing::AllColumns(table), ShowClauses::default());
            return Ok(Statement::Show(Show::Table { listing, clauses }));
        }
        self.refuse_after("DESC with", &["PARTITION"])?;
        Ok(Statement::Describe(table))
    }

    fn explain(&mut self) -> Result<Statement> {
        let modes = [("VERBOSE", ExplainMode::Verbose), ("ANALYZE", ExplainMode::Analyze)];
        let mode = self.eat_one_of(&modes).unwrap_or(ExplainMode::Plain);
        self.refuse_after("EXPLAIN", REFUSED_EXPLAINS)?;
        match self.query_or_write()? {
            Statement::Query(query) => Ok(Statement::Explain { mode, query }),
            Statement::Write(write) if mode != ExplainMode::Analyze => {
                Ok(Statement::ExplainWrite { mode, write })
            }
            Statement::Transfer(_) => Err(Error::unsupported("EXPLAIN of INTO OUTFILE")
                .with_hint("use it on the statement's query")),
            _ => Err(Error::unsupported("EXPLAIN ANALYZE of a write")
                .with_hint("use it on the statement's query")),
        }
    }

    fn kill(&mut self) -> Result<Statement> {
        self.refuse_after("KILL", &["ANALYZE"])?;
        let query_only = self.eat_one_of(&[("QUERY", true), ("CONNECTION", false)]) == Some(true);
        if query_only && self.token.kind == TokenKind::String {
            return Ok(Statement::KillQuery { query_id: self.string()? });
        }
        Ok(Statement::Kill { connection_id: self.whole_number()?, query_only })
    }

    fn end_transaction(&mut self, statement: Statement) -> Result<Statement> {
        self.eat("WORK");
        self.refuse_after("ROLLBACK", &["TO"])?;
        self.refuse(&["AND CHAIN", "RELEASE"])?;
        Ok(statement)
    }
}

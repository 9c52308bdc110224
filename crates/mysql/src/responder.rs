//! Answers the commands of a client that has logged in.
//!
//! Each statement of a query gets one reply: OK, rows, or an error, which may also take the place
//! of a result's remaining rows. Every reply but the last says that more follow, and an error is
//! always the last.

use std::io;
use std::time::Duration;

use bytes::BufMut;
use mysql_common::constants::{CapabilityFlags, StatusFlags};
use nerite_engine::{Response, Session};
use nerite_types::text::name_quoted;
use nerite_types::{Column, Error, ErrorKind, Result, SqlType};

use crate::column::write_definition;
use crate::command::Command;
use crate::connection::Stop;
use crate::local_file;
use crate::reply::{self, Ending, Status};
use crate::result_set::{ResultSet, RowForm};
use crate::server::Server;
use crate::statements::Statements;
use crate::transport::{Reader, Writer};

pub(crate) struct Responder<'a> {
    server: &'a Server,
    session: Session,
    writer: &'a mut Writer,
    statements: Statements,
    ending: Ending,
    multi_statements: bool,
    sends_files: bool,
}

impl<'a> Responder<'a> {
    pub fn new(
        server: &'a Server,
        session: Session,
        capabilities: CapabilityFlags,
        writer: &'a mut Writer,
    ) -> Self {
        let deprecates_eof = capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF);
        let ending = if deprecates_eof { Ending::Ok } else { Ending::Eof };
        let multi_statements = capabilities.contains(CapabilityFlags::CLIENT_MULTI_STATEMENTS);
        Self {
            server,
            session,
            writer,
            statements: Statements::default(),
            ending,
            multi_statements,
            sends_files: capabilities.contains(CapabilityFlags::CLIENT_LOCAL_FILES),
        }
    }

    /// Tells the client that it has logged in.
    pub async fn welcome(&mut self) -> io::Result<()> {
        self.ok();
        self.writer.flush().await
    }

    pub fn idle_time_max(&self) -> Duration {
        self.session.idle_time_max()
    }

    /// Sets the number of the next reply's first frame.
    pub fn reply_from(&mut self, sequence: u8) {
        self.writer.set_sequence(sequence);
    }

    pub async fn answer(
        &mut self,
        command: Result<Command<'_>>,
        reader: &mut Reader,
    ) -> io::Result<()> {
        let _until_sent = self.session.busy();
        let outcome = match command {
            Ok(Command::Query(sql)) => self.query(sql, reader).await,
            command => unless_gone(reader, self.obey(command)).await,
        };
        match outcome {
            Ok(()) => {}
            Err(Stop::Refused(error)) => self.writer.packet(|out| reply::write_error(out, &error)),
            Err(Stop::Gone(error)) => return Err(error),
        }
        self.writer.flush().await
    }

    async fn obey(&mut self, command: Result<Command<'_>>) -> Result<(), Stop> {
        // What could not be read may have been a PREPARE.
        if matches!(command, Ok(Command::Prepare(_)) | Err(_)) {
            self.statements.forget_last_prepared();
        }
        match command? {
            Command::ListFields { table } => self.list_fields(table).await?,
            Command::UseDatabase(name) => {
                self.session.enter(name).await?;
                self.ok();
            }
            Command::SetMultiStatements(allowed) => {
                self.multi_statements = allowed;
                self.end(self.idle_status());
            }
            Command::Statistics => {
                self.writer.packet(|out| out.put_slice(self.server.statistics().as_bytes()));
            }
            Command::Reset => {
                self.session.reset();
                self.statements = Statements::default();
                self.ok();
            }
            Command::Ping => self.ok(),
            Command::Prepare(sql) => self.prepare(sql).await?,
            Command::Execute { id, wants_cursor, values } => {
                self.execute(id, wants_cursor, values).await?
            }
            Command::SendAhead { id, position, bytes } => {
                self.statements.send_ahead(id, position.into(), bytes)
            }
            Command::Fetch { id, row_count } => self.fetch(id, row_count as usize).await?,
            Command::ResetStatement(id) => {
                self.statements.reset(id)?;
                self.ok();
            }
            Command::CloseStatement(id) => self.statements.close(id),
            Command::Query(_) | Command::Quit | Command::ChangeUser(_) | Command::Unanswered => {}
        }
        Ok(())
    }

    async fn query(&mut self, sql: &str, reader: &mut Reader) -> Result<(), Stop> {
        if sql.trim_ascii().is_empty() {
            return Err(Error::new(ErrorKind::EmptyQuery, "Query was empty").into());
        }
        let mut script = self.session.script(sql);
        while let Some(statement) = script.next().transpose()? {
            let more = !script.is_finished();
            if more && !self.multi_statements {
                let message = "the query holds several statements; send them one at a time, or \
                               turn on the driver's multi-statement option";
                return Err(Error::new(ErrorKind::Syntax, message).into());
            }
            self.server.count_statement();
            if let Some(name) =
                statement.local_file().filter(|_| self.sends_files).map(str::to_owned)
            {
                let response =
                    local_file::load(&mut self.session, statement, &name, (reader, self.writer))
                        .await?;
                self.send(response, RowForm::Text, more).await?;
            } else {
                let answering = async {
                    let response = self.session.execute(statement).await?;
                    self.send(response, RowForm::Text, more).await
                };
                unless_gone(reader, answering).await?;
            }
            if !more {
                return Ok(());
            }
            self.writer.flush().await?;
        }
        // Only comments, which command-line clients send as queries of their own.
        self.ok();
        Ok(())
    }

    async fn send(&mut self, response: Response, form: RowForm, more: bool) -> Result<(), Stop> {
        match response {
            Response::Done { affected_rows, info } => {
                let status = self.statement_status(more);
                self.writer.packet(|out| reply::write_ok(out, status, affected_rows, &info));
            }
            Response::Rows(rows) => {
                let mut result = ResultSet::open(rows, form, self.writer).await?;
                if self.ending == Ending::Eof {
                    self.end(self.statement_status(more));
                }
                result.send(usize::MAX, self.writer).await?;
                self.end(self.statement_status(more));
            }
        }
        Ok(())
    }

    async fn prepare(&mut self, sql: &str) -> Result<()> {
        let prepared = self.session.prepare(sql).await?;
        let counts = [prepared.columns.len(), prepared.parameter_count].map(u16::try_from);
        let [Ok(column_count), Ok(parameter_count)] = counts else {
            let message = format!(
                "a prepared statement can have {} parameters and as many columns",
                u16::MAX
            );
            return Err(Error::new(ErrorKind::Limit, message));
        };
        let (status, ending) = (self.idle_status(), self.ending);
        let (id, prepared) = self.statements.add(prepared)?;
        self.writer.packet(|out| reply::write_prepared(out, id, column_count, parameter_count));
        // Whatever is said here, a client sends each value with its own type.
        let mark = Column::new("?", SqlType::Varchar { length: SqlType::VARCHAR_LENGTH_MAX }, true);
        for columns in [&vec![mark; prepared.parameter_count], &prepared.columns] {
            columns
                .iter()
                .for_each(|column| self.writer.packet(|out| write_definition(out, "", column)));
            if ending == Ending::Eof && !columns.is_empty() {
                self.writer.packet(|out| reply::write_end(out, status, ending));
            }
        }
        Ok(())
    }

    async fn execute(&mut self, id: u32, wants_cursor: bool, body: &[u8]) -> Result<(), Stop> {
        let values = self.statements.values(id, body)?;
        if wants_cursor {
            self.statements.check_room_for_cursor()?;
        }
        self.server.count_statement();
        let open = self.statements.get(id)?;
        match self.session.execute(open.prepared.with(&values)?).await? {
            Response::Rows(rows) if wants_cursor => {
                open.cursor = Some(ResultSet::open(rows, RowForm::Binary, self.writer).await?);
                self.end_with(StatusFlags::SERVER_STATUS_CURSOR_EXISTS);
                Ok(())
            }
            response => self.send(response, RowForm::Binary, false).await,
        }
    }

    async fn fetch(&mut self, id: u32, row_count: usize) -> Result<(), Stop> {
        let open = self.statements.get(id)?;
        let no_cursor =
            || Error::invalid(format!("statement {id} has no open cursor; run it again"));
        let mut cursor = open.cursor.take().ok_or_else(no_cursor)?;
        if cursor.send(row_count, self.writer).await? {
            self.end_with(StatusFlags::SERVER_STATUS_LAST_ROW_SENT);
        } else {
            open.cursor = Some(cursor);
            self.end_with(StatusFlags::SERVER_STATUS_CURSOR_EXISTS);
        }
        Ok(())
    }

    /// Asks with a query, so that the same names and privileges apply.
    async fn list_fields(&mut self, table: &str) -> Result<()> {
        let query = self.session.prepare(&format!("SELECT * FROM {}", name_quoted(table))).await?;
        for column in &query.columns {
            self.writer.packet(|out| {
                write_definition(out, table, column);
                // The default value.
                out.put_u8(reply::NULL);
            });
        }
        self.end(self.idle_status());
        Ok(())
    }

    fn ok(&mut self) {
        let status = self.idle_status();
        self.writer.packet(|out| reply::write_ok(out, status, 0, ""));
    }

    fn end(&mut self, status: Status) {
        self.writer.packet(|out| reply::write_end(out, status, self.ending));
    }

    fn end_with(&mut self, flag: StatusFlags) {
        let mut status = self.statement_status(false);
        status.flags.insert(flag);
        self.end(status);
    }

    /// After a command that ran no statement.
    fn idle_status(&self) -> Status {
        let mut flags = StatusFlags::empty();
        flags.set(StatusFlags::SERVER_STATUS_AUTOCOMMIT, self.session.autocommit());
        flags.set(StatusFlags::SERVER_STATUS_IN_TRANS, self.session.is_in_transaction());
        Status { flags, warning_count: 0 }
    }

    fn statement_status(&self, more: bool) -> Status {
        let mut status = self.idle_status();
        status.flags.set(StatusFlags::SERVER_MORE_RESULTS_EXISTS, more);
        status.warning_count = self.session.warning_count().try_into().unwrap_or(u16::MAX);
        status
    }
}

/// Dropping `answering` cancels its statement.
async fn unless_gone(
    reader: &mut Reader,
    answering: impl Future<Output = Result<(), Stop>>,
) -> Result<(), Stop> {
    tokio::select! {
        biased;
        answered = answering => answered,
        error = reader.closed() => Err(error.into()),
    }
}

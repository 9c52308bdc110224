//! Runs the shell's statements on a server, over the MySQL protocol.

use std::io;
use std::time::Duration;

use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Conn, LocalInfileHandler, Opts, OptsBuilder, Value};

use super::backend::{Backend, Cancel, Heading, Outcome, Reopen, RowSink, SendFile};
use crate::failure::Failure;

const CONNECT_TIME_MAX: Duration = Duration::from_secs(10);
/// The protocol's own limit, so that it is the server that refuses a long statement.
const PACKET_BYTES_MAX: usize = 1 << 30;

pub struct Remote {
    connection: Conn,
    /// For the second connection that cancelling and showing progress need.
    second_options: Opts,
}

impl Remote {
    pub fn connect(
        address: &str,
        user: String,
        password: Option<String>,
        database: Option<String>,
    ) -> Result<Self, Failure> {
        let (host, port) = (address.rsplit_once(':'))
            .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)))
            .ok_or_else(|| Failure::Fatal(format!("--connect takes HOST:PORT, not `{address}`")))?;
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(host))
            .tcp_port(port)
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIME_MAX))
            .max_allowed_packet(Some(PACKET_BYTES_MAX))
            .user(Some(user))
            .pass(password)
            .local_infile_handler(Some(no_files()));
        let second_options = options.clone().read_timeout(Some(CONNECT_TIME_MAX)).into();
        match Conn::new(options.db_name(database)) {
            Ok(connection) => Ok(Self { connection, second_options }),
            Err(error @ mysql::Error::MySqlError(_)) => Err(failure(error)),
            Err(error) => Err(Failure::Fatal(format!(
                "cannot connect to {address}: {}; start `nerite serve`, or use --data DIR",
                describe(&error)
            ))),
        }
    }
}

impl Backend for Remote {
    fn execute(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<Outcome, Failure> {
        let cancel = self.canceller();
        let mut result = self.connection.query_iter(sql).map_err(failure)?;
        if result.columns().as_ref().is_empty() {
            return Ok(Outcome::Done { affected_rows: result.affected_rows() });
        }
        sink.start(&mut result.columns().as_ref().iter().map(|column| Heading {
            name: column.name_str().into_owned(),
            is_numeric: column.column_type().is_numeric_type(),
            is_json: column.column_type() == ColumnType::MYSQL_TYPE_JSON,
        }));
        for row in &mut result {
            let mut values = row.map_err(failure)?.unwrap().into_iter().map(|value| match value {
                Value::Bytes(text) => Some(String::from_utf8_lossy(&text).into_owned()),
                _ => None,
            });
            // The driver reads a dropped result to its end, however far off that is.
            sink.push(&mut values).inspect_err(|_| cancel())?;
        }
        Ok(Outcome::Rows)
    }

    fn load(&mut self, sql: &str, send: SendFile) -> Result<(u64, String), Failure> {
        let mut send = Some(send);
        // Whichever file the server asks for, it gets this one, and only once.
        let handler = LocalInfileHandler::new(move |_, out| {
            send.take().map_or_else(
                || Err(io::Error::other("the file was asked for twice")),
                |send| send(out),
            )
        });
        self.connection.set_local_infile_handler(Some(handler));
        let outcome = self.connection.query_drop(sql).map_err(failure);
        self.connection.set_local_infile_handler(Some(no_files()));
        outcome.map(|()| (self.connection.affected_rows(), self.connection.info_str().into_owned()))
    }

    fn warnings(&mut self) -> Result<Vec<String>, Failure> {
        if self.connection.warnings() == 0 {
            return Ok(Vec::new());
        }
        let rows: Vec<mysql::Row> = self.connection.query("SHOW WARNINGS").map_err(failure)?;
        Ok(rows.iter().filter_map(|row| row.get_opt("Message")?.ok()).collect())
    }

    fn canceller(&self) -> Cancel {
        let options = self.second_options.clone();
        let kill = format!("KILL QUERY {}", self.connection.connection_id());
        Box::new(move || {
            let killed = Conn::new(options.clone()).and_then(|mut other| other.query_drop(&kill));
            if let Err(error) = killed {
                tracing::warn!("cannot cancel the statement: {}", describe(&error));
            }
        })
    }

    fn reopener(&self) -> Reopen {
        let second_options = self.second_options.clone();
        Box::new(move || {
            let connection = Conn::new(second_options.clone()).map_err(failure)?;
            Ok(Box::new(Self { connection, second_options }))
        })
    }
}

/// With no handler, the driver would send an empty file, and the load would succeed.
fn no_files() -> LocalInfileHandler {
    LocalInfileHandler::new(|_, _| Err(io::Error::other("the server asked for a file")))
}

fn failure(error: mysql::Error) -> Failure {
    match error {
        mysql::Error::MySqlError(mysql::MySqlError { code, state, message }) => {
            Failure::Statement { code, state, message }
        }
        error => Failure::Fatal(format!("lost the connection to the server: {}", describe(&error))),
    }
}

/// The driver's own text wraps each cause in the name of its variant.
fn describe(error: &mysql::Error) -> String {
    match error {
        mysql::Error::IoError(cause) => cause.to_string(),
        mysql::Error::CodecError(cause) => cause.to_string(),
        mysql::Error::MySqlError(cause) => cause.to_string(),
        mysql::Error::DriverError(mysql::DriverError::CouldNotConnect(Some((_, cause, _)))) => {
            cause.clone()
        }
        error => error.to_string(),
    }
}

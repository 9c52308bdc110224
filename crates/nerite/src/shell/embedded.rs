//! Runs the shell's statements on an engine in this process. No port is opened.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use futures::{StreamExt, stream};
use nerite_engine::{Engine, EngineConfig, Response, Rows, Session};
use nerite_types::text::ColumnText;
use nerite_types::{Error, SqlType};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::backend::{Backend, Cancel, Heading, Outcome, Records, Reopen, RowSink, SendFile};
use crate::failure::Failure;

const PARTS_AHEAD_MAX: usize = 8;

pub struct Embedded {
    session: Session,
    engine: Arc<Engine>,
    runtime: Runtime,
    /// Whether the engine stops with this session.
    is_first: bool,
}

impl Embedded {
    pub fn open(
        folder: &Path,
        config: EngineConfig,
        database: Option<String>,
    ) -> Result<Self, Failure> {
        let mut first = Self::connect(Engine::open(folder, config).map_err(Failure::fatal)?, true)?;
        if let Some(name) = database {
            first.runtime.block_on(first.session.enter(&name)).map_err(Failure::of_statement)?;
        }
        Ok(first)
    }

    fn connect(engine: Arc<Engine>, is_first: bool) -> Result<Self, Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { session: engine.connect_as_root(), engine, runtime, is_first })
    }

    /// With no server, nothing is left to run them.
    fn warn_of_unfinished_jobs(&mut self) -> Result<(), Failure> {
        let mut jobs = Records::default();
        self.execute("SHOW LANCE INDEX JOBS", &mut jobs)?;
        for job in &jobs.rows {
            if let (Some(id), Some("PENDING" | "RUNNING" | "COMMITTING")) =
                (job.get("JobId"), job.get("State").map(String::as_str))
            {
                writeln!(
                    io::stderr(),
                    "Warning: index job {id} is unfinished, and goes on when the folder is next \
                     opened; to finish it, run WAIT LANCE INDEX JOB {id}"
                )?;
            }
        }
        Ok(())
    }
}

impl Backend for Embedded {
    fn execute(&mut self, sql: &str, sink: &mut dyn RowSink) -> Result<Outcome, Failure> {
        let Some(statement) = self.session.script(sql).next() else {
            return Ok(Outcome::Done { affected_rows: 0 });
        };
        let statement = statement.map_err(Failure::of_statement)?;
        self.runtime.block_on(async {
            match self.session.execute(statement).await.map_err(Failure::of_statement)? {
                Response::Done { affected_rows, .. } => Ok(Outcome::Done { affected_rows }),
                Response::Rows(rows) => fill(sink, rows).await.map(|()| Outcome::Rows),
            }
        })
    }

    fn load(&mut self, sql: &str, send: SendFile) -> Result<(u64, String), Failure> {
        let statement = self
            .session
            .script(sql)
            .next()
            .ok_or_else(|| Failure::fatal("there is no statement"))?;
        let (parts, received) = mpsc::channel(PARTS_AHEAD_MAX);
        let sender = thread::spawn(move || {
            let mut out = PartWriter(parts);
            // Only an empty part ends the file, so a failure or a panic here loads nothing.
            send(&mut out).is_ok() && out.0.blocking_send(Vec::new()).is_ok()
        });
        let body = stream::try_unfold(received, |mut received| async {
            let part: Vec<u8> =
                received.recv().await.ok_or_else(|| Error::invalid("the file was cut off"))?;
            Ok((!part.is_empty()).then(|| (part.into(), received)))
        });
        let outcome = statement.and_then(|statement| {
            self.runtime.block_on(self.session.execute_with_file(statement, body.boxed()))
        });
        sender.join().map_err(|_| Failure::fatal("the file could not be read"))?;
        match outcome.map_err(Failure::of_statement)? {
            Response::Done { affected_rows, info } => Ok((affected_rows, info)),
            Response::Rows(_) => Err(Failure::fatal("a load gave rows")),
        }
    }

    fn warnings(&mut self) -> Result<Vec<String>, Failure> {
        Ok(self.session.warnings().into_iter().map(|warning| warning.0).collect())
    }

    fn canceller(&self) -> Cancel {
        let canceller = self.session.canceller();
        Box::new(move || canceller.cancel())
    }

    fn reopener(&self) -> Reopen {
        let engine = Arc::clone(&self.engine);
        Box::new(move || Ok(Box::new(Self::connect(engine, false)?)))
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if self.is_first {
            // The jobs are safe whether or not this can be said.
            let _ = self.warn_of_unfinished_jobs();
            self.engine.shut_down();
        }
    }
}

struct PartWriter(mpsc::Sender<Vec<u8>>);

impl Write for PartWriter {
    /// What a failed load no longer reads is dropped, as a server would drop it.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            let _ = self.0.blocking_send(bytes.to_vec());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn fill(sink: &mut dyn RowSink, mut rows: Rows) -> Result<(), Failure> {
    sink.start(&mut rows.columns.iter().map(|column| Heading {
        name: column.name.clone(),
        is_numeric: column.ty.is_numeric() || column.ty == SqlType::Boolean,
        is_json: column.ty.is_json(),
    }));
    while let Some(batch) = rows.next_batch().await.map_err(Failure::of_statement)? {
        let texts = (batch.columns().iter().zip(&rows.columns))
            .map(|(array, column)| ColumnText::new(array, &column.ty))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Failure::of_statement)?;
        for row in 0..batch.num_rows() {
            sink.push(&mut texts.iter().map(|text| text.get(row)))?;
        }
    }
    Ok(())
}

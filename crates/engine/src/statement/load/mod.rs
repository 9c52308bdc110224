//! Loads: the rows that a client sends, into one table, in one commit or in two phases.
//!
//! Invariants:
//! - A load's label is committed with its rows. Until then only this process knows of it, so a load
//!   that fails, is cut off or is killed leaves nothing and frees its label.
//! - The rows can be read only once, so a load is never run again as an INSERT may be.

mod feed;
mod plan;
mod second_phase;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{FutureExt, StreamExt, stream};
use nerite_binder::{References, TableName};
use nerite_catalog::{CATALOG_NAME, Change, MICROS_PER_SECOND, new_write_id, now};
use nerite_ingest::{Body, Options, Spooled};
use nerite_syntax::ast::{self, LoadColumn, PartitionNames, Statement, TransferStatement, Write};
use nerite_system::LoadRecord;
use nerite_types::{Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;

use self::plan::LoadPlan;
use self::tally::Tally;
use super::Run;
use crate::access::Privilege;
use crate::loads::{Claim, LoadName, Running};
use crate::response::Done;
use crate::{LoadReport, LoadRequest};

/// A prepared load waits this long for its commit, or for its own timeout if that is longer.
const PREPARED_SECONDS_MIN: u64 = 3600;

pub(crate) struct LoadJob {
    table: TableName,
    options: Vec<(String, String)>,
    /// What LOAD DATA says in clauses, and Stream Load in options.
    columns: Vec<LoadColumn>,
    partitions: Option<PartitionNames>,
    /// `None` for LOAD DATA, whose bad rows are warnings.
    error_log_url: Option<String>,
}

/// What is known of a load so far, whether or not it succeeds.
struct Progress {
    report: LoadReport,
    tally: Tally,
    received_bytes: Arc<AtomicU64>,
    claim: Option<Claim>,
}

impl LoadJob {
    pub(crate) fn stream_load(
        LoadRequest { database, table, options, error_log_url }: LoadRequest,
    ) -> Self {
        let table = TableName { catalog: CATALOG_NAME.to_owned(), database, name: table };
        Self {
            table,
            options,
            columns: Vec::new(),
            partitions: None,
            error_log_url: Some(error_log_url),
        }
    }
}

impl Run {
    pub(crate) async fn load(mut self, job: LoadJob, body: Body) -> LoadReport {
        let mut progress = self.begin_load(&job.table);
        let url = job.error_log_url.clone();
        let outcome = self.try_load(job, body, &mut progress).boxed().await;
        self.end_report(progress, &outcome, url)
    }

    pub(crate) async fn load_data(mut self, statement: Statement, body: Body) -> Result<Done> {
        self.check_fits_transaction(&statement)?;
        let not_a_load = || Error::internal("a file came with a statement that takes none");
        let Statement::Transfer(statement) = statement else { return Err(not_a_load()) };
        let TransferStatement::LoadData(ast::LoadData {
            table,
            partitions,
            columns,
            properties,
            ..
        }) = *statement
        else {
            return Err(not_a_load());
        };
        let table = self.state.place.table_name(&table, &self.snapshot)?;
        let mut progress = self.begin_load(&table);
        let job = LoadJob { table, options: properties, columns, partitions, error_log_url: None };
        let outcome = self.try_load(job, body, &mut progress).boxed().await;
        if outcome.is_ok() {
            self.session.warn(progress.tally.warnings());
        }
        let record = self.end_report(progress, &outcome, None).record;
        outcome?;
        let (total, skipped, warnings) =
            (record.total_rows(), record.filtered_rows, self.session.warning_count());
        let info =
            format!("Records: {total}  Deleted: 0  Skipped: {skipped}  Warnings: {warnings}");
        Ok(Done { affected_rows: record.loaded_rows, info })
    }

    /// An ordinary INSERT, which may read its source twice, and so waits for all of it.
    pub(crate) async fn insert_from_stream(
        mut self,
        write: Box<Write>,
        body: Body,
    ) -> Result<LoadReport> {
        let name = self.state.place.table_name(&write.table, &self.snapshot)?;
        let references = References::of_write(&write, &self.snapshot, &self.state.place);
        if write.as_insert().is_none()
            || !references.table_functions.iter().any(|call| call.name == "http_stream")
        {
            return Err(Error::invalid("sql must be one INSERT .. SELECT .. FROM http_stream(..)"));
        }
        let mut progress = self.begin_load(&name);
        if let Some(label) = write.as_insert().and_then(|insert| insert.label.clone()) {
            progress.report.record.label = label;
        }
        let inserting = async {
            self.loadable(&name)?;
            self.apply_hints(&references.set_vars)?;
            let _timer =
                self.timer(self.state.variables.count("insert_timeout"), "SET insert_timeout");
            let body = self.watched(body, &progress.received_bytes);
            self.upload = Some(Spooled::of(body, &self.engine().resources.spill_folder).await?);
            self.snapshot = self.engine().catalog.snapshot();
            self.write(write, name, references).boxed().await
        };
        let outcome = inserting.await.map(|done| progress.tally.loaded_rows = done.affected_rows);
        progress
            .tally
            .notes
            .extend(self.session.warnings().into_iter().take(1).map(|warning| warning.0));
        Ok(self.end_report(progress, &outcome, None))
    }

    fn begin_load(&self, table: &TableName) -> Progress {
        let caller = &self.session.caller;
        let record = LoadRecord {
            id: new_write_id(),
            label: uuid::Uuid::new_v4().to_string(),
            database: table.database.clone(),
            table: table.name.clone(),
            user: caller.identity.name.clone(),
            address: caller.address.clone(),
            started_at: now(),
            ..LoadRecord::default()
        };
        let (tally, received_bytes, claim) = Default::default();
        Progress {
            report: LoadReport { record, is_two_phase: false, existing: None },
            tally,
            received_bytes,
            claim,
        }
    }

    async fn try_load(&mut self, job: LoadJob, body: Body, progress: &mut Progress) -> Result<()> {
        let (name, report) = (job.table.clone(), &mut progress.report);
        let mut options = Options::new("a load", &job.options)?;
        // These come first, since even a reply to a failure repeats them.
        let label = options.take("label").filter(|label| !label.is_empty());
        report.record.label = label.clone().unwrap_or_else(|| report.record.label.clone());
        report.record.comment = options.take("comment").unwrap_or_default();
        report.is_two_phase = options.flag("two_phase_commit")?.unwrap_or(false);
        let table = self.loadable(&name)?;
        let plan = LoadPlan::of(job, options, &mut self.state.variables)?;
        let (id, label) = (report.record.id, report.record.label.clone());
        let running = Running {
            id,
            table: name.name.clone(),
            interrupt: Arc::downgrade(&self.interrupt),
            ended: CancellationToken::new(),
        };
        let engine = self.engine();
        progress.claim =
            Some(engine.loads.claim(&engine.catalog, &name.database, &label, running)?);

        let _timer = self.timer(plan.timeout_seconds, "the option timeout");
        let body = self.watched(body, &progress.received_bytes);
        let staged =
            self.stage_load(&plan, &table, body, report.is_two_phase, &mut progress.tally).await?;
        let database = name.database;
        let outcome = if report.is_two_phase {
            let locked = self.interrupt.guard(engine.storage.lock(&[table])).await?;
            let seconds = plan.timeout_seconds.clamp(PREPARED_SECONDS_MIN, u32::MAX.into());
            let expires_at = now() + seconds as i64 * MICROS_PER_SECOND;
            engine.storage.prepare(locked, staged, database, (id, label), expires_at).await
        } else {
            // With no label to keep, small loads can share a commit.
            let also = Vec::from_iter((!plan.is_grouped).then_some(Change::UseLabel {
                database,
                label,
                id,
            }));
            engine.storage.commit(staged, also, self.interrupt.raised()).await
        };
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Conflict => error.with_hint("nothing was loaded, so send the data again"),
            _ => error,
        })
    }

    fn loadable(&self, name: &TableName) -> Result<Arc<nerite_catalog::Table>> {
        self.require(name.access(Privilege::Load))?;
        if !name.is_internal() {
            return Err(
                Error::unsupported("a load into a Lance table").with_hint("use INSERT .. SELECT")
            );
        }
        self.written_table(name).cloned()
    }

    /// Counts the bytes, and fails once the load is interrupted, which frees the thread that waits for them.
    fn watched(&self, body: Body, received_bytes: &Arc<AtomicU64>) -> Body {
        let state = (body, Arc::clone(&self.interrupt), Arc::clone(received_bytes));
        let parts = stream::try_unfold(state, |(mut body, interrupt, received_bytes)| async move {
            let Some(bytes) = interrupt.guard(body.next().map(Option::transpose)).await? else {
                return Ok(None);
            };
            received_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Ok(Some((bytes, (body, interrupt, received_bytes))))
        });
        parts.boxed()
    }

    fn end_report(
        &self,
        progress: Progress,
        outcome: &Result<()>,
        error_log_url: Option<String>,
    ) -> LoadReport {
        let Progress { mut report, tally, received_bytes, claim } = progress;
        let (engine, record) = (self.engine(), &mut report.record);
        tally.fill(record, outcome);
        match outcome {
            Ok(()) => self.interrupt.meter.add_rows(record.loaded_rows),
            Err(error) => self.interrupt.meter.note_failure(error),
        }
        (record.received_bytes, record.finished_at) =
            (received_bytes.load(Ordering::Relaxed), now());
        if let (Some(url), Some(log)) = (error_log_url, tally.error_log()) {
            record.error_url = Some(url + &engine.loads.keep_error_log(log));
        }
        match outcome.as_ref().map_err(Error::kind) {
            Err(ErrorKind::LabelUsed) => {
                drop(claim);
                let found = engine.loads.find(
                    &engine.catalog,
                    &record.database,
                    &LoadName::Label(record.label.clone()),
                );
                report.existing =
                    Some(found.ok().flatten().map_or(crate::LoadState::Running, |found| found.1));
            }
            // Whoever may not load a table may not fill its history either.
            Err(ErrorKind::NoPrivilege) => {}
            ended => {
                if ended.is_err() && claim.is_some() {
                    engine.loads.note_aborted(record.id, &record.database, &record.label);
                }
                engine.loads.note_ended(record.cut_short());
            }
        }
        report
    }
}

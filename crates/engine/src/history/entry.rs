//! Makes a statement's record, however it ends.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use nerite_binder::Place;
use nerite_catalog::{Micros, now};
use nerite_system::{StatementKind, StatementRecord};
use nerite_types::{Error, Result};

use super::Meter;
use crate::connections::kept_text;
use crate::response::Done;
use crate::session::SessionCore;

const MESSAGE_BYTES_MAX: usize = 1 << 10;
/// A statement that succeeds sooner is logged only at the level `debug`.
const SLOW_MICROS: u64 = 1_000_000;

/// It is recorded when it is dropped, as a fault unless it has been closed.
pub(crate) struct OpenEntry {
    session: Arc<SessionCore>,
    meter: Arc<Meter>,
    kind: StatementKind,
    text: String,
    place: Place,
    started_at: Micros,
    began: Instant,
    outcome: Option<Result<()>>,
}

impl OpenEntry {
    pub(crate) fn new(
        session: &Arc<SessionCore>,
        meter: &Arc<Meter>,
        kind: StatementKind,
        text: &str,
    ) -> Self {
        Self {
            place: session.state.lock().place.clone(),
            session: Arc::clone(session),
            meter: Arc::clone(meter),
            kind,
            text: kept_text(text).to_owned(),
            started_at: now(),
            began: Instant::now(),
            outcome: None,
        }
    }

    pub(crate) fn close(mut self, outcome: &Result<Done>) {
        let written = outcome.as_ref().map(|done| self.meter.add_rows(done.affected_rows));
        self.outcome = Some(written.map_err(Error::clone));
    }

    fn record(&mut self) -> StatementRecord {
        let (meter, caller) = (&self.meter, &self.session.caller);
        let outcome = self.outcome.take();
        let outcome = outcome.unwrap_or_else(|| Err(Error::internal("the statement was cut off")));
        let failure = outcome.err().or_else(|| meter.failure.get().cloned());
        // A message or an operator may quote the statement.
        let is_secret = nerite_syntax::may_hold_a_secret(&self.text);
        let shown = |error: Error| {
            let message = match (is_secret, error.message()) {
                (true, _) => "not kept, since the statement may hold a secret",
                (false, whole) => &whole[..whole.floor_char_boundary(MESSAGE_BYTES_MAX)],
            };
            Error::new(error.kind(), message)
        };
        let mut profile = meter.take_profile();
        if is_secret {
            profile.iter_mut().for_each(|operator| operator.detail = String::new());
        }
        StatementRecord {
            query_id: meter.query_id.clone(),
            connection_id: self.session.connection.id,
            user: caller.identity.name.clone(),
            address: caller.address.clone(),
            catalog: self.place.catalog().to_owned(),
            database: self.place.database().map(str::to_owned),
            kind: self.kind,
            text: nerite_syntax::masked(&self.text),
            started_at: self.started_at,
            micros: self.began.elapsed().as_micros() as u64,
            rows: meter.rows.load(Ordering::Relaxed),
            peak_memory_bytes: meter.memory.peak_bytes() as u64,
            failure: failure.map(shown),
            profile,
        }
    }
}

impl Drop for OpenEntry {
    fn drop(&mut self) {
        let record = self.record();
        log(&record);
        self.session.engine.statement_counts.add(&record);
        self.session.engine.history.add(self.session.caller.id, record);
    }
}

/// The query id comes from the span that it is called in.
fn log(record: &StatementRecord) {
    macro_rules! at {
        ($level:ident) => {
            tracing::$level!(
                target: "nerite::statements",
                user = record.user,
                database = record.database,
                state = record.state(),
                duration_ms = record.milliseconds(),
                rows = record.rows,
                peak_memory_bytes = record.peak_memory_bytes,
                error = record.failure.as_ref().map(Error::message),
                statement = record.text,
                "a statement ended"
            )
        };
    }
    if record.failure.is_some() || record.micros >= SLOW_MICROS { at!(info) } else { at!(debug) }
}

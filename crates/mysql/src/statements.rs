//! The prepared statements of one connection, and what the protocol keeps between their runs.

use std::collections::HashMap;

use nerite_engine::{Literal, Prepared};
use nerite_types::{Error, ErrorKind, Result};

use crate::command::malformed;
use crate::parameters::{ParameterType, read_values};
use crate::result_set::ResultSet;

const STATEMENTS_MAX: usize = 4096;
/// For the statements' texts, and the parameters that were sent ahead, together.
const KEPT_BYTES_MAX: usize = 64 << 20;
/// Each holds its query's memory and Python workers.
const CURSORS_MAX: usize = 16;
/// MariaDB's clients name the statement that was prepared last so.
const LAST_PREPARED: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Statements {
    last_id: u32,
    /// What [`LAST_PREPARED`] stands for.
    last_prepared: Option<u32>,
    open: HashMap<u32, Open>,
    kept_bytes: usize,
}

/// The values that came before the run, by their parameter's position.
type SentAhead = HashMap<usize, Vec<u8>>;

pub(crate) struct Open {
    pub prepared: Prepared,
    pub cursor: Option<ResultSet>,
    types: Vec<ParameterType>,
    sent_ahead: SentAhead,
    /// Sending ahead has no reply, so its failure waits for the run.
    failure: Option<Error>,
}

impl Statements {
    pub fn add(&mut self, prepared: Prepared) -> Result<(u32, &Prepared)> {
        if self.open.len() >= STATEMENTS_MAX
            || self.kept_bytes + prepared.text_bytes() > KEPT_BYTES_MAX
        {
            return Err(too_much());
        }
        self.kept_bytes += prepared.text_bytes();
        self.last_id = self.last_id % (LAST_PREPARED - 1) + 1;
        while self.open.contains_key(&self.last_id) {
            self.last_id = self.last_id % (LAST_PREPARED - 1) + 1;
        }
        self.last_prepared = Some(self.last_id);
        let (cursor, types, sent_ahead, failure) = Default::default();
        let open = Open { prepared, cursor, types, sent_ahead, failure };
        Ok((self.last_id, &self.open.entry(self.last_id).or_insert(open).prepared))
    }

    /// A client may send a run right behind its PREPARE. If that fails, no older statement may run.
    pub fn forget_last_prepared(&mut self) {
        self.last_prepared = None;
    }

    fn real_id(&self, id: u32) -> u32 {
        self.last_prepared.filter(|_| id == LAST_PREPARED).unwrap_or(id)
    }

    pub fn get(&mut self, id: u32) -> Result<&mut Open> {
        let id = self.real_id(id);
        self.open.get_mut(&id).ok_or_else(|| {
            let message = format!("Unknown prepared statement handler ({id}); prepare it again");
            Error::new(ErrorKind::UnknownStatement, message)
        })
    }

    pub fn send_ahead(&mut self, id: u32, position: usize, bytes: &[u8]) {
        let has_room = self.kept_bytes + bytes.len() <= KEPT_BYTES_MAX;
        let Ok(open) = self.get(id) else { return };
        if position >= open.prepared.parameter_count {
            open.failure = Some(malformed("COM_STMT_SEND_LONG_DATA names no parameter"));
        } else if !has_room {
            open.failure = Some(too_much());
        } else {
            open.sent_ahead.entry(position).or_default().extend_from_slice(bytes);
            self.kept_bytes += bytes.len();
        }
    }

    /// The values of a run, from its packet and from what was sent ahead.
    pub fn values(&mut self, id: u32, body: &[u8]) -> Result<Vec<Literal>> {
        let (sent_ahead, failure) = self.rewind(id)?;
        let open = self.get(id)?;
        let values = read_values(body, open.prepared.parameter_count, &mut open.types, sent_ahead);
        failure.map_or(values, Err)
    }

    pub fn check_room_for_cursor(&self) -> Result<()> {
        if self.open.values().filter(|open| open.cursor.is_some()).count() < CURSORS_MAX {
            return Ok(());
        }
        let message = format!("a connection can have {CURSORS_MAX} cursors open; close one");
        Err(Error::new(ErrorKind::Limit, message))
    }

    pub fn reset(&mut self, id: u32) -> Result<()> {
        self.rewind(id).map(drop)
    }

    pub fn close(&mut self, id: u32) {
        let id = self.real_id(id);
        if self.reset(id).is_ok()
            && let Some(closed) = self.open.remove(&id)
        {
            self.kept_bytes -= closed.prepared.text_bytes();
        }
    }

    /// Closes its cursor, and takes what was sent ahead.
    fn rewind(&mut self, id: u32) -> Result<(SentAhead, Option<Error>)> {
        let open = self.get(id)?;
        open.cursor = None;
        let (sent_ahead, failure) = (std::mem::take(&mut open.sent_ahead), open.failure.take());
        self.kept_bytes -= sent_ahead.values().map(Vec::len).sum::<usize>();
        Ok((sent_ahead, failure))
    }
}

fn too_much() -> Error {
    let message = format!(
        "a connection can keep {STATEMENTS_MAX} prepared statements, with {} MiB of text and \
         parameters; close some",
        KEPT_BYTES_MAX >> 20
    );
    Error::new(ErrorKind::Limit, message)
}

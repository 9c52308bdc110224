//! What a session keeps between calls.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;
use nerite_engine::{Literal, Prepared, Session};
use nerite_types::{Error, ErrorKind, Result};

use crate::encode::Outcome;

const UNFETCHED_MAX: usize = 16;
const STATEMENTS_MAX: usize = 4096;
/// For the texts of a session's prepared statements, and the values bound to them, together.
const KEPT_BYTES_MAX: usize = 64 << 20;

pub(crate) struct Client {
    pub session: Session,
    pub statements: Statements,
    /// Oldest first.
    unfetched: VecDeque<(Bytes, Outcome)>,
}

#[derive(Default)]
pub(crate) struct Statements(HashMap<Bytes, Statement>);

pub(crate) struct Statement {
    pub prepared: Prepared,
    pub values: Vec<Literal>,
    value_bytes: usize,
}

impl AsRef<Session> for Client {
    fn as_ref(&self) -> &Session {
        &self.session
    }
}

impl Client {
    pub fn new(session: Session) -> Self {
        Self { session, statements: Statements::default(), unfetched: VecDeque::new() }
    }

    /// Gives its ticket. The oldest result makes room, since a client need not fetch any.
    pub fn keep(&mut self, outcome: Outcome) -> Bytes {
        if self.unfetched.len() >= UNFETCHED_MAX {
            self.unfetched.pop_front();
        }
        let ticket = new_handle();
        self.unfetched.push_back((ticket.clone(), outcome));
        ticket
    }

    pub fn fetch(&mut self, ticket: &[u8]) -> Result<Outcome> {
        let position = self.unfetched.iter().position(|(kept, _)| kept == ticket);
        let Some((_, outcome)) = position.and_then(|at| self.unfetched.remove(at)) else {
            let message = format!(
                "the result was fetched already, or {UNFETCHED_MAX} later ones took its place; \
                 run the query again"
            );
            return Err(Error::new(ErrorKind::UnknownStatement, message));
        };
        Ok(outcome)
    }
}

impl Statements {
    pub fn add(&mut self, prepared: Prepared) -> Result<Bytes> {
        self.check_room(1, prepared.text_bytes())?;
        let handle = new_handle();
        self.0.insert(handle.clone(), Statement { prepared, values: Vec::new(), value_bytes: 0 });
        Ok(handle)
    }

    pub fn get(&mut self, handle: &[u8]) -> Result<&mut Statement> {
        self.0.get_mut(handle).ok_or_else(|| {
            Error::new(ErrorKind::UnknownStatement, "Unknown prepared statement; prepare it again")
        })
    }

    pub fn bind(&mut self, handle: &[u8], values: Vec<Literal>, value_bytes: usize) -> Result<()> {
        self.get(handle)?.value_bytes = 0;
        let room = self.check_room(0, value_bytes);
        let statement = self.get(handle)?;
        statement.values.clear();
        room?;
        (statement.values, statement.value_bytes) = (values, value_bytes);
        Ok(())
    }

    pub fn close(&mut self, handle: &[u8]) {
        self.0.remove(handle);
    }

    fn check_room(&self, statements: usize, bytes: usize) -> Result<()> {
        let kept = self.0.values().map(|kept| kept.prepared.text_bytes() + kept.value_bytes);
        if self.0.len() + statements <= STATEMENTS_MAX
            && kept.sum::<usize>() + bytes <= KEPT_BYTES_MAX
        {
            return Ok(());
        }
        let message = format!(
            "a session can keep {STATEMENTS_MAX} prepared statements, with {} MiB of text and \
             parameters; close some",
            KEPT_BYTES_MAX >> 20
        );
        Err(Error::new(ErrorKind::Limit, message))
    }
}

fn new_handle() -> Bytes {
    Bytes::copy_from_slice(&rand::random::<[u8; 16]>())
}

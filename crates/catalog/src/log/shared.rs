//! The log on storage that another process may take over at any moment, while this one is paused at
//! any line.
//!
//! - A takeover is an entry, so the earlier writer finds its next number taken.
//! - Unless cleanup has since deleted that entry. Cleanup deletes older checkpoints first, so an
//!   entry counts only if its writer's own checkpoint is still there after it was created.
//! - A checkpoint could be created again too. It becomes its writer's own only if nothing newer is
//!   in the log after it was created. A listing may miss a newer one that is deleted meanwhile, so
//!   cleanup deletes the oldest first.
//! - An entry is never taken back, since it may be another's. A writer that cannot tell what became
//!   of one gives the log up. That includes one whose number is taken: a store that retried may
//!   have met the writer's own first try.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;

use nerite_types::{Error, ErrorKind, Result};

use super::Log;
use super::file::LogFile;
use crate::record::Record;
use crate::{Snapshot, Store};

pub(super) const TAKEN_OVER: &str = "another coordinator has taken over";
/// A try fails if the earlier writer is still cleaning up.
const TAKEOVERS_MAX: usize = 4;
/// How many races for a number one try may lose.
const RACES_MAX: usize = 256;
const READS_AT_ONCE: usize = 32;

impl Log {
    /// Set once the log has been given up, which is for good.
    pub(crate) fn loss(&self) -> Option<&Error> {
        self.loss.as_ref()
    }

    pub(super) fn take_over(store: &Arc<dyn Store>) -> Result<(Self, Snapshot)> {
        let attempt = || {
            let (mut log, mut state) = Self::read(Arc::clone(store))?;
            log.claim(&mut state)?;
            log.checkpoint_if_behind(&state)?;
            Ok((log, state))
        };
        (1..TAKEOVERS_MAX).fold(attempt(), |outcome, _| outcome.or_else(|_: Error| attempt()))
    }

    pub(super) fn append_shared(&mut self, records: &[Record]) -> Result<()> {
        match self.try_append(records)? {
            true => Ok(()),
            false => Err(self.give_up_in_doubt(TAKEN_OVER)),
        }
    }

    pub(super) fn give_up(&mut self, why: impl std::fmt::Display) -> Error {
        let message = format!("this node is no longer the coordinator: {why}");
        self.loss.get_or_insert(Error::new(ErrorKind::Cluster, message)).clone()
    }

    fn give_up_in_doubt(&mut self, why: impl std::fmt::Display) -> Error {
        self.in_doubt = true;
        self.give_up(why)
            .with_hint("the statement may or may not have taken effect; ask the new coordinator")
    }

    fn claim(&mut self, state: &mut Snapshot) -> Result<()> {
        let term = rand::random();
        for _ in 0..RACES_MAX {
            if self.try_append(&[Record::TakeOver { term }])? {
                return Ok(());
            }
            self.replay_some(state, self.last_number + 1)?;
        }
        Err(self.give_up("another one is still writing"))
    }

    /// `false` if the number is taken.
    fn try_append(&mut self, records: &[Record]) -> Result<bool> {
        let entry = LogFile::Entry(self.last_number + 1);
        let (name, base) = (entry.name(), LogFile::Checkpoint(self.base).name());
        let bytes = entry.encode(records)?;
        let doubt = match self.store.create(&name, &bytes) {
            Ok(()) => match self.store.read_range(&base, 0..1) {
                Ok(_) => {
                    self.advance(bytes.len());
                    return Ok(true);
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => TAKEN_OVER.to_owned(),
                Err(cause) => self.error("read", &base, &cause).to_string(),
            },
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            Err(cause) => self.error("write", &name, &cause).to_string(),
        };
        Err(self.give_up_in_doubt(doubt))
    }
}

/// The first few of `numbers`, each with its size in bytes.
pub(super) fn read_some_entries(
    store: &dyn Store,
    numbers: RangeInclusive<u64>,
) -> Result<Vec<(Vec<Record>, usize)>> {
    thread::scope(|scope| {
        let read = |number| scope.spawn(move || LogFile::Entry(number).read(store));
        let readers: Vec<_> = numbers.take(READS_AT_ONCE).map(read).collect();
        let results = readers.into_iter().map(|reader| reader.join());
        results.map(|read| read.map_err(|_| Error::internal("a thread panicked"))?).collect()
    })
}

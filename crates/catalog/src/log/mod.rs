//! The commit log: numbered entries, and checkpoints that stand for all entries up to a number.
//!
//! Invariants:
//! - An entry is committed once its file is durable, and is created only if its number is free.
//! - There is always a checkpoint, and the entries after the newest have no gaps.
//! - A file is deleted only once a durable checkpoint covers it.
//!
//! Nothing is skipped or repaired: what cannot be read stops start-up.

mod file;
mod shared;

use std::io;
use std::sync::Arc;

use nerite_types::{Error, ErrorKind, Result};

use self::file::LogFile;
use crate::record::Record;
use crate::{SEGMENT_FOLDER, Snapshot, Store, store_error};

pub(crate) const LOG_FOLDER: &str = "log";

/// A checkpoint is due after one entry for each so many bytes of the last, within these two bounds.
/// So its cost to each commit does not grow with the state, and a restart reads few files.
const CHECKPOINT_BYTES_PER_ENTRY: usize = 1 << 10;
pub(crate) const TAIL_ENTRIES_MIN: usize = 512;
const TAIL_ENTRIES_MAX: usize = 8192;
/// It is also due once the entries outweigh both this and the last checkpoint.
const TAIL_BYTES_MIN: usize = 8 << 20;

pub(crate) struct Log {
    store: Arc<dyn Store>,
    last_number: u64,
    /// The number of the checkpoint that this process last read or wrote.
    base: u64,
    /// What has been written since a checkpoint was last tried.
    tail_entries: usize,
    tail_bytes: usize,
    checkpoint_bytes: usize,
    /// A failed write may have left the next entry behind.
    in_doubt: bool,
    /// Why this process may no longer write to a shared log.
    loss: Option<Error>,
}

impl Log {
    /// Gives the log, ready for its next entry, and the state that it holds.
    pub(crate) fn open(store: Arc<dyn Store>) -> Result<(Self, Snapshot)> {
        let (log, state) =
            if store.is_shared() { Self::take_over(&store)? } else { Self::read(store)? };
        let position = Some(log.last_number);
        Ok((log, Snapshot { position, ..state }))
    }

    pub(crate) fn last_number(&self) -> u64 {
        self.last_number
    }

    fn read(store: Arc<dyn Store>) -> Result<(Self, Snapshot)> {
        // A process that was killed may have named its last entry without syncing the folder.
        store
            .sync(LOG_FOLDER)
            .map_err(|cause| store_error(store.as_ref(), "sync", LOG_FOLDER, &cause))?;
        let mut log = Self {
            store,
            last_number: 0,
            base: 0,
            tail_entries: 0,
            tail_bytes: 0,
            checkpoint_bytes: 0,
            in_doubt: false,
            loss: None,
        };
        let (mut newest_checkpoint, mut newest_entry) = (None, None);
        for file in log.files()? {
            match file {
                LogFile::Checkpoint(number) => {
                    newest_checkpoint = newest_checkpoint.max(Some(number));
                }
                LogFile::Entry(number) => newest_entry = newest_entry.max(Some(number)),
            }
        }
        let state = match newest_checkpoint {
            Some(checkpoint) => log.replay(checkpoint, newest_entry.unwrap_or(0))?,
            // Starting afresh would make orphans of the segments, and so delete them.
            None if newest_entry.is_some() || !log.list(SEGMENT_FOLDER)?.is_empty() => {
                let folder = log.store.locate(LOG_FOLDER);
                let message =
                    format!("{folder} has no checkpoint; restore the data folder from a backup");
                return Err(Error::new(ErrorKind::Storage, message));
            }
            None => {
                let empty = Snapshot::default();
                log.checkpoint(&empty)?;
                empty
            }
        };
        Ok((log, state))
    }

    /// Commits the records. After a failure they are not in the log, unless it [`Self::is_in_doubt`].
    pub(crate) fn append(&mut self, records: &[Record]) -> Result<()> {
        if self.store.is_shared() {
            return self.append_shared(records);
        }
        let entry = LogFile::Entry(self.last_number + 1);
        let name = entry.name();
        if self.in_doubt {
            self.retract(&name).map_err(|cause| self.error("delete", &name, &cause))?;
        }
        let bytes = entry.encode(records)?;
        let Err(cause) = self.store.create(&name, &bytes) else {
            self.advance(bytes.len());
            return Ok(());
        };
        let error = self.error("write", &name, &cause);
        if cause.kind() == io::ErrorKind::AlreadyExists {
            return Err(error.with_hint("another process has written to this log; restart Nerite"));
        }
        match self.retract(&name) {
            Ok(()) => Err(error),
            Err(_) => Err(error.with_hint(
                "the statement may still take effect if Nerite restarts before a write succeeds",
            )),
        }
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// `state` must be the state after the last entry. A failure only makes a restart slower.
    pub(crate) fn checkpoint_if_due(&mut self, state: &Snapshot) {
        // A standby must read the tail over the network, while clients wait.
        let entries_max = if self.store.is_shared() { TAIL_ENTRIES_MIN } else { TAIL_ENTRIES_MAX };
        let entries_due = (self.checkpoint_bytes / CHECKPOINT_BYTES_PER_ENTRY)
            .clamp(TAIL_ENTRIES_MIN, entries_max);
        let bytes_due = self.checkpoint_bytes.max(TAIL_BYTES_MIN);
        if self.tail_entries < entries_due && self.tail_bytes < bytes_due {
            return;
        }
        if let Err(error) = self.checkpoint_if_behind(state) {
            tracing::warn!("a checkpoint failed, and will be tried again later: {error}");
        }
    }

    pub(crate) fn checkpoint_if_behind(&mut self, state: &Snapshot) -> Result<()> {
        self.tail_bytes = 0;
        if std::mem::take(&mut self.tail_entries) == 0 { Ok(()) } else { self.checkpoint(state) }
    }

    fn checkpoint(&mut self, state: &Snapshot) -> Result<()> {
        let checkpoint = LogFile::Checkpoint(self.last_number);
        let name = checkpoint.name();
        let bytes = checkpoint.encode(state)?;
        self.checkpoint_bytes = bytes.len();
        self.store.create(&name, &bytes).map_err(|cause| self.error("write", &name, &cause))?;
        let mut files = self.files()?;
        if files.iter().any(|file| file.number() > self.last_number) && self.store.is_shared() {
            return Err(self.give_up(shared::TAKEN_OVER));
        }
        self.base = self.last_number;
        // Checkpoints go first, from the oldest: see `shared`.
        files.sort_by_key(|file| file.number());
        for file in &files {
            if matches!(file, LogFile::Checkpoint(number) if *number < self.base) {
                let name = file.name();
                self.store.delete(&name).map_err(|cause| self.error("delete", &name, &cause))?;
            }
        }
        let is_covered = |file: &LogFile| matches!(file, LogFile::Entry(at) if *at <= self.base);
        files.into_iter().filter(is_covered).for_each(|file| self.store.discard(&file.name()));
        Ok(())
    }

    fn replay(&mut self, checkpoint: u64, newest_entry: u64) -> Result<Snapshot> {
        let (mut state, size_bytes) = LogFile::Checkpoint(checkpoint).read(self.store.as_ref())?;
        (self.last_number, self.base, self.checkpoint_bytes) = (checkpoint, checkpoint, size_bytes);
        while self.last_number < newest_entry {
            self.replay_some(&mut state, newest_entry)?;
        }
        Ok(state)
    }

    /// Applies the next entry, and on shared storage some more, up to `last`.
    fn replay_some(&mut self, state: &mut Snapshot, last: u64) -> Result<()> {
        let (store, next) = (self.store.as_ref(), self.last_number + 1);
        let entries = match store.is_shared() {
            true => shared::read_some_entries(store, next..=last)?,
            false => vec![LogFile::Entry(next).read(store)?],
        };
        for (records, size_bytes) in entries {
            let entry = LogFile::Entry(self.last_number + 1);
            for record in records {
                record.apply(state).map_err(|cause| entry.damaged(self.store.as_ref(), cause))?;
            }
            self.advance(size_bytes);
        }
        Ok(())
    }

    fn advance(&mut self, entry_bytes: usize) {
        self.last_number += 1;
        self.tail_entries += 1;
        self.tail_bytes += entry_bytes;
    }

    /// Makes sure that an entry whose write failed cannot turn up at a restart.
    fn retract(&mut self, name: &str) -> io::Result<()> {
        let outcome = self.store.delete(name).and_then(|()| self.store.sync(LOG_FOLDER));
        self.in_doubt = outcome.is_err();
        outcome
    }

    fn files(&self) -> Result<Vec<LogFile>> {
        Ok(self.list(LOG_FOLDER)?.iter().filter_map(|name| LogFile::from_name(name)).collect())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.store.list(folder).map_err(|cause| self.error("list", folder, &cause))
    }

    fn error(&self, action: &str, name: &str, cause: &io::Error) -> Error {
        store_error(self.store.as_ref(), action, name, cause)
    }
}

//! What is kept of each statement once it has ended: a row of the history, a line of the log, and
//! its share of the metrics.

mod entry;
mod meter;

use std::collections::VecDeque;
use std::sync::Arc;

use nerite_catalog::UserId;
use nerite_system::StatementRecord;
use parking_lot::Mutex;

pub(crate) use self::entry::OpenEntry;
pub(crate) use self::meter::Meter;

const RECORDS_MAX: usize = 10_000;
const BYTES_MAX: usize = 16 << 20;

/// The latest statements, in memory.
#[derive(Default)]
pub(crate) struct History(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Oldest first, each with who ran it.
    records: VecDeque<(UserId, Arc<StatementRecord>)>,
    bytes: usize,
}

impl History {
    fn add(&self, user: UserId, record: StatementRecord) {
        let mut kept = self.0.lock();
        kept.bytes += bytes_of(&record);
        kept.records.push_back((user, Arc::new(record)));
        while kept.records.len() > RECORDS_MAX || kept.bytes > BYTES_MAX {
            let Some((_, oldest)) = kept.records.pop_front() else { break };
            kept.bytes -= bytes_of(&oldest);
        }
    }

    /// In the order that they ended.
    pub(crate) fn of(&self, is_shown: impl Fn(UserId) -> bool) -> Vec<Arc<StatementRecord>> {
        let kept = self.0.lock();
        let shown = kept.records.iter().filter(|(user, _)| is_shown(*user));
        shown.map(|(_, record)| Arc::clone(record)).collect()
    }
}

fn bytes_of(record: &StatementRecord) -> usize {
    let operators = record.profile.iter().map(|it| size_of_val(it) + it.detail.len());
    let message = record.failure.as_ref().map_or(0, |error| error.message().len());
    size_of_val(record) + record.text.len() + message + operators.sum::<usize>()
}

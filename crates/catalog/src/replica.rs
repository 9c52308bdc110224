//! How a worker comes by the snapshot that a statement was bound on: from an earlier one and the
//! entries since, or else whole.
//!
//! A replica condemns no file, so it deletes none. The coordinator's statement is what pins them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use nerite_types::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::{Function, FunctionId, Snapshot};

const JOURNAL_BYTES_MAX: usize = 16 << 20;
const SNAPSHOTS_MAX: usize = 16;

/// Each text is JSON, as in the log.
#[derive(Debug, Serialize, Deserialize)]
pub enum CatchUp {
    Entries(Vec<Arc<str>>),
    Whole(String),
}

/// The coordinator's latest entries, with no gap.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    entries: VecDeque<Arc<str>>,
    last_number: u64,
    bytes: usize,
}

impl Journal {
    pub(crate) fn push(&mut self, number: u64, records: &[Record]) {
        self.last_number = number;
        match serde_json::to_string(records) {
            Ok(entry) => {
                self.bytes += entry.len();
                self.entries.push_back(entry.into());
            }
            Err(_) => *self = Self::default(),
        }
        while self.bytes > JOURNAL_BYTES_MAX {
            self.bytes -= self.entries.pop_front().map_or(self.bytes, |entry| entry.len());
        }
    }

    /// Those after `held`, up to `wanted`.
    pub(crate) fn between(&self, held: u64, wanted: u64) -> Option<Vec<Arc<str>>> {
        if held == wanted {
            return Some(Vec::new());
        }
        let before_first = self.last_number - self.entries.len() as u64;
        let start = held.checked_sub(before_first)?;
        let entries = (held < wanted && wanted <= self.last_number)
            .then(|| self.entries.range(start as usize..(wanted - before_first) as usize))?;
        Some(entries.cloned().collect())
    }
}

/// A worker's latest snapshots, by position. They share most of their memory.
#[derive(Debug, Default)]
pub struct Replica(BTreeMap<u64, Arc<Snapshot>>);

impl Replica {
    /// The best one to start from for `position`.
    pub fn nearest(&self, position: u64) -> Option<Arc<Snapshot>> {
        self.0.range(..=position).next_back().map(|(_, snapshot)| Arc::clone(snapshot))
    }

    /// `news` leads from `held` to `position`.
    pub fn advance(
        &mut self,
        held: Option<Arc<Snapshot>>,
        position: u64,
        news: CatchUp,
    ) -> Result<Arc<Snapshot>> {
        if let Some(known) = self.0.get(&position) {
            return Ok(Arc::clone(known));
        }
        let mut state = match (news, held) {
            (CatchUp::Whole(state), _) => parse::<Snapshot>(&state)?,
            (CatchUp::Entries(entries), Some(held)) => {
                let mut state = Snapshot::clone(&held);
                for entry in entries {
                    for record in parse::<Vec<Record>>(&entry)? {
                        record.apply(&mut state)?;
                    }
                }
                state
            }
            (CatchUp::Entries(_), None) => return Err(Error::internal("entries lack their base")),
        };
        self.adopt_known_functions(&mut state);
        state.position = Some(position);
        if self.0.len() == SNAPSHOTS_MAX {
            self.0.pop_first();
        }
        Ok(Arc::clone(self.0.entry(position).or_insert(Arc::new(state))))
    }

    /// A package's unpacked folder goes when the package does, so a worker must not have two copies.
    fn adopt_known_functions(&self, state: &mut Snapshot) {
        let held = self.0.values().flat_map(|snapshot| snapshot.all_functions());
        let known: HashMap<FunctionId, &Arc<Function>> =
            held.map(|function| (function.id, function)).collect();
        let is_copy = |function: &Arc<Function>| {
            known.get(&function.id).is_some_and(|&first| !Arc::ptr_eq(first, function))
        };
        if !state.all_functions().any(is_copy) {
            return;
        }
        Arc::make_mut(&mut state.global_functions).adopt(&known);
        for database in state.databases.values_mut() {
            Arc::make_mut(&mut Arc::make_mut(database).functions).adopt(&known);
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(Error::internal)
}

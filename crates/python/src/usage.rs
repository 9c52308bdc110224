//! What one function has cost one statement, for EXPLAIN ANALYZE and warnings.

use std::fmt;
use std::time::Duration;

use nerite_types::Warning;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Handed to the user's code.
    rows: u64,
    round_trips: u64,
    /// Spent waiting for replies, added up over the workers.
    python_time: Duration,
    failed_rows: u64,
    first_failure: Option<String>,
}

impl Usage {
    pub(crate) fn add_round_trip(&mut self, rows: usize, time: Duration) {
        self.rows += rows as u64;
        self.round_trips += 1;
        self.python_time += time;
    }

    pub(crate) fn add_failed_rows(&mut self, count: u64, first: &str) {
        if count > 0 {
            self.failed_rows = self.failed_rows.saturating_add(count);
            self.first_failure.get_or_insert_with(|| first.to_owned());
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        self.round_trips += other.round_trips;
        self.python_time += other.python_time;
        self.add_failed_rows(other.failed_rows, other.first_failure.as_deref().unwrap_or_default());
    }

    /// At the rate so far. 0 before the first round trip.
    pub(crate) fn rows_in(&self, time: Duration) -> usize {
        let rows =
            (u128::from(self.rows) * time.as_nanos()).checked_div(self.python_time.as_nanos());
        usize::try_from(rows.unwrap_or(0)).unwrap_or(usize::MAX)
    }

    pub(crate) fn warning(self, function: &str) -> Option<Warning> {
        let (count, first) = (self.failed_rows, self.first_failure?);
        let rows = if count == 1 { "row" } else { "rows" };
        Some(Warning(format!(
            "Python function {function} failed on {count} {rows}, which gave NULL; the first: {first}"
        )))
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, round_trips, python_time, .. } = self;
        write!(out, "rows={rows}, round_trips={round_trips}, python_time={python_time:.2?}")?;
        match self.failed_rows {
            0 => Ok(()),
            failed => write!(out, ", failed_rows={failed}"),
        }
    }
}

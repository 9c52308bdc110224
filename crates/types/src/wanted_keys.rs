//! What the joins above a scan tell it as they run, so that it can pass over rows that match nothing.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Integers, dates or times, as the numbers that Arrow keeps. NULL is never among them.
pub trait KeySet: Debug + Send + Sync {
    /// It may be true by mistake, never false.
    fn may_have_any(&self, range: RangeInclusive<i64>) -> bool;
}

/// A row is wanted only if each of these columns of the scan has a value of its set.
#[derive(Debug)]
pub struct WantedKeys(pub Vec<(usize, Arc<dyn KeySet>)>);

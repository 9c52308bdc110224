//! The memory that the functions running at one moment may fill between them. A function can make
//! far more than it is given, as `repeat` and `array_range` do, and no operator counts that.
//!
//! The bound is the process's own, since functions also run in loads and while a statement is bound.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nerite_types::{Error, ErrorKind, Result};

/// An ordinary batch takes less, and is never refused.
const FREE_BYTES: usize = 4 << 20;
const STEP_BYTES: usize = 1 << 20;

static BYTES_MAX: AtomicUsize = AtomicUsize::new(usize::MAX);
static TAKEN_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What the innermost call on this thread has taken, if there is one.
    static OWN_BYTES: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn limit_function_memory(bytes_max: usize) {
    BYTES_MAX.store(bytes_max, Relaxed);
}

/// Lasts as long as one call of a function on one batch.
pub(crate) struct Allowance {
    outer_bytes: Option<usize>,
}

impl Allowance {
    pub fn open() -> Self {
        Self { outer_bytes: OWN_BYTES.replace(Some(0)) }
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        if let Some(bytes @ 1..) = OWN_BYTES.replace(self.outer_bytes) {
            TAKEN_BYTES.fetch_sub(bytes, Relaxed);
        }
    }
}

/// Fails unless the running function may hold this many bytes in all.
#[inline]
pub(crate) fn check_memory(bytes: usize) -> Result<()> {
    if bytes <= FREE_BYTES { Ok(()) } else { take(bytes) }
}

fn take(bytes: usize) -> Result<()> {
    let _for_this_check = OWN_BYTES.get().is_none().then(Allowance::open);
    let (own, bytes_max) = (OWN_BYTES.get().unwrap_or(0), BYTES_MAX.load(Relaxed));
    if bytes <= own {
        return Ok(());
    }
    let more = (bytes - own).max(STEP_BYTES);
    let grown = |taken: usize| taken.checked_add(more).filter(|total| *total <= bytes_max);
    if TAKEN_BYTES.fetch_update(Relaxed, Relaxed, grown).is_ok() {
        OWN_BYTES.set(Some(own + more));
        return Ok(());
    }
    let message = format!(
        "a function needs over {} MiB for one batch of rows, and all running functions share {} MiB \
         of the memory limit",
        bytes >> 20,
        bytes_max >> 20
    );
    Err(Error::new(ErrorKind::Limit, message)
        .with_hint("make shorter values, or raise --memory-limit"))
}

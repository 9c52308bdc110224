//! The allocator, and how much freed memory it may hold on to.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Huge pages, and memory that is kept for a second after it is freed, make queries faster, and
/// cost a few hundred megabytes. A smaller limit has no room for that.
const ROOMY_BYTES_MIN: u64 = 1 << 30;
/// `mi_option_purge_delay` in `mimalloc.h`, which the crate does not export.
const PURGE_DELAY_OPTION: c_int = 15;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
}

pub fn fit_to(memory_limit_bytes: Option<u64>) {
    if memory_limit_bytes.unwrap_or_else(nerite_engine::default_memory_limit) < ROOMY_BYTES_MIN {
        // SAFETY: both take only numbers, and may be called at any time.
        unsafe {
            mi_option_set(PURGE_DELAY_OPTION, 0);
            libc::prctl(
                libc::PR_SET_THP_DISABLE,
                1 as c_long,
                0 as c_long,
                0 as c_long,
                0 as c_long,
            );
        }
    }
}

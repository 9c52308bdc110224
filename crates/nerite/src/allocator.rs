//! The allocator: where it wants huge pages, and how much freed memory it may hold on to.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{c_int, c_long};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// About what a processor's TLB covers with small pages. A hash table past this size gains from
/// huge ones. Other memory gains nothing, and a virtual machine can be very slow to supply them.
const LARGE_BLOCK_BYTES_MIN: usize = 16 << 20;
/// Huge pages, and memory that is kept for a second after it is freed, make queries faster, and
/// cost a few hundred megabytes. A smaller limit has no room for that.
const ROOMY_BYTES_MIN: u64 = 1 << 30;
/// `mi_option_purge_delay` in `mimalloc.h`, which the crate does not export.
const PURGE_DELAY_OPTION: c_int = 15;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
}

struct Allocator;

// SAFETY: every call goes to mimalloc unchanged, and its result comes back unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        with_huge_pages_if_large(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        with_huge_pages_if_large(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        with_huge_pages_if_large(unsafe { MiMalloc.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

fn with_huge_pages_if_large(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BLOCK_BYTES_MIN && !block.is_null() {
        // Rounded outwards, so that the kernel can keep neighbours in one mapping.
        let lead = block.addr() % HUGE_PAGE_BYTES;
        let length = (lead + size).next_multiple_of(HUGE_PAGE_BYTES);
        // SAFETY: this advice changes no contents, and fails harmlessly where nothing is mapped.
        unsafe { libc::madvise(block.wrapping_sub(lead).cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

pub fn fit_to(memory_limit_bytes: Option<u64>) {
    if memory_limit_bytes.unwrap_or_else(nerite_engine::default_memory_limit) < ROOMY_BYTES_MIN {
        // SAFETY: it takes only numbers, and may be called at any time.
        unsafe { mi_option_set(PURGE_DELAY_OPTION, 0) };
        avoid_huge_pages();
    }
}

/// They also cost time where memory is used once, since the kernel clears each one whole.
pub fn avoid_huge_pages() {
    let (on, unused) = (1 as c_long, 0 as c_long);
    // SAFETY: this request takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
}

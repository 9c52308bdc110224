//! How much memory the server may use, and how it is shared out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const DEFAULT_PERCENT: u64 = 70;
/// For statements and the cache together. The rest is for what is not counted, such as batches on
/// their way between operators, and the gaps that evicted columns leave in the allocator's pages.
const COUNTED_PERCENT: u64 = 70;
const FUNCTION_PERCENT: u64 = 100 - COUNTED_PERCENT;
const LANCE_CACHE_PERCENT: u64 = 20;
/// Assumed if the system will not say.
const FALLBACK_BYTES: u64 = 4 << 30;
/// Where cgroups version 2 and version 1 are mounted, and the file that holds a limit there.
const CGROUP_LIMITS: [(&str, &str); 2] =
    [("/sys/fs/cgroup", "memory.max"), ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")];

pub(crate) struct MemoryBudget {
    /// Whatever statements take comes out of this.
    pub(crate) cache_bytes: u64,
    pub(crate) statement_bytes: u64,
    /// For what running functions make, on top of `statement_bytes`.
    pub(crate) function_bytes: u64,
    /// Taken out of `statement_bytes` when Lance is first used.
    pub(crate) lance_cache_bytes: u64,
    /// For each process that builds an index. Two run at once by default.
    pub(crate) index_worker_bytes: u64,
    /// Aggregate states are charged to their statements too. This bounds whatever else workers hold.
    pub(crate) python_bytes: u64,
}

impl MemoryBudget {
    pub(crate) fn new(limit_bytes: Option<u64>) -> Self {
        let limit_bytes = limit_bytes.unwrap_or_else(default_memory_limit);
        Self {
            cache_bytes: limit_bytes / 100 * COUNTED_PERCENT,
            statement_bytes: limit_bytes / 100 * COUNTED_PERCENT,
            function_bytes: limit_bytes / 100 * FUNCTION_PERCENT,
            lance_cache_bytes: limit_bytes / 100 * LANCE_CACHE_PERCENT,
            index_worker_bytes: limit_bytes / 2,
            python_bytes: limit_bytes,
        }
    }
}

pub fn default_memory_limit() -> u64 {
    available_bytes() / 100 * DEFAULT_PERCENT
}

fn available_bytes() -> u64 {
    // SAFETY: `sysconf` only reads a setting, and takes any name.
    let (pages, page_bytes) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let machine = match (u64::try_from(pages), u64::try_from(page_bytes)) {
        (Ok(pages), Ok(page_bytes)) => pages.saturating_mul(page_bytes),
        _ => FALLBACK_BYTES,
    };
    let files = limit_files(&fs::read_to_string("/proc/self/cgroup").unwrap_or_default());
    let limits = files.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    limits.fold(machine, u64::min)
}

/// Of the process's own group, such as a systemd unit's, and of each above it, up to a container's.
fn limit_files(groups: &str) -> BTreeSet<PathBuf> {
    let own = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("" | "memory", group) => Some(group),
        _ => None,
    });
    let groups = own.chain([""]).flat_map(|group| Path::new(group).ancestors());
    let files = |group| CGROUP_LIMITS.map(|(root, name)| Path::new(root).join(group).join(name));
    groups.flat_map(files).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_of_a_unit_and_of_its_slice_count() {
        let files = limit_files("3:cpu:/other\n0::/system.slice/nerite.service\n");
        let has = |path: &str| files.contains(&Path::new("/sys/fs/cgroup").join(path));
        assert!(has("system.slice/nerite.service/memory.max") && has("system.slice/memory.max"));
        assert!(has("memory.max") && has("memory/memory.limit_in_bytes"));
        assert!(!has("other/memory.max"));
    }
}

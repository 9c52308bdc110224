//! This process, under the names that Prometheus's own clients use.

use std::fs;

use prometheus_client::metrics::counter::ConstCounter;

use super::report::Report;

/// Whatever the system will not tell is left out.
pub(super) fn add_to(report: &mut Report) {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name: &str| {
        let text = status.lines().find_map(|line| line.strip_prefix(name))?;
        text.split_whitespace().next()?.parse::<u64>().ok()
    };
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as u64);
    let gauges = [
        ("process_resident_memory_bytes", "Resident memory", field("VmRSS:").map(|kib| kib << 10)),
        ("process_threads", "Threads", field("Threads:")),
        ("process_open_fds", "Open file descriptors", open_files),
    ];
    for (name, help, value) in gauges {
        value.inspect(|value| report.gauge(name, help, *value));
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    if unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) } == 0 {
        let seconds = time.tv_sec as f64 + time.tv_nsec as f64 / 1e9;
        report.add("process_cpu_seconds", "Processor time", ConstCounter::new(seconds));
    }
}

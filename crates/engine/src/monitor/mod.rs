//! What a node tells whoever watches it: whether it takes work, and its metrics.

mod process;
mod report;
mod statement_counts;

use std::collections::BTreeMap;

use nerite_catalog::jobs::State;
use nerite_cluster::Role;
use nerite_types::{Error, ErrorKind, Result};

use self::report::Report;
pub(crate) use self::statement_counts::StatementCounts;
use crate::drain::shutting_down;
use crate::resources::Resources;
use crate::{Engine, WorkerNode};

pub trait Monitored: Send + Sync {
    /// Says why, if the node should be sent no work.
    fn check_ready(&self) -> Result<()>;

    /// In the OpenMetrics text format. They hold no user's text.
    fn metrics(&self) -> String;
}

/// A server that waits for the lease.
pub struct Standby;

impl Monitored for Standby {
    fn check_ready(&self) -> Result<()> {
        Err(Error::new(ErrorKind::Cluster, "this node is a standby; use the coordinator"))
    }

    fn metrics(&self) -> String {
        Report::of(self, "standby").text()
    }
}

impl Monitored for WorkerNode {
    fn check_ready(&self) -> Result<()> {
        self.worker.problem().map_or(Ok(()), Err)
    }

    fn metrics(&self) -> String {
        let mut report = Report::of(self, "worker");
        add_resources(&mut report, &self.resources);
        report.text()
    }
}

impl Monitored for Engine {
    fn check_ready(&self) -> Result<()> {
        if self.is_draining() {
            return Err(shutting_down());
        }
        self.check_lease()
    }

    fn metrics(&self) -> String {
        let mut report = Report::of(self, "coordinator");
        self.statement_counts.add_to(&mut report);
        add_resources(&mut report, &self.resources);
        add_sessions(&mut report, self);
        add_catalog(&mut report, self);
        add_members(&mut report, self);
        report.text()
    }
}

fn add_resources(report: &mut Report, resources: &Resources) {
    let Resources { scans, python, statement_bytes, .. } = resources;
    let held = scans.memory().reserved();
    report.gauge("nerite_statement_memory_bytes", "Memory that statements hold", held as u64);
    let help = "The most that statements may hold";
    report.gauge("nerite_statement_memory_limit_bytes", help, *statement_bytes as u64);
    report.gauge("nerite_cache_bytes", "Decoded columns in the cache", scans.cached_bytes());
    let workers = python.workers();
    let idle = workers.iter().filter(|worker| worker.is_idle).count();
    let counts = [("idle", idle), ("busy", workers.len() - idle)];
    report.counts("nerite_python_workers", "Python worker processes", "state", counts);
    let bytes = workers.iter().filter_map(|worker| worker.memory_bytes).sum();
    report.gauge("nerite_python_memory_bytes", "Memory of the Python workers", bytes);
}

fn add_sessions(report: &mut Report, engine: &Engine) {
    let mut counts = BTreeMap::from(["idle", "running", "queued"].map(|state| (state, 0)));
    for connection in engine.connections.all() {
        let process = connection.as_process(false, 0);
        let state = match (process.statement, process.is_queued) {
            (None, _) => "idle",
            (Some(_), false) => "running",
            (Some(_), true) => "queued",
        };
        *counts.entry(state).or_default() += 1;
    }
    report.counts("nerite_sessions", "Sessions, by what their statement does", "state", counts);
}

fn add_catalog(report: &mut Report, engine: &Engine) {
    let snapshot = engine.catalog.snapshot();
    report.gauge("nerite_tables", "Tables", snapshot.tables().count() as u64);
    let sizes = Vec::from_iter(snapshot.segments().map(|segment| segment.layout.size_bytes));
    report.gauge("nerite_segments", "Segments of all tables", sizes.len() as u64);
    report.gauge("nerite_stored_bytes", "Size of all segments", sizes.iter().sum());
    let states = [
        ("pending", State::Pending),
        ("running", State::Running),
        ("committing", State::Committing),
        ("unknown", State::Unknown),
    ];
    let count = |state| snapshot.jobs().iter().filter(|job| job.state == state).count();
    let counts = states.map(|(name, state)| (name, count(state)));
    report.counts("nerite_index_jobs", "Index jobs that have no outcome yet", "state", counts);
}

fn add_members(report: &mut Report, engine: &Engine) {
    let Some(members) = engine.cluster.as_ref().map(|cluster| cluster.members()) else { return };
    for (name, role) in [("nerite_workers", Role::Worker), ("nerite_standbys", Role::Standby)] {
        let (alive, lost): (Vec<_>, Vec<_>) = (members.iter())
            .filter(|member| member.role == role)
            .partition(|member| member.problem().is_none());
        let counts = [("alive", alive.len()), ("lost", lost.len())];
        report.counts(name, "Nodes that the coordinator has heard from", "state", counts);
    }
}

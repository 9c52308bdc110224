//! Sums over all the statements that have ended.

use nerite_system::{StatementKind, StatementRecord};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::report::Report;

const BUCKET_SECONDS: [f64; 12] =
    [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0];

type Labels<const COUNT: usize> = [(&'static str, &'static str); COUNT];

pub(crate) struct StatementCounts {
    ended: Family<Labels<2>, Counter>,
    rows: Family<Labels<1>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

impl StatementCounts {
    /// Every series starts at 0, so that its first rise is seen.
    pub(crate) fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKET_SECONDS);
        let (ended, rows) = Default::default();
        let counts = Self { ended, rows, seconds: Family::new_with_constructor(histogram) };
        for kind in StatementKind::ALL.map(|kind| ("kind", kind.name())) {
            drop((counts.rows.get_or_create(&[kind]), counts.seconds.get_or_create(&[kind])));
            for state in StatementRecord::STATES {
                drop(counts.ended.get_or_create(&[kind, ("state", state)]));
            }
        }
        counts
    }

    pub(crate) fn add(&self, record: &StatementRecord) {
        let kind = ("kind", record.kind.name());
        self.ended.get_or_create(&[kind, ("state", record.state())]).inc();
        self.rows.get_or_create(&[kind]).inc_by(record.rows);
        self.seconds.get_or_create(&[kind]).observe(record.milliseconds() / 1e3);
    }

    pub(super) fn add_to(&self, report: &mut Report) {
        report.add("nerite_statements", "Statements that have ended", self.ended.clone());
        report.add("nerite_statement_rows", "Rows that they gave or wrote", self.rows.clone());
        report.add("nerite_statement_duration_seconds", "How long they took", self.seconds.clone());
    }
}

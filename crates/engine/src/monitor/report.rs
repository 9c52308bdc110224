//! The metrics of one scrape.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use super::{Monitored, process};

pub(super) struct Report(Registry);

impl Report {
    /// With what every node has.
    pub(super) fn of(node: &dyn Monitored, role: &'static str) -> Self {
        let mut report = Self(Registry::default());
        let labels = [("version", env!("CARGO_PKG_VERSION")), ("role", role)];
        report.add("nerite_node", "This node", Info::new(labels));
        report.gauge("nerite_ready", "Whether it takes work", node.check_ready().is_ok().into());
        process::add_to(&mut report);
        report
    }

    pub(super) fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.add(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
    }

    /// A gauge for each value of `label`.
    pub(super) fn counts(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        counts: impl IntoIterator<Item = (&'static str, usize)>,
    ) {
        let family = Family::<[(&str, &str); 1], Gauge>::default();
        for (value, count) in counts {
            family.get_or_create(&[(label, value)]).set(count as i64);
        }
        self.add(name, help, family);
    }

    pub(super) fn text(self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.0);
        text
    }
}

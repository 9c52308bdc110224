//! Times and sizes as Doris's listings write them.

use chrono::DateTime;
use nerite_catalog::Micros;
use nerite_types::TimeZone;

const SIZE_UNITS: [&str; 5] = ["B", "KB", "MB", "GB", "TB"];

/// In whole seconds.
pub(crate) fn time_text(time: Micros, zone: TimeZone) -> String {
    local_text(time, zone, "%Y-%m-%d %H:%M:%S")
}

/// As [`time_text`], for a time that is kept in milliseconds.
pub(crate) fn millis_text(time_ms: u64, zone: TimeZone) -> String {
    time_text(time_ms.cast_signed().saturating_mul(1000), zone)
}

/// For times that are sorted by, or given back in `FOR TIME AS OF`.
pub(crate) fn exact_time_text(time: Micros, zone: TimeZone) -> String {
    local_text(time, zone, "%Y-%m-%d %H:%M:%S%.6f")
}

pub(crate) fn size_text(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1024) as usize).min(SIZE_UNITS.len() - 1);
    format!("{:.3} {}", bytes as f64 / 1024_f64.powi(power as i32), SIZE_UNITS[power])
}

fn local_text(time: Micros, zone: TimeZone, format: &str) -> String {
    let utc = DateTime::from_timestamp_micros(time).map(|utc| utc.naive_utc());
    let local = utc.and_then(|utc| zone.local_from_utc(utc));
    local.map(|local| local.format(format).to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_takes_the_largest_unit_that_it_fills() {
        let texts = [0, 1023, 1536, 5 << 30, 1 << 50].map(size_text);
        assert_eq!(texts, ["0.000 B", "1023.000 B", "1.500 KB", "5.000 GB", "1024.000 TB"]);
    }
}

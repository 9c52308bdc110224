//! The `dynamic_partition.*` properties, and the periods that they call for at a given time.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Weekday};
use nerite_types::{Error, ErrorKind, Result, SqlType, TimeZone};

use super::period::is_in_calendar;
use super::{
    PARTITIONS_MAX, PartitionBounds, PartitionKind, PartitionSpec, PartitionValue, Period,
};
use crate::properties::DYNAMIC_PREFIX as PREFIX;
use crate::{Definition, Micros, Properties};

const NAME_PREFIX_BYTES_MAX: usize = 64;

/// Those of the last two lines say where Doris keeps rows, and are only shown back.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "create_history_partition", "enable", "end", "history_partition_num", "prefix",
    "reserved_history_periods", "start", "start_day_of_month", "start_day_of_week", "time_unit",
    "time_zone",
    "buckets", "hot_partition_num", "replication_allocation", "replication_num", "storage_medium",
    "storage_policy",
];

/// Offsets count periods from the present one.
#[derive(Debug, Clone)]
pub struct DynamicRule {
    pub is_enabled: bool,
    pub unit: Period,
    /// What lies before this offset is dropped. `None` is never.
    pub start: Option<i64>,
    /// The offsets that have a partition made for them.
    pub created: RangeInclusive<i64>,
    pub prefix: String,
    /// The day of the week or of the month on which a period begins, from 1.
    pub first_day: i64,
    /// Both ends are included.
    reserved: Vec<(PartitionValue, PartitionValue)>,
    zone: TimeZone,
    ty: SqlType,
}

impl DynamicRule {
    /// What Doris writes for a `start` that was not given.
    pub const NO_START: i64 = i32::MIN as i64;

    /// `None` if the table has no rule, not even one that is turned off.
    pub fn of(definition: &Definition) -> Result<Option<Self>> {
        let keys = definition.properties.keys().filter_map(|key| key.strip_prefix(PREFIX));
        if let Some(unknown) = keys.clone().find(|key| !KEYS.contains(key)) {
            return Err(Error::unsupported(format_args!("the property '{PREFIX}{unknown}'")));
        }
        let settings = Settings(&definition.properties);
        let is_enabled = settings.flag("enable")?.unwrap_or(keys.count() > 0);
        if !is_enabled && settings.text("time_unit").is_none() {
            return Ok(None);
        }
        let ty = column_type(definition)?;
        let unit = settings.unit(&ty)?;
        let start = settings.number("start", Self::NO_START..=0)?;
        let start = start.filter(|start| *start != Self::NO_START);
        let day_of_week = settings.number("start_day_of_week", 1..=7)?;
        let day_of_month = settings.number("start_day_of_month", 1..=28)?;
        let first_day = match unit {
            Period::Week => day_of_week,
            Period::Month => day_of_month,
            _ => None,
        };
        let zone = settings.text("time_zone").map(TimeZone::parse).transpose()?;
        let reserved = settings.read(
            "reserved_history_periods",
            "periods such as [2031-01-01,2031-01-31], each in order, with commas between",
            |text| periods(text, &ty),
        )?;
        Ok(Some(Self {
            is_enabled,
            unit,
            start,
            created: settings.created(start)?,
            prefix: settings.prefix()?,
            first_day: first_day.unwrap_or(1),
            reserved: reserved.unwrap_or_default(),
            zone: zone.unwrap_or_else(TimeZone::utc),
            ty,
        }))
    }

    /// The partitions that should exist, in order.
    pub(super) fn wanted(&self, now: Micros) -> impl Iterator<Item = PartitionSpec> {
        self.created.clone().filter_map(move |offset| {
            let from = self.period_start(now, offset).filter(|from| is_in_calendar(*from))?;
            let to = PartitionValue::at(self.unit.add(from, 1)?, &self.ty);
            let name = format!("{}{}", self.prefix, self.unit.suffix(from, Weekday::Sun));
            let bounds = PartitionBounds::between(PartitionValue::at(from, &self.ty), to);
            Some(PartitionSpec::regular(name, bounds))
        })
    }

    /// Tells the bounds that lie wholly before `start`, and meet no reserved period.
    pub(super) fn expiry(&self, now: Micros) -> impl Fn(&PartitionBounds) -> bool {
        let kept_from = self.start.and_then(|start| self.period_start(now, start));
        let kept_from =
            kept_from.map_or(PartitionValue::Least, |moment| PartitionValue::at(moment, &self.ty));
        move |bounds| {
            let Some(([from], [to])) = bounds.range() else { return false };
            *to <= kept_from
                && !self.reserved.iter().any(|(first, last)| from <= last && first < to)
        }
    }

    fn period_start(&self, now: Micros, offset: i64) -> Option<NaiveDateTime> {
        let local = self.zone.local_from_utc(DateTime::from_timestamp_micros(now)?.naive_utc())?;
        let late_days = self.first_day - 1;
        let plain_start = self.unit.start(Period::Day.add(local, -late_days)?)?;
        Period::Day.add(self.unit.add(plain_start, offset)?, late_days)
    }
}

fn column_type(definition: &Definition) -> Result<SqlType> {
    let kind = definition.partitioning.as_ref().map(|partitioning| partitioning.kind);
    match (kind, &definition.partition_columns()[..]) {
        (Some(PartitionKind::Range | PartitionKind::AutoRange(_)), [column])
            if matches!(column.ty, SqlType::Date | SqlType::DateTime { .. }) =>
        {
            Ok(column.ty.clone())
        }
        _ => Err(Error::invalid(
            "dynamic partitioning needs PARTITION BY RANGE on one DATE or DATETIME column",
        )),
    }
}

/// Reads `[a,b],[c,d]`, or `NULL` for none.
fn periods(text: &str, ty: &SqlType) -> Option<Vec<(PartitionValue, PartitionValue)>> {
    if text.is_empty() || text.eq_ignore_ascii_case("NULL") {
        return Some(Vec::new());
    }
    let moment = |text: &str| {
        let day = || NaiveDate::parse_from_str(text, "%Y-%m-%d").map(NaiveDateTime::from);
        let moment = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S").or_else(|_| day());
        Some(PartitionValue::at(moment.ok()?, ty))
    };
    let ends: Vec<&str> = text.split(',').map(str::trim).collect();
    let period = |ends: &[&str]| {
        let first = moment(ends.first()?.strip_prefix('[')?.trim())?;
        let last = moment(ends.get(1)?.strip_suffix(']')?.trim())?;
        (first <= last).then_some((first, last))
    };
    ends.chunks(2).map(period).collect()
}

struct Settings<'a>(&'a Properties);

impl Settings<'_> {
    fn unit(&self, ty: &SqlType) -> Result<Period> {
        let units = [Period::Hour, Period::Day, Period::Week, Period::Month, Period::Year];
        let (expected, units) = match ty {
            SqlType::Date => ("DAY, WEEK, MONTH or YEAR for a DATE column", &units[1..]),
            _ => ("HOUR, DAY, WEEK, MONTH or YEAR", &units[..]),
        };
        let parse = |text: &str| Period::parse(text).filter(|unit| units.contains(unit));
        self.read("time_unit", expected, parse)?.ok_or_else(|| missing("time_unit"))
    }

    fn prefix(&self) -> Result<String> {
        let parse = |text: &str| {
            let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
                && text
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
            (is_word && text.len() <= NAME_PREFIX_BYTES_MAX).then(|| text.to_owned())
        };
        let expected = format!("a word of at most {NAME_PREFIX_BYTES_MAX} letters and digits");
        self.read("prefix", &expected, parse)?.ok_or_else(|| missing("prefix"))
    }

    fn created(&self, start: Option<i64>) -> Result<RangeInclusive<i64>> {
        let most = i32::MAX.into();
        let last = self.number("end", 0..=most)?.ok_or_else(|| missing("end"))?;
        let past_count = self.number("history_partition_num", -1..=most)?;
        let by_count = past_count.filter(|count| *count >= 0).map(|count| -count);
        let has_history = self.flag("create_history_partition")? == Some(true);
        let first = start.max(by_count).filter(|_| has_history).unwrap_or(0);
        if last - first < PARTITIONS_MAX as i64 {
            return Ok(first..=last);
        }
        let message = format!("dynamic partitioning would make over {PARTITIONS_MAX} partitions");
        Err(Error::new(ErrorKind::Limit, message).with_hint("bring 'start' and 'end' closer"))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(&format!("{PREFIX}{key}")).map(|value| value.trim())
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    fn number(&self, key: &str, range: RangeInclusive<i64>) -> Result<Option<i64>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let wrong = || Error::invalid(format!("'{PREFIX}{key}' must be {expected}, not '{text}'"));
        parse(text).map(Some).ok_or_else(wrong)
    }
}

fn missing(key: &str) -> Error {
    Error::invalid(format!("dynamic partitioning needs the property '{PREFIX}{key}'"))
}

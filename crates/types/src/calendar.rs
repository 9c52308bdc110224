//! How dates and times are counted.

use std::ops::Range;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The days that a date may be, counted from 1970: 0000-01-01 up to 10000-01-01.
pub const VALID_DAYS: Range<i64> = -719_528..2_932_897;

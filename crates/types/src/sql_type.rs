//! Doris's types, and the one Arrow type that carries each.
//!
//! Arrow has no string length, DATETIME precision or LARGEINT, so a `SqlType` travels beside its
//! data and is never worked out from it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{StateFunction, TimeZone};

/// The serialised form is part of the commit log's format: add variants, never rename them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlType {
    /// The type of a bare `NULL`.
    Null,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    /// Within ±(2^127 - 1), which needs 39 digits.
    LargeInt,
    Float,
    Double,
    /// One of over 38 digits is *wide*: it is held in 256 bits.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    /// `precision` counts the digits of a second that are kept, 0 to 6.
    DateTime {
        precision: u8,
    },
    /// An instant. `zone` is where it is read and shown, and belongs to the statement: see
    /// [`SqlType::in_zone`].
    TimestampTz {
        precision: u8,
        #[serde(skip, default = "TimeZone::utc")]
        zone: TimeZone,
    },
    /// A signed span of time.
    Time {
        precision: u8,
    },
    /// `length` counts bytes.
    Char {
        length: u32,
    },
    /// `length` counts bytes.
    Varchar {
        length: u32,
    },
    String,
    /// At most `length` bytes.
    Varbinary {
        length: u32,
    },
    Ipv4,
    Ipv6,
    /// Text in the form of [`crate::json::compact`].
    Json,
    /// Held like JSON, but read with subscripts, and converted implicitly.
    Variant,
    Array(Box<SqlType>),
    Map {
        key: Box<SqlType>,
        value: Box<SqlType>,
    },
    Struct(Vec<StructField>),
    /// A set of unsigned 64-bit integers.
    Bitmap,
    /// An estimate of how many distinct values were seen.
    Hll,
    /// A summary of numbers, from which percentiles are read.
    #[serde(rename = "quantile_state")]
    QuantileState,
    /// An aggregate's partial result. [`StateFunction::state_type`] checks the arguments.
    #[serde(rename = "agg_state")]
    AggState {
        function: StateFunction,
        arguments: Vec<SqlType>,
    },
    /// Of a column in someone else's table that can be listed, but not read.
    Unsupported,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Serialize, Deserialize)]
pub struct StructField {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: SqlType,
}

impl SqlType {
    pub const DECIMAL_PRECISION_MAX: u8 = 38;
    pub const WIDE_DECIMAL_PRECISION_MAX: u8 = 76;
    pub const LARGEINT_PRECISION: u8 = 39;
    pub const FRACTION_DIGITS_MAX: u8 = 6;
    pub const CHAR_LENGTH_MAX: u32 = 255;
    pub const VARCHAR_LENGTH_MAX: u32 = 65533;
    pub const VARBINARY_LENGTH_MAX: u32 = i32::MAX as u32;
    pub const IPV6_BYTES: i32 = 16;

    /// In UTC, until [`SqlType::in_zone`] says otherwise.
    pub fn timestamptz(precision: u8) -> Self {
        Self::TimestampTz { precision, zone: TimeZone::utc() }
    }

    /// The same type, with every TIMESTAMPTZ in it read and shown in `zone`. Each type that enters
    /// a statement is given the session's, so casts and results need no other word of it.
    #[must_use]
    pub fn in_zone(&self, zone: TimeZone) -> Self {
        let member = |ty: &Self| Box::new(ty.in_zone(zone));
        match self {
            Self::TimestampTz { precision, .. } => {
                Self::TimestampTz { precision: *precision, zone }
            }
            Self::Array(element) => Self::Array(member(element)),
            Self::Map { key, value } => Self::Map { key: member(key), value: member(value) },
            Self::Struct(fields) => Self::Struct(
                (fields.iter())
                    .map(|field| StructField {
                        name: field.name.clone(),
                        ty: field.ty.in_zone(zone),
                    })
                    .collect(),
            ),
            other => other.clone(),
        }
    }

    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Null | Self::Unsupported => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::LargeInt => DataType::Decimal256(Self::LARGEINT_PRECISION, 0),
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } if self.is_wide_decimal() => {
                DataType::Decimal256(*precision, *scale as i8)
            }
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Date => DataType::Date32,
            // Nanoseconds cannot reach the years 0 to 9999.
            Self::DateTime { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz { .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
            }
            Self::Time { .. } => DataType::Duration(TimeUnit::Microsecond),
            Self::Char { .. } | Self::Varchar { .. } | Self::String => DataType::Utf8View,
            Self::Varbinary { .. } => DataType::BinaryView,
            Self::Bitmap | Self::Hll | Self::QuantileState | Self::AggState { .. } => {
                DataType::BinaryView
            }
            Self::Ipv4 => DataType::UInt32,
            // In network order, so that the bytes sort as the addresses do.
            Self::Ipv6 => DataType::FixedSizeBinary(Self::IPV6_BYTES),
            Self::Json | Self::Variant => DataType::Utf8View,
            Self::Array(element) => DataType::new_list(element.to_arrow(), true),
            Self::Map { key, value } => {
                let entry = Fields::from(vec![
                    Field::new("key", key.to_arrow(), false),
                    Field::new("value", value.to_arrow(), true),
                ]);
                let entries = Field::new("entries", DataType::Struct(entry), false);
                DataType::Map(Arc::new(entries), false)
            }
            Self::Struct(fields) => DataType::Struct(
                fields
                    .iter()
                    .map(|field| Field::new(&field.name, field.ty.to_arrow(), true))
                    .collect(),
            ),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt | Self::LargeInt)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Decimal { .. })
    }

    pub fn is_wide_decimal(&self) -> bool {
        matches!(self, Self::Decimal { precision, .. } if *precision > Self::DECIMAL_PRECISION_MAX)
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Varbinary { .. })
    }

    pub fn is_timestamptz(&self) -> bool {
        matches!(self, Self::TimestampTz { .. })
    }

    /// Whether only expressions and Lance tables have this type.
    pub fn is_external(&self) -> bool {
        matches!(self, Self::Time { .. } | Self::Unsupported)
            || self.is_binary()
            || self.is_timestamptz()
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Char { .. } | Self::Varchar { .. } | Self::String)
    }

    pub fn is_date_or_datetime(&self) -> bool {
        matches!(self, Self::Date | Self::DateTime { .. })
    }

    /// DATE, DATETIME, TIMESTAMPTZ or TIME.
    pub fn is_temporal(&self) -> bool {
        self.is_date_or_datetime() || matches!(self, Self::TimestampTz { .. } | Self::Time { .. })
    }

    pub fn is_address(&self) -> bool {
        matches!(self, Self::Ipv4 | Self::Ipv6)
    }

    /// JSON or VARIANT.
    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::Variant)
    }

    /// BITMAP, HLL, QUANTILE_STATE or AGG_STATE: bytes that only their own functions read. Equal
    /// values may differ in their bytes, and no container holds them.
    pub fn is_sketch(&self) -> bool {
        matches!(self, Self::Bitmap | Self::Hll | Self::QuantileState | Self::AggState { .. })
    }

    /// Whether this type, or any type inside it, passes the test.
    pub fn contains(&self, test: fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.contains(test),
                Self::Map { key, value } => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.ty.contains(test)),
                _ => false,
            }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map { .. } | Self::Struct(_))
    }
}

/// Upper case, as messages write types. The alternate form (`{:#}`) is lower case, as DESC does.
/// Both parse back to the same type, unless it is unsupported.
impl fmt::Display for SqlType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keyword = match self {
            Self::Null => "NULL",
            Self::Boolean => "BOOLEAN",
            Self::TinyInt => "TINYINT",
            Self::SmallInt => "SMALLINT",
            Self::Int => "INT",
            Self::BigInt => "BIGINT",
            Self::LargeInt => "LARGEINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::Decimal { .. } => "DECIMAL",
            Self::Date => "DATE",
            Self::DateTime { .. } => "DATETIME",
            Self::TimestampTz { .. } => "TIMESTAMPTZ",
            Self::Time { .. } => "TIME",
            Self::Char { .. } => "CHAR",
            Self::Varchar { .. } => "VARCHAR",
            Self::String if out.alternate() => "TEXT",
            Self::String => "STRING",
            Self::Varbinary { .. } => "VARBINARY",
            Self::Ipv4 => "IPV4",
            Self::Ipv6 => "IPV6",
            Self::Json => "JSON",
            Self::Variant => "VARIANT",
            Self::Array(_) => "ARRAY",
            Self::Map { .. } => "MAP",
            Self::Struct(_) => "STRUCT",
            Self::Bitmap => "BITMAP",
            Self::Hll => "HLL",
            Self::QuantileState => "QUANTILE_STATE",
            Self::AggState { .. } => "AGG_STATE",
            Self::Unsupported => return out.write_str("unknown type: UNSUPPORTED_TYPE"),
        };
        if out.alternate() {
            out.write_str(&keyword.to_ascii_lowercase())?;
        } else {
            out.write_str(keyword)?;
        }
        match self {
            Self::Decimal { precision, scale } => write!(out, "({precision},{scale})"),
            Self::DateTime { precision }
            | Self::TimestampTz { precision, .. }
            | Self::Time { precision }
                if *precision > 0 =>
            {
                write!(out, "({precision})")
            }
            Self::Char { length } | Self::Varchar { length } | Self::Varbinary { length } => {
                write!(out, "({length})")
            }
            Self::Array(element) => {
                out.write_str("<")?;
                element.fmt(out)?;
                out.write_str(">")
            }
            Self::Map { key, value } => {
                out.write_str("<")?;
                key.fmt(out)?;
                out.write_str(",")?;
                value.fmt(out)?;
                out.write_str(">")
            }
            Self::Struct(fields) => {
                for (position, field) in fields.iter().enumerate() {
                    let opening = if position == 0 { "<" } else { "," };
                    write!(out, "{opening}{}:", crate::text::name_quoted_if_needed(&field.name))?;
                    field.ty.fmt(out)?;
                }
                out.write_str(">")
            }
            Self::AggState { function, arguments } => {
                write!(out, "<{}(", function.name())?;
                for (position, argument) in arguments.iter().enumerate() {
                    out.write_str(if position == 0 { "" } else { "," })?;
                    argument.fmt(out)?;
                }
                out.write_str(")>")
            }
            _ => Ok(()),
        }
    }
}

//! SQL types over Arrow, their text forms, and errors with MySQL codes.
//!
//! Every other crate may use this one, and it uses none of them.

mod agg_state;
mod calendar;
mod column;
mod error;
pub mod json;
pub mod portable;
mod privilege;
mod profile;
mod share;
mod sql_type;
pub mod text;
mod time_zone;
mod wanted_keys;

pub use agg_state::StateFunction;
pub use calendar::{MICROS_PER_DAY, VALID_DAYS};
pub use column::{Column, arrow_schema};
pub use error::{Error, ErrorKind, Result, Warning};
pub use privilege::{Access, Identity, Level, Privilege};
pub use profile::OperatorProfile;
pub use share::Share;
pub use sql_type::{SqlType, StructField};
pub use time_zone::TimeZone;
pub use wanted_keys::{KeySet, WantedKeys};

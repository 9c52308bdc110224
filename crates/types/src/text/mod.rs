//! Values and names as text: what clients read, and what SHOW CREATE writes.

mod column_text;
mod quote;
mod scalar;

pub use column_text::{ColumnText, value_text};
pub(crate) use quote::name_quoted_if_needed;
pub use quote::{body_quoted, name_quoted, string_quoted};
pub use scalar::write_hex;

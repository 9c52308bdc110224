//! Everything that SQL writes with a symbol or a keyword instead of a function's name.

pub(crate) mod arithmetic;
pub(crate) mod compare;
mod decimal;
mod decimal_wide;
pub(crate) mod in_list;
pub(crate) mod interval;
pub(crate) mod keys;
pub(crate) mod like;
pub(crate) mod logic;

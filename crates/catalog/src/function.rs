//! Stored Python functions. One is identified by its scope, its name and its argument types.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::mem::discriminant;
use std::sync::Arc;

use nerite_types::SqlType;
use serde::{Deserialize, Serialize};

use crate::{Package, Properties};

/// After a table function's name, it names the form that keeps rows with no output.
pub const OUTER_SUFFIX: &str = "_outer";

/// Never reused, so whatever is cached under it cannot be stale.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct FunctionId(pub u64);

impl fmt::Display for FunctionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Assigned by the commit that creates the function; pass `FunctionId::default()`.
    pub id: FunctionId,
    /// Keeps its case, but is matched without it.
    pub name: String,
    pub kind: FunctionKind,
    pub argument_types: Vec<SqlType>,
    pub return_type: SqlType,
    /// Only shown back: a state is whatever the class pickles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intermediate_type: Option<SqlType>,
    pub symbol: String,
    /// Empty if the code is in `package`.
    pub source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Arc<Package>>,
    /// `None` means the default `python3`.
    pub runtime_version: Option<String>,
    pub always_nullable: bool,
    pub volatility: Volatility,
    /// Those that have no field above.
    pub properties: Properties,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    Scalar,
    Aggregate,
    /// Used through LATERAL VIEW. Its return type is an ARRAY of its rows.
    Table,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

impl Function {
    /// Reads like `f(INT,INT)`.
    pub fn signature(&self) -> String {
        signature(&self.name, &self.argument_types)
    }

    fn takes(&self, argument_types: &[SqlType]) -> bool {
        self.argument_types.len() == argument_types.len()
            && self.argument_types.iter().zip(argument_types).all(|(a, b)| same_but_lengths(a, b))
    }
}

/// The functions of one scope: a database, or GLOBAL.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Functions(BTreeMap<String, Vec<Arc<Function>>>);

impl Functions {
    /// Every function with this name, oldest first.
    pub fn overloads(&self, name: &str) -> &[Arc<Function>] {
        self.0.get(&name.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// The overload declared with these types. Lengths and precisions are ignored.
    pub fn get(&self, name: &str, argument_types: &[SqlType]) -> Option<&Arc<Function>> {
        self.overloads(name).iter().find(|function| function.takes(argument_types))
    }

    /// The table function whose `_outer` form has this signature.
    pub fn with_outer_form(&self, name: &str, types: &[SqlType]) -> Option<&Arc<Function>> {
        let function = self.get(name.to_lowercase().strip_suffix(OUTER_SUFFIX)?, types);
        function.filter(|function| function.kind == FunctionKind::Table)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Function>> {
        self.0.values().flatten()
    }

    pub(crate) fn insert(&mut self, function: Arc<Function>) {
        self.0.entry(function.name.to_lowercase()).or_default().push(function);
    }

    /// Takes the `known` copy of each function that has one.
    pub(crate) fn adopt(&mut self, known: &HashMap<FunctionId, &Arc<Function>>) {
        for function in self.0.values_mut().flatten() {
            if let Some(&first) = known.get(&function.id) {
                *function = Arc::clone(first);
            }
        }
    }

    pub(crate) fn remove(&mut self, id: FunctionId) {
        self.0.retain(|_, overloads| {
            overloads.retain(|function| function.id != id);
            !overloads.is_empty()
        });
    }
}

pub(crate) fn signature(name: &str, argument_types: &[SqlType]) -> String {
    let types: Vec<String> = argument_types.iter().map(SqlType::to_string).collect();
    format!("{name}({})", types.join(","))
}

fn same_but_lengths(left: &SqlType, right: &SqlType) -> bool {
    match (left, right) {
        (SqlType::Array(left), SqlType::Array(right)) => same_but_lengths(left, right),
        (SqlType::Map { key, value }, SqlType::Map { key: right_key, value: right_value }) => {
            same_but_lengths(key, right_key) && same_but_lengths(value, right_value)
        }
        (SqlType::Struct(left), SqlType::Struct(right)) => {
            left.len() == right.len()
                && left.iter().zip(right).all(|(a, b)| same_but_lengths(&a.ty, &b.ty))
        }
        _ => discriminant(left) == discriminant(right),
    }
}

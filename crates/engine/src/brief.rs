//! All that binding a query depends on, beside the snapshot, in a form that can travel to a worker.

use std::collections::HashMap;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use datafusion_proto::protobuf;
use nerite_binder::ExternalTable;
use nerite_catalog::ExternalPlace;
use nerite_functions::Typed;
use nerite_lance::{At, LanceTable, VersionSpec};
use nerite_types::{Error, Identity, Result, SqlType};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::parse::Written;
use crate::variables::Variables;

#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) statement: Written,
    pub(crate) internal_database: Option<String>,
    pub(crate) external_place: Option<ExternalPlace>,
    pub(crate) variables: Variables,
    pub(crate) user_variables: HashMap<String, Constant>,
    pub(crate) circumstances: Circumstances,
    /// Under [`table_key`].
    pub(crate) lance_versions: HashMap<String, LanceVersion>,
}

/// What built-in functions may know of a statement, beside its variables and its place.
#[derive(Serialize, Deserialize)]
pub(crate) struct Circumstances {
    pub(crate) now_nanos: i64,
    pub(crate) user: Identity,
    pub(crate) address: String,
    pub(crate) connection_id: u32,
    pub(crate) last_query_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Constant {
    ty: SqlType,
    value: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LanceVersion {
    branch: Option<String>,
    version: u64,
    written_at: u64,
}

pub(crate) fn table_key(table: &ExternalTable) -> String {
    format!("{table:?}")
}

impl Constant {
    pub(crate) fn of(literal: &Typed) -> Result<Self> {
        let value = literal.expr.as_literal().ok_or_else(|| Error::internal("not a literal"))?;
        let value = protobuf::ScalarValue::try_from(value).map_err(Error::internal)?;
        Ok(Self { ty: literal.ty.clone(), value: value.encode_to_vec() })
    }

    pub(crate) fn to_typed(&self) -> Result<Typed> {
        let value = protobuf::ScalarValue::decode(&self.value[..]).map_err(Error::internal)?;
        let value = ScalarValue::try_from(&value).map_err(Error::internal)?;
        Ok(Typed { expr: lit(value), ty: self.ty.clone() })
    }
}

impl LanceVersion {
    pub(crate) fn of(table: &LanceTable) -> Self {
        let branch = table.branch().map(str::to_owned);
        Self { branch, version: table.version(), written_at: table.written_at() }
    }

    pub(crate) fn to_spec(&self) -> VersionSpec {
        VersionSpec::Branch { name: self.branch.clone(), at: At::Version(self.version) }
    }
}

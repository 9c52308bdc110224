//! Aggregate functions: one table for each family. All work with OVER.
//!
//! Unless its entry says otherwise, a function skips the rows in which any argument is NULL.

mod any_frame;
mod approximate;
mod array_sets;
mod bits;
mod collect;
mod count;
mod events;
mod extremes;
mod float_extremes;
pub(crate) mod fold;
mod frequency;
mod group_concat;
mod moments;
mod percentile;
mod sliding;
mod total;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Field;
use datafusion::logical_expr::{AggregateUDF, AggregateUDFImpl, Expr};
use nerite_types::{Error, Result, SqlType};

use crate::coerce::implicit;
use crate::registry::{Builtin, Registry, constant_integer};
use crate::{Context, Typed, canonical, case, is_null, sketch, wide};

/// The caller casts the function's result to `ty` if their Arrow types differ, and then applies
/// `finish`.
#[derive(Debug, Clone)]
pub struct AggregateCall {
    pub function: Arc<AggregateUDF>,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub ty: SqlType,
    pub finish: fn(Typed) -> Result<Typed>,
}

impl AggregateCall {
    pub(crate) fn new(
        function: impl AggregateUDFImpl + 'static,
        arguments: Vec<Expr>,
        distinct: bool,
        ty: SqlType,
    ) -> Self {
        Self { function: Arc::new(function.into()), arguments, distinct, ty, finish: Ok }
    }
}

type Build = fn(Call) -> Result<AggregateCall>;
pub(crate) type Aggregate = Builtin<Build>;

pub(crate) static REGISTRY: LazyLock<Registry<Build>> = LazyLock::new(|| {
    Registry::new(&[
        approximate::FUNCTIONS,
        array_sets::FUNCTIONS,
        bits::FUNCTIONS,
        collect::FUNCTIONS,
        count::FUNCTIONS,
        events::FUNCTIONS,
        extremes::FUNCTIONS,
        frequency::FUNCTIONS,
        group_concat::FUNCTIONS,
        moments::FUNCTIONS,
        percentile::FUNCTIONS,
        sketch::AGGREGATES,
        total::FUNCTIONS,
    ])
});

/// `name` is in lower case. `count(*)` has no arguments.
pub fn aggregate(
    name: &str,
    arguments: Vec<Typed>,
    distinct: bool,
    context: &Context,
) -> Result<AggregateCall> {
    let builtin = REGISTRY.find(name, arguments.len())?;
    if let Some(count) = sketch::count_of_union(builtin.name, &arguments, distinct) {
        return count;
    }
    let decimal256 = context.decimal256;
    let call = Call { name: builtin.name, arguments, distinct: false, decimal256 };
    let built = (builtin.build)(if distinct { call.into_distinct()? } else { call })?;
    sketch::check_not_contained(&built.ty)?;
    Ok(built)
}

/// A call with as many arguments as its function's table allows.
pub(crate) struct Call {
    /// The function's own name, whichever alias was written.
    pub name: &'static str,
    pub arguments: Vec<Typed>,
    pub distinct: bool,
    /// As [`Context::decimal256`].
    decimal256: bool,
}

impl Call {
    fn into_distinct(self) -> Result<Self> {
        if self.distinct {
            return Ok(self);
        }
        let arguments = self.arguments.into_iter().map(canonical).collect::<Result<_>>()?;
        Ok(Self { arguments, distinct: true, ..self })
    }

    fn argument(&self, position: usize) -> Result<Typed> {
        let argument = self.arguments.get(position).cloned();
        argument.ok_or_else(|| Error::internal("a function's arity is wrong in its table"))
    }

    /// An argument as an integer, a DECIMAL or a DOUBLE.
    fn number(&self, position: usize) -> Result<Typed> {
        let value = self.argument(position)?;
        if value.ty.is_nested() || value.ty.is_temporal() {
            return Err(wrong_type(self.name, "numbers", &value.ty));
        }
        wide::number(value)
    }

    fn double(&self, position: usize) -> Result<Typed> {
        implicit(self.number(position)?, &SqlType::Double)
    }

    /// A constant of 1 or more, if the call has an argument at `position`.
    fn count(&self, position: usize, role: &str) -> Result<Option<usize>> {
        let role = format!("{}'s {role}", self.name);
        let count = (self.arguments.get(position))
            .map(|count| constant_integer(count.clone(), &role, 1..=i32::MAX.into()));
        Ok(count.transpose()?.map(|count| count as usize))
    }
}

fn wrong_type(function: &str, wanted: &str, found: &SqlType) -> Error {
    Error::invalid(format!("{function} needs {wanted}, not {found}"))
}

fn zero_if_null(result: Typed) -> Result<Typed> {
    let zero = implicit(Typed::bigint(0), &result.ty)?;
    case(None, vec![(is_null(result.clone())?, zero)], Some(result))
}

/// Cuts `elements` into arrays of these sizes.
fn arrays(elements: ArrayRef, sizes: Vec<usize>, valid: Option<NullBuffer>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(field, fold::list_offsets(sizes)?, elements, valid)?))
}

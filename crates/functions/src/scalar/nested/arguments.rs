//! What the functions of arrays accept, and what they convert it to.

use nerite_types::{Result, SqlType};

use crate::coerce::{implicit, number_from_text, unify};
use crate::operators::keys::check_ordered;
use crate::scalar::wrong_type;
use crate::{CastMode, Typed, cast, common_type};

pub(super) fn array_type(element: SqlType) -> SqlType {
    SqlType::Array(Box::new(element))
}

/// The array, which a bare NULL stands for too, and the type of its elements.
pub(super) fn array_argument(function: &str, value: Typed) -> Result<(Typed, SqlType)> {
    match value.ty.clone() {
        SqlType::Array(element) => Ok((value, *element)),
        SqlType::Null => Ok((implicit(value, &array_type(SqlType::Null))?, SqlType::Null)),
        other => Err(wrong_type(function, &other)),
    }
}

pub(super) fn array_arguments(
    function: &str,
    values: Vec<Typed>,
) -> Result<(Vec<Typed>, Vec<SqlType>)> {
    values.into_iter().map(|value| array_argument(function, value)).collect()
}

/// The arrays, cast to their common type, and that type.
pub(super) fn alike_arrays(function: &str, values: Vec<Typed>) -> Result<(Vec<Typed>, SqlType)> {
    unify(array_arguments(function, values)?.0)
}

/// An array whose elements can be compared, and their type.
pub(super) fn ordered_array(function: &str, value: Typed) -> Result<(Typed, SqlType)> {
    check_comparable(function, &value.ty)?;
    array_argument(function, value)
}

pub(super) fn check_comparable(function: &str, ty: &SqlType) -> Result<()> {
    if ty.contains(|ty| matches!(ty, SqlType::Map { .. })) {
        return Err(wrong_type(function, ty));
    }
    check_ordered(ty)
}

/// An array that holds no containers, with its elements converted. Text that does not convert is NULL.
pub(super) fn array_as(function: &str, value: Typed, to: SqlType) -> Result<Typed> {
    let (array, element) = array_argument(function, value)?;
    if element.is_nested() {
        return Err(wrong_type(function, &array.ty));
    }
    cast(array, &array_type(to), CastMode::NullOnFailure)
}

/// The type in which members are compared with the value that is looked for, and that value.
pub(super) fn search_type(member: &SqlType, wanted: Typed) -> Result<(SqlType, Typed)> {
    let wanted = if member.is_numeric() { number_from_text(wanted) } else { wanted };
    if wanted.ty.is_text() && !member.is_text() && *member != SqlType::Null {
        return Ok((member.clone(), wanted));
    }
    Ok((common_type(&[member, &wanted.ty])?, wanted))
}

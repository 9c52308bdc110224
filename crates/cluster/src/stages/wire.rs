//! The types in which a stage's rows travel.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use nerite_optimizer::loosened;

/// Arrow Flight 58 declares a large list as a plain one, and the reader then takes each 64-bit offset
/// for two. So large lists are sent as plain ones.
pub(crate) fn wire_schema(schema: &Schema) -> SchemaRef {
    loosened(&Schema::new(schema.fields().iter().map(wire_field).collect::<Vec<_>>()))
}

fn wire_field(field: &FieldRef) -> FieldRef {
    let ty = match field.data_type() {
        DataType::List(item) | DataType::LargeList(item) => DataType::List(wire_field(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(wire_field).collect()),
        DataType::Map(entries, is_sorted) => DataType::Map(wire_field(entries), *is_sorted),
        _ => return Arc::clone(field),
    };
    Arc::new(Field::clone(field).with_data_type(ty))
}

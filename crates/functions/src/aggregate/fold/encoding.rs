//! Values of any type as bytes, so that a state can hold, compare and count them without keeping
//! the batches that they came in.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::HashMap;
use nerite_types::{Error, ErrorKind, Result};

use crate::Typed;

/// What the allocator adds to a small allocation, at most.
const ALLOCATION_OVERHEAD_BYTES: usize = 16;

/// Arrow's row format, whose bytes sort as the values do. It lacks maps, so those go as lists.
pub(crate) struct Codec {
    converter: RowConverter,
    types: Vec<DataType>,
}

impl Codec {
    pub fn new(values: &[Typed]) -> Result<Self> {
        Self::of_types(values.iter().map(|value| value.ty.to_arrow()).collect())
    }

    pub fn of_types(types: Vec<DataType>) -> Result<Self> {
        let fields = types.iter().map(|ty| SortField::new(without_maps(ty)));
        Ok(Self { converter: RowConverter::new(fields.collect())?, types })
    }

    /// Columns past those of the codec are left out.
    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let columns = (columns.iter().zip(&self.types))
            .map(|(column, ty)| relabelled(column, &without_maps(ty)));
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }

    pub fn decode<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(rows.into_iter().map(|row| parser.parse(row)))?;
        columns.iter().zip(&self.types).map(|(column, ty)| relabelled(column, ty)).collect()
    }

    /// For a codec of one column.
    pub fn decode_one<'a>(&self, rows: impl IntoIterator<Item = &'a [u8]>) -> Result<ArrayRef> {
        self.decode(rows)?.pop().ok_or_else(|| Error::internal("a codec has no column"))
    }
}

fn without_maps(ty: &DataType) -> DataType {
    let member = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(without_maps(field.data_type())))
    };
    match ty {
        DataType::List(field) | DataType::Map(field, _) => DataType::List(member(field)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(member).collect()),
        other => other.clone(),
    }
}

/// The same buffers under another type: a map is laid out as a list of its entries.
fn relabelled(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    fn relabel(data: ArrayData, to: &DataType) -> Result<ArrayData> {
        let members: &[FieldRef] = match to {
            DataType::List(field) | DataType::Map(field, _) => std::slice::from_ref(field),
            DataType::Struct(fields) => fields,
            _ => return Ok(data),
        };
        let children = (data.child_data().iter().zip(members))
            .map(|(child, field)| relabel(child.clone(), field.data_type()))
            .collect::<Result<_>>()?;
        Ok(data.into_builder().data_type(to.clone()).child_data(children).build()?)
    }
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    Ok(make_array(relabel(array.to_data(), to)?))
}

/// A number for each different string of bytes. Counts are exact up to 2^53.
#[derive(Default)]
pub(in crate::aggregate) struct Counts {
    counts: HashMap<Box<[u8]>, f64>,
    key_bytes: usize,
}

impl Counts {
    /// Returns whether the key is new.
    pub fn add(&mut self, key: &[u8], weight: f64) -> bool {
        if let Some(count) = self.counts.get_mut(key) {
            *count += weight;
            return false;
        }
        self.key_bytes += key.len() + ALLOCATION_OVERHEAD_BYTES;
        self.counts.insert(key.into(), weight);
        true
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// In the order of the keys.
    pub fn sorted(&self) -> Vec<(&[u8], f64)> {
        let mut entries: Vec<_> = self.counts.iter().map(|(key, count)| (&**key, *count)).collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for (key, count) in &self.counts {
            put_piece(out, key);
            out.extend(count.to_le_bytes());
        }
    }

    pub fn merge(&mut self, mut written: &[u8]) -> Result<()> {
        while !written.is_empty() {
            let key = take_piece(&mut written)?;
            self.add(key, f64::from_le_bytes(take_array(&mut written)?));
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        self.counts.allocation_size() + self.key_bytes
    }
}

/// Appends a length, of one byte if it is small, and then the bytes.
pub(in crate::aggregate) fn put_piece(out: &mut Vec<u8>, piece: &[u8]) {
    match u8::try_from(piece.len()) {
        Ok(length) if length < u8::MAX => out.push(length),
        _ => {
            out.push(u8::MAX);
            out.extend((piece.len() as u64).to_le_bytes());
        }
    }
    out.extend_from_slice(piece);
}

pub(in crate::aggregate) fn take_piece<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = match take_array(bytes)? {
        [u8::MAX] => u64::from_le_bytes(take_array(bytes)?) as usize,
        [length] => length.into(),
    };
    bytes.split_off(..length).ok_or_else(cut_short)
}

pub(in crate::aggregate) fn take_array<const LENGTH: usize>(
    bytes: &mut &[u8],
) -> Result<[u8; LENGTH]> {
    let (array, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*array)
}

fn cut_short() -> Error {
    Error::internal("an aggregate's state is cut short")
}

/// For arrays or maps of these sizes.
pub(in crate::aggregate) fn list_offsets(sizes: Vec<usize>) -> Result<OffsetBuffer<i32>> {
    if i32::try_from(sizes.iter().sum::<usize>()).is_err() {
        let message = format!("an aggregate's results have over {} elements in all", i32::MAX);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(OffsetBuffer::from_lengths(sizes))
}

//! Aggregates that gather a group's values into an array or a map.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use nerite_types::{Result, SqlType};

use super::fold::{Codec, Counts, Fold, folding, list_offsets, put_piece, take_piece};
use super::{Aggregate, AggregateCall, Call, arrays, wrong_type};
use crate::cast::assemble;
use crate::coerce::concrete;
use crate::{Typed, canonical};

pub(super) static FUNCTIONS: &[Aggregate] = &[
    Aggregate::new("array_agg", &[], 1..=1, |call| list(call, Nulls::Kept)),
    Aggregate::new("collect_list", &["group_array"], 1..=2, |call| list(call, Nulls::Skipped)),
    Aggregate::new("collect_set", &["group_uniq_array"], 1..=2, |call| {
        list(call.into_distinct()?, Nulls::Skipped)
    }),
    Aggregate::new("map_agg", &[], 2..=2, map),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nulls {
    Kept,
    Skipped,
}

fn list(call: Call, nulls: Nulls) -> Result<AggregateCall> {
    let size_max = call.count(1, "size")?.unwrap_or(usize::MAX);
    let value = concrete(call.argument(0)?)?;
    let ty = SqlType::Array(Box::new(value.ty.clone()));
    let (arguments, is_distinct) = (vec![value], call.distinct);
    let mut name = call.name.to_owned();
    name.extend((size_max != usize::MAX).then(|| format!("[{size_max}]")));
    name.extend(is_distinct.then_some("[distinct]"));
    let elements = Codec::new(&arguments)?;
    let collect = Collect { elements, map_values: None, nulls, is_distinct, size_max };
    Ok(folding(name, collect, arguments, ty))
}

fn map(call: Call) -> Result<AggregateCall> {
    let (key, value) = (concrete(call.argument(0)?)?, concrete(call.argument(1)?)?);
    if key.ty.is_nested() || key.ty.is_json() {
        return Err(wrong_type(call.name, "plain values as keys", &key.ty));
    }
    let ty = SqlType::Map { key: Box::new(key.ty.clone()), value: Box::new(value.ty.clone()) };
    let arguments: Vec<Typed> = vec![canonical(key)?, value];
    let collect = Collect {
        elements: Codec::new(&arguments[..1])?,
        map_values: Some(Codec::new(&arguments[1..])?),
        nulls: Nulls::Skipped,
        is_distinct: true,
        size_max: usize::MAX,
    };
    Ok(folding(call.name.into(), collect, arguments, ty))
}

struct Collect {
    /// Of an array's elements, or a map's keys.
    elements: Codec,
    map_values: Option<Codec>,
    nulls: Nulls,
    is_distinct: bool,
    size_max: usize,
}

/// Parts that a call lacks are empty.
struct Entry<'a> {
    sort_key: &'a [u8],
    element: &'a [u8],
    map_value: &'a [u8],
}

#[derive(Default)]
struct Entries {
    /// In order of arrival.
    written: Vec<u8>,
    count: usize,
    seen: Counts,
}

fn read(mut written: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while !written.is_empty() {
        entries.push(Entry {
            sort_key: take_piece(&mut written)?,
            element: take_piece(&mut written)?,
            map_value: take_piece(&mut written)?,
        });
    }
    Ok(entries)
}

impl Collect {
    /// With an ORDER BY, which entries stay is known only at the end.
    fn push(&self, entries: &mut Entries, entry: Entry) {
        let is_dropped = entry.sort_key.is_empty()
            && (entries.count >= self.size_max
                || (self.is_distinct && !entries.seen.add(entry.element, 1.0)));
        if !is_dropped {
            for piece in [entry.sort_key, entry.element, entry.map_value] {
                put_piece(&mut entries.written, piece);
            }
            entries.count += 1;
        }
    }

    fn in_order<'a>(&self, entries: &'a Entries) -> Result<Vec<Entry<'a>>> {
        let mut entries = read(&entries.written)?;
        if entries.first().is_some_and(|entry| !entry.sort_key.is_empty()) {
            entries.sort_by_key(|entry| entry.sort_key);
            let mut seen = HashSet::new();
            entries.retain(|entry| !self.is_distinct || seen.insert(entry.element));
            entries.truncate(self.size_max);
        }
        Ok(entries)
    }
}

impl Fold for Collect {
    type State = Entries;
    const GROWS: bool = true;
    const IS_ORDERED: bool = true;

    fn strict_arguments(&self) -> usize {
        usize::from(self.nulls == Nulls::Skipped)
    }

    fn reader<'a>(
        &'a self,
        columns: &'a [ArrayRef],
    ) -> Result<impl FnMut(&mut Entries, usize) -> Result<()> + 'a> {
        let elements = self.elements.encode(columns)?;
        let map_values = self.map_values.as_ref().map(|codec| codec.encode(&columns[1..]));
        let map_values = map_values.transpose()?;
        let argument_count = 1 + usize::from(map_values.is_some());
        let sort_keys = columns.get(argument_count).map(|keys| keys.as_binary::<i32>());
        Ok(move |entries: &mut Entries, row| {
            let entry = Entry {
                sort_key: sort_keys.map_or(&[], |keys| keys.value(row)),
                element: elements.row(row).data(),
                map_value: map_values.as_ref().map_or(&[], |values| values.row(row).data()),
            };
            self.push(entries, entry);
            Ok(())
        })
    }

    fn write(&self, entries: &Entries, out: &mut Vec<u8>) {
        out.extend_from_slice(&entries.written);
    }

    fn merge(&self, entries: &mut Entries, written: &[u8]) -> Result<()> {
        read(written)?.into_iter().for_each(|entry| self.push(entries, entry));
        Ok(())
    }

    fn finish(&self, states: &mut [Entries], result: &DataType) -> Result<ArrayRef> {
        let (mut elements, mut map_values, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for entries in states.iter() {
            let entries = self.in_order(entries)?;
            sizes.push(entries.len());
            elements.extend(entries.iter().map(|entry| entry.element));
            if self.map_values.is_some() {
                map_values.extend(entries.iter().map(|entry| entry.map_value));
            }
        }
        let elements = self.elements.decode_one(elements)?;
        let Some(codec) = &self.map_values else { return arrays(elements, sizes, None) };
        assemble(result, list_offsets(sizes)?, vec![elements, codec.decode_one(map_values)?], None)
    }

    fn heap_bytes(entries: &Entries) -> usize {
        entries.written.capacity() + entries.seen.heap_bytes()
    }
}

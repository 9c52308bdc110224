//! Numbers the different keys of a GROUP BY, from 0, in the order that they are first seen.

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use datafusion::error::Result;

use super::packing::Packing;
use super::runs::RunFinder;
use super::slots::Slots;
use crate::integers::scramble;

/// A key that is one number is looked up by position while one in this many positions is used.
const POSITIONS_PER_KEY_MAX: u64 = 32;
const WARMED_ROWS: usize = 256;
const CACHED_BYTES_MAX: usize = 2 << 20;
const LOOKUPS_PER_KEY_MAX: usize = 3;

pub(crate) struct Keys {
    packing: Packing,
    /// The packed key of each group in turn.
    groups: Vec<u64>,
    lookup: Lookup,
    batch: Vec<u64>,
    runs: RunFinder,
    lookup_count: usize,
}

enum Lookup {
    /// One more than the group of each number from `least` on, or 0. NULL's comes before them.
    ByPosition {
        least: u64,
        entries: Vec<u32>,
    },
    ByHash(Slots),
}

impl Keys {
    pub(crate) fn new(fields: &[FieldRef]) -> Result<Self> {
        let packing = Packing::new(fields)?;
        let lookup = match packing.is_one_number() {
            true => Lookup::ByPosition { least: 0, entries: vec![0] },
            false => Lookup::ByHash(Slots::new()),
        };
        let (groups, batch, runs) = Default::default();
        Ok(Self { packing, groups, lookup, batch, runs, lookup_count: 0 })
    }

    pub(crate) fn count(&self) -> usize {
        self.groups.len() / self.packing.stride
    }

    /// Fills `numbers` with the group of each row.
    pub(crate) fn number(&mut self, keys: &[ArrayRef], numbers: &mut Vec<usize>) -> Result<()> {
        let is_costly = self.packing.has_text()
            || matches!(&self.lookup, Lookup::ByHash(slots) if slots.is_large());
        let runs = if is_costly { self.runs.find(keys) } else { None };
        match &runs {
            Some(runs) => self.number_each(&runs.keys(keys)?, numbers)?,
            None => self.number_each(keys, numbers)?,
        }
        self.lookup_count += numbers.len();
        if let Some(runs) = runs {
            *numbers = runs.spread(|run| numbers[run]);
        }
        Ok(())
    }

    /// Then a lookup stays cheap, however many keys there are.
    pub(super) fn are_found_by_position(&self) -> bool {
        matches!(self.lookup, Lookup::ByPosition { .. }) && !self.packing.has_text()
    }

    /// Whether they have outgrown the processor's cache, and many lookups find a new one.
    pub(super) fn are_often_new(&self) -> bool {
        self.bytes() > CACHED_BYTES_MAX
            && self.count() * LOOKUPS_PER_KEY_MAX > self.lookup_count
            && !self.are_found_by_position()
    }

    fn number_each(&mut self, keys: &[ArrayRef], numbers: &mut Vec<usize>) -> Result<()> {
        self.packing.pack(keys, &mut self.batch)?;
        self.make_room();
        numbers.clear();
        let (stride, groups, batch) = (self.packing.stride, &mut self.groups, &self.batch[..]);
        match (&mut self.lookup, stride) {
            (Lookup::ByPosition { least, entries }, _) => {
                let mut count = groups.len() / stride;
                numbers.extend(batch.chunks_exact(stride).map(|key| {
                    let entry =
                        &mut entries[number_in(key).map_or(0, |it| it - *least + 1) as usize];
                    if *entry == 0 {
                        key.iter().for_each(|word| groups.push(*word));
                        count += 1;
                        *entry = count as u32;
                    }
                    *entry as usize - 1
                }));
            }
            // Constant widths let the compiler unroll the hashing and the comparison.
            (Lookup::ByHash(slots), 1) => number_by_hash(slots, groups, batch, 1, numbers),
            (Lookup::ByHash(slots), 2) => number_by_hash(slots, groups, batch, 2, numbers),
            (Lookup::ByHash(slots), 3) => number_by_hash(slots, groups, batch, 3, numbers),
            (Lookup::ByHash(slots), _) => number_by_hash(slots, groups, batch, stride, numbers),
        }
        Ok(())
    }

    pub(super) fn into_columns(self) -> Result<Vec<ArrayRef>> {
        drop(self.lookup);
        self.packing.unpack(&self.groups)
    }

    pub(crate) fn bytes(&self) -> usize {
        let lookup_bytes = match &self.lookup {
            Lookup::ByPosition { entries, .. } => entries.capacity() * size_of::<u32>(),
            Lookup::ByHash(slots) => slots.bytes(),
        };
        lookup_bytes + self.packing.bytes() + self.groups.capacity() * size_of::<u64>()
    }

    /// Gives every number of the batch a position, or turns to hashing for good.
    fn make_room(&mut self) {
        let stride = self.packing.stride;
        let Lookup::ByPosition { least, entries } = &mut self.lookup else { return };
        let numbers = self.batch.chunks_exact(stride).filter_map(number_in);
        let held = entries.len() as u64 - 1;
        let covered = if held > 0 { (*least, *least + (held - 1)) } else { (u64::MAX, 0) };
        let (low, high) = numbers.fold(covered, |(low, high), it| (low.min(it), high.max(it)));
        if (low, high) == covered {
            return;
        }
        let keys_max = ((self.groups.len() + self.batch.len()) / stride) as u64;
        if high - low >= keys_max * POSITIONS_PER_KEY_MAX {
            let mut slots = Slots::new();
            self.groups
                .chunks_exact(stride)
                .for_each(|key| _ = slots.find_or_add(hash(key), |_| false));
            self.lookup = Lookup::ByHash(slots);
            return;
        }
        if held == 0 {
            *least = low;
        } else if low < *least {
            // With room to spare, so that descending keys do not move the entries for every batch.
            let lower = low.saturating_sub(held / 2);
            entries.splice(1..1, std::iter::repeat_n(0, (*least - lower) as usize));
            *least = lower;
        }
        entries.resize((high - *least) as usize + 2, 0);
    }
}

/// For a key that is one number. `None` if it is NULL.
#[inline]
fn number_in(key: &[u64]) -> Option<u64> {
    key.get(1).is_none_or(|is_null| *is_null == 0).then(|| key[0])
}

#[inline]
fn hash(key: &[u64]) -> u64 {
    scramble(key.iter().fold(0, |hash, word| scramble(hash ^ word)))
}

#[inline(always)]
fn number_by_hash(
    slots: &mut Slots,
    groups: &mut Vec<u64>,
    batch: &[u64],
    stride: usize,
    numbers: &mut Vec<usize>,
) {
    let mut hashes = [0; WARMED_ROWS];
    for keys in batch.chunks(WARMED_ROWS * stride) {
        let keys = keys.chunks_exact(stride);
        let hashes = &mut hashes[..keys.len()];
        hashes.iter_mut().zip(keys.clone()).for_each(|(slot, key)| *slot = hash(key));
        slots.warm(hashes);
        for (key, hash) in keys.zip(hashes) {
            let (number, is_new) = slots.find_or_add(*hash, |number| {
                groups[number * stride..][..stride]
                    .iter()
                    .zip(key)
                    .all(|(left, right)| left == right)
            });
            if is_new {
                groups.extend_from_slice(key);
            }
            numbers.push(number);
        }
    }
}

//! Finds the rows of a join's build side by their key.
//!
//! Rows with equal keys form a group. Where the keys' codes are dense, a table has each one's group.
//! Where they only lie close together, a bitmap has a bit for each, and a group's number is the count
//! of bits before its own: that takes a fifth of a byte per possible key, and so stays in the
//! processor's cache. Other codes go in a hash table.

use arrow::array::{ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use datafusion::error::Result;

use super::codes::{Coder, NO_MATCH};
use crate::integers::scramble;
use crate::vectors::with_best_instructions;

/// No index, with what building it takes, needs more, apart from a bitmap of the size below.
pub(super) const INDEX_BYTES_PER_ROW_MAX: usize = 88;
const SMALL_BITMAP_BITS: u64 = 1 << 23;
const BITS_PER_ROW_IF_SMALL: u64 = 4096;
const BITS_PER_ROW: u64 = 256;
const DIRECT_CODES_PER_ROW: u64 = 4;
const SMALL_DIRECT_CODES: u64 = 1 << 14;
/// Past this, a table outgrows the processor's nearer caches.
const CACHED_BYTES_MAX: usize = 1 << 20;
const WARMED_ROWS: usize = 256;
const NO_GROUP: u32 = u32::MAX;

pub(super) struct KeyIndex {
    coder: Coder,
    groups: Groups,
    /// The rows of each group in turn.
    rows: Vec<u32>,
    /// Where each group begins in `rows`, and then its length. Empty if each has one row.
    starts: Vec<u32>,
    /// Whether each group is the row of its own number, as when the keys are distinct and sorted.
    pub(super) groups_are_rows: bool,
}

enum Groups {
    /// The group of each code, and then [`NO_GROUP`], which stands for every code past them.
    Direct(Vec<u32>),
    /// `bits` ends with a word of zeros, which stands for every code past it.
    Bitmap { bits: Vec<u64>, groups_before: Vec<u32> },
    /// `keys` is empty if the codes are exact.
    Hashed { slots: Vec<Slot>, keys: Vec<ArrayRef> },
}

#[derive(Clone, Copy)]
struct Slot {
    code: u64,
    group: u32,
    first_row: u32,
}

/// The rows of a batch that found a group, in order.
#[derive(Default)]
pub(super) struct Hits {
    pub(super) rows: Vec<u32>,
    pub(super) groups: Vec<u32>,
}

impl KeyIndex {
    /// `row_count` is less than 2^32.
    pub(super) fn new(keys: &[ArrayRef], row_count: usize, nulls_match: bool) -> Result<Self> {
        let coder = Coder::fitted_to(keys, nulls_match);
        let codes = coder.codes(keys, row_count)?;
        let (groups, group_of_row, group_count) = match coder {
            Coder::Packed { code_count, .. } if suits_direct(code_count, row_count) => {
                direct(&codes, code_count)
            }
            Coder::Packed { code_count, .. } if suits_bitmap(code_count, row_count) => {
                bitmap(&codes, code_count)
            }
            Coder::Packed { .. } => hash_table(&codes, Vec::new())?,
            Coder::Hashed { .. } => hash_table(&codes, keys.to_vec())?,
        };
        let (rows, starts) = rows_by_group(&group_of_row, group_count);
        let groups_are_rows = starts.is_empty() && rows.iter().zip(0..).all(|(row, at)| *row == at);
        Ok(Self { coder, groups, rows, starts, groups_are_rows })
    }

    pub(super) fn find(&self, keys: &[ArrayRef], row_count: usize) -> Result<Hits> {
        let codes = self.coder.codes(keys, row_count)?;
        with_best_instructions(
            #[inline(always)]
            || self.find_codes(keys, &codes),
        )
    }

    #[inline(always)]
    fn find_codes(&self, keys: &[ArrayRef], codes: &[u64]) -> Result<Hits> {
        let row_count = codes.len();
        // The first two are written without a branch, which would be taken at random.
        match &self.groups {
            Groups::Direct(by_code) => {
                let (mut rows, mut groups, mut count) = (vec![0; row_count], vec![0; row_count], 0);
                for (row, code) in (0..).zip(codes) {
                    let group = by_code[(*code as usize).min(by_code.len() - 1)];
                    (rows[count], groups[count]) = (row, group);
                    count += usize::from(group != NO_GROUP);
                }
                rows.truncate(count);
                groups.truncate(count);
                Ok(Hits { rows, groups })
            }
            Groups::Bitmap { bits, groups_before } => {
                let (mut rows, mut count) = (vec![0; row_count], 0);
                for (row, code) in (0..).zip(codes) {
                    let word = bits[((code / 64) as usize).min(bits.len() - 1)];
                    rows[count] = row;
                    count += (word >> (code % 64) & 1) as usize;
                }
                rows.truncate(count);
                let mut groups = rows.clone();
                for row in &mut groups {
                    *row = rank(bits, groups_before, codes[*row as usize]);
                }
                Ok(Hits { rows, groups })
            }
            Groups::Hashed { slots, keys: stored } => {
                let comparers = comparers(stored, keys)?;
                let mut hits = Hits::default();
                for (first, codes) in (0..).step_by(WARMED_ROWS).zip(codes.chunks(WARMED_ROWS)) {
                    warm(slots, codes);
                    for (row, &code) in (first..).zip(codes).filter(|(_, code)| **code != NO_MATCH)
                    {
                        let slot = slots[slot_for(slots, code, row, &comparers)];
                        if slot.group != NO_GROUP {
                            hits.rows.push(row);
                            hits.groups.push(slot.group);
                        }
                    }
                }
                Ok(hits)
            }
        }
    }

    /// The one row of each group, unless some group has more.
    pub(super) fn only_rows(&self) -> Option<&[u32]> {
        self.starts.is_empty().then_some(&self.rows)
    }

    #[inline]
    pub(super) fn rows_of(&self, group: u32) -> &[u32] {
        let group = group as usize;
        match self.starts.is_empty() {
            true => &self.rows[group..=group],
            false => &self.rows[self.starts[group] as usize..self.starts[group + 1] as usize],
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let group_bytes = match &self.groups {
            Groups::Direct(by_code) => size_of_val(&by_code[..]),
            Groups::Bitmap { bits, groups_before } => {
                size_of_val(&bits[..]) + size_of_val(&groups_before[..])
            }
            Groups::Hashed { slots, .. } => size_of_val(&slots[..]),
        };
        group_bytes + size_of_val(&self.rows[..]) + size_of_val(&self.starts[..])
    }
}

/// Whether a bitmap of `bit_count` bits is worth clearing, for so many rows.
pub(super) fn suits_bitmap(bit_count: u64, row_count: usize) -> bool {
    let rows = row_count as u64;
    bit_count <= (rows * BITS_PER_ROW_IF_SMALL).min(SMALL_BITMAP_BITS).max(rows * BITS_PER_ROW)
}

fn suits_direct(code_count: u64, row_count: usize) -> bool {
    let cached_codes_max = (CACHED_BYTES_MAX / size_of::<u32>()) as u64;
    let dense_codes_max = (row_count as u64 * DIRECT_CODES_PER_ROW).min(cached_codes_max);
    code_count <= dense_codes_max.max(SMALL_DIRECT_CODES)
}

/// Also gives each row's group, and the number of groups.
fn direct(codes: &[u64], code_count: u64) -> (Groups, Vec<u32>, usize) {
    let (mut by_code, mut count) = (vec![NO_GROUP; code_count as usize + 1], 0);
    let groups = codes.iter().map(|&code| {
        if code == NO_MATCH {
            return NO_GROUP;
        }
        let group = &mut by_code[code as usize];
        if *group == NO_GROUP {
            (*group, count) = (count, count + 1);
        }
        *group
    });
    let groups = groups.collect();
    (Groups::Direct(by_code), groups, count as usize)
}

#[inline]
fn rank(bits: &[u64], groups_before: &[u32], code: u64) -> u32 {
    let word = (code / 64) as usize;
    groups_before[word] + (bits[word] & !(u64::MAX << (code % 64))).count_ones()
}

/// Also gives each row's group, and the number of groups.
fn bitmap(codes: &[u64], code_count: u64) -> (Groups, Vec<u32>, usize) {
    let mut bits = vec![0u64; code_count.div_ceil(64) as usize + 1];
    for code in codes.iter().filter(|code| **code != NO_MATCH) {
        bits[(code / 64) as usize] |= 1 << (code % 64);
    }
    let mut count = 0;
    let groups_before = bits.iter().map(|word| {
        count += word.count_ones();
        count - word.count_ones()
    });
    let groups_before: Vec<u32> = groups_before.collect();
    let groups = codes.iter().map(|code| match *code {
        NO_MATCH => NO_GROUP,
        code => rank(&bits, &groups_before, code),
    });
    let groups = groups.collect();
    (Groups::Bitmap { bits, groups_before }, groups, count as usize)
}

/// Also gives each row's group, and the number of groups.
fn hash_table(codes: &[u64], keys: Vec<ArrayRef>) -> Result<(Groups, Vec<u32>, usize)> {
    // A small table is kept mostly empty, so that a key that is missing meets an empty slot at once.
    let slot_count = (codes.len() * 2).max((codes.len() * 8).clamp(2, 1 << 14)).next_power_of_two();
    let mut slots = vec![Slot { code: NO_MATCH, group: NO_GROUP, first_row: 0 }; slot_count];
    let (comparers, mut count) = (comparers(&keys, &keys)?, 0);
    let groups = (0..).zip(codes).map(|(row, &code): (u32, _)| {
        if (row as usize).is_multiple_of(WARMED_ROWS) {
            warm(&slots, &codes[row as usize..codes.len().min(row as usize + WARMED_ROWS)]);
        }
        if code == NO_MATCH {
            return NO_GROUP;
        }
        let index = slot_for(&slots, code, row, &comparers);
        if slots[index].group == NO_GROUP {
            slots[index] = Slot { code, group: count, first_row: row };
            count += 1;
        }
        slots[index].group
    });
    let groups = groups.collect();
    Ok((Groups::Hashed { slots, keys }, groups, count as usize))
}

/// Reads the slots of these codes in a loop with no branch, so that their cache misses overlap.
fn warm(slots: &[Slot], codes: &[u64]) {
    if size_of_val(slots) > CACHED_BYTES_MAX {
        let groups = codes.iter().map(|code| slots[first_slot(slots, *code)].group);
        std::hint::black_box(groups.fold(0, |all, group| all ^ group));
    }
}

#[inline]
fn first_slot(slots: &[Slot], code: u64) -> usize {
    (scramble(scramble(code)) >> (64 - slots.len().trailing_zeros())) as usize
}

/// The slot that holds the key of `row`, or else the empty one that would.
#[inline]
fn slot_for(slots: &[Slot], code: u64, row: u32, comparers: &[DynComparator]) -> usize {
    let mut index = first_slot(slots, code);
    loop {
        let slot = slots[index];
        let is_equal = |compare: &DynComparator| compare(slot.first_row as _, row as _).is_eq();
        if slot.group == NO_GROUP || (slot.code == code && comparers.iter().all(is_equal)) {
            return index;
        }
        index = (index + 1) & (slots.len() - 1);
    }
}

fn comparers(stored: &[ArrayRef], sought: &[ArrayRef]) -> Result<Vec<DynComparator>> {
    let pairs = stored.iter().zip(sought);
    pairs
        .map(|(stored, sought)| Ok(make_comparator(stored, sought, SortOptions::default())?))
        .collect()
}

/// A counting sort. See [`KeyIndex::rows`] and [`KeyIndex::starts`].
fn rows_by_group(group_of_row: &[u32], group_count: usize) -> (Vec<u32>, Vec<u32>) {
    let grouped = || group_of_row.iter().enumerate().filter(|(_, group)| **group != NO_GROUP);
    let mut rows = vec![0; grouped().count()];
    if rows.len() == group_count {
        grouped().for_each(|(row, group)| rows[*group as usize] = row as u32);
        return (rows, Vec::new());
    }
    let mut starts = vec![0; group_count + 1];
    grouped().for_each(|(_, group)| starts[*group as usize] += 1);
    for group in 1..starts.len() {
        starts[group] += starts[group - 1];
    }
    for (row, group) in grouped().rev() {
        starts[*group as usize] -= 1;
        rows[starts[*group as usize] as usize] = row as u32;
    }
    (rows, starts)
}

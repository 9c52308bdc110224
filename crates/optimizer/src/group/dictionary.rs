//! Gives each different text of a key column a number.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::Buffer;
use datafusion::common::hash_utils::RandomState;

use super::slots::Slots;
use crate::integers::scramble;

const RECENT_BITS: u32 = 7;
/// Few enough that what they touch stays in the processor's cache.
const WARMED_ROWS: usize = 256;
/// No text is this long.
const NO_VIEW: u128 = u128::MAX;

pub(super) struct Dictionary {
    slots: Slots,
    /// Each text's view as it came. That of a short text holds all of it.
    views: Vec<u128>,
    /// All the texts in turn, and where each begins, and then their length.
    texts: String,
    starts: Vec<usize>,
    known: KnownViews,
    /// Short texts and their numbers, by hash. Where there are few, it spares the table.
    recent: Box<[(u128, u32); 1 << RECENT_BITS]>,
}

/// While batches point into the same buffers, as those from a join's build side do, a long text is
/// known by its view alone, and need not be read.
struct KnownViews {
    buffers: Vec<Buffer>,
    slots: Slots,
    /// Each view, in halves so that it is aligned more tightly, and its text's number.
    entries: Vec<([u64; 2], u32)>,
}

impl Dictionary {
    pub(super) fn new() -> Self {
        let (views, texts, known) = (Vec::new(), String::new(), KnownViews::of(&[]));
        let recent = Box::new([(NO_VIEW, 0); 1 << RECENT_BITS]);
        Self { slots: Slots::new(), views, texts, starts: vec![0], known, recent }
    }

    /// 0 for a NULL.
    pub(super) fn numbers(&mut self, array: &StringViewArray) -> Vec<u32> {
        let has_known_buffers = self.known.are_of(array.data_buffers());
        if !has_known_buffers {
            self.known = KnownViews::of(array.data_buffers());
        }
        let is_cold = !has_known_buffers && self.slots.is_large();
        // A join repeats a long text in neighbouring rows, as the very same view.
        let mut latest_long = (0, 0);
        let (nulls, mut numbers) = (array.nulls(), vec![0; array.len()]);
        for (row, (&view, number)) in array.views().iter().zip(&mut numbers).enumerate() {
            if is_cold && row % WARMED_ROWS == 0 {
                self.warm(array, row..array.len().min(row + WARMED_ROWS));
            }
            let place = (view_hash(view) >> (u64::BITS - RECENT_BITS)) as usize;
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            } else if self.recent[place].0 == view {
                *number = self.recent[place].1;
            } else if view as u32 <= MAX_INLINE_VIEW_LEN {
                *number = self.number_of_short(view, array, row);
                self.recent[place] = (view, *number);
            } else {
                if view != latest_long.0 {
                    latest_long = match has_known_buffers {
                        true => (view, self.number_by_view(view, array, row)),
                        false => (view, self.number_of_long(view, array.value(row))),
                    };
                }
                *number = latest_long.1;
            }
        }
        numbers
    }

    /// In the order of their numbers.
    pub(super) fn texts(&self) -> StringViewArray {
        let texts = self.starts.windows(2).map(|ends| &self.texts[ends[0]..ends[1]]);
        StringViewArray::from_iter_values(texts)
    }

    pub(super) fn bytes(&self) -> usize {
        let entry_bytes = size_of::<u128>() + size_of::<usize>();
        let own = self.slots.bytes() + self.views.capacity() * entry_bytes + self.texts.capacity();
        own + self.known.slots.bytes() + size_of_val(&self.known.entries[..])
    }

    /// Finding a long text misses the cache three times in turn: at its slot, its start and its
    /// bytes. This takes each step for many rows at once, so that their misses overlap.
    #[inline(never)]
    fn warm(&self, array: &StringViewArray, rows: Range<usize>) {
        let long = rows
            .filter(|row| array.views()[*row] as u32 > MAX_INLINE_VIEW_LEN && array.is_valid(*row));
        let hashes: Vec<u64> = long.map(|row| text_hash(array.value(row))).collect();
        self.slots.warm(&hashes);
        let numbers: Vec<usize> =
            hashes.iter().filter_map(|hash| self.slots.likely_number(*hash)).collect();
        let ends: Vec<[usize; 2]> =
            numbers.iter().map(|number| [self.starts[*number], self.starts[number + 1]]).collect();
        let bytes = ends.as_flattened().iter().filter_map(|end| self.texts.as_bytes().get(*end));
        std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
    }

    #[inline(always)]
    fn number_of_short(&mut self, view: u128, array: &StringViewArray, row: usize) -> u32 {
        let is_equal = |number: usize| self.views[number] == view;
        let (number, is_new) = self.slots.find_or_add(scramble(view_hash(view)), is_equal);
        if is_new {
            self.push(view, array.value(row));
        }
        number as u32
    }

    fn number_by_view(&mut self, view: u128, array: &StringViewArray, row: usize) -> u32 {
        let (halves, KnownViews { slots, entries, .. }) = (halves(view), &mut self.known);
        let (at, is_new) =
            slots.find_or_add(scramble(view_hash(view)), |at| entries[at].0 == halves);
        if is_new {
            let number = self.number_of_long(view, array.value(row));
            self.known.entries.push((halves, number));
        }
        self.known.entries[at].1
    }

    fn number_of_long(&mut self, view: u128, text: &str) -> u32 {
        let (number, is_new) = self.slots.find_or_add(text_hash(text), |number| {
            self.texts.as_bytes()[self.starts[number]..self.starts[number + 1]] == *text.as_bytes()
        });
        if is_new {
            self.push(view, text);
        }
        number as u32
    }

    #[cold]
    fn push(&mut self, view: u128, text: &str) {
        self.views.push(view);
        self.texts.push_str(text);
        self.starts.push(self.texts.len());
    }
}

impl KnownViews {
    fn of(buffers: &[Buffer]) -> Self {
        Self { buffers: buffers.to_vec(), slots: Slots::new(), entries: Vec::new() }
    }

    /// The buffers are held, so no other can have taken their addresses.
    fn are_of(&self, buffers: &[Buffer]) -> bool {
        self.buffers.iter().map(Buffer::as_ptr).eq(buffers.iter().map(Buffer::as_ptr))
    }
}

#[inline]
fn halves(view: u128) -> [u64; 2] {
    [view as u64, (view >> 64) as u64]
}

#[inline]
fn text_hash(text: &str) -> u64 {
    scramble(RandomState::default().hash_one(text))
}

#[inline]
fn view_hash(view: u128) -> u64 {
    let [low, high] = halves(view);
    scramble(scramble(low) ^ high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_stands_for_its_text_only_in_its_own_buffers() {
        let texts = |ends: [&str; 3]| {
            StringViewArray::from_iter_values(ends.map(|end| format!("a rather long text {end}")))
        };
        let (first, second) = (texts(["a", "b", "a"]), texts(["b", "c", "a"]));
        assert_eq!(first.views(), second.views());
        let mut dictionary = Dictionary::new();
        for (array, numbers) in [(&first, [0, 1, 0]), (&second, [1, 2, 0]), (&first, [0, 1, 0])] {
            (0..3).for_each(|_| assert_eq!(dictionary.numbers(array), numbers));
        }
    }

    #[test]
    fn many_texts_keep_their_numbers() {
        let text =
            |key: u32| (key % 9 != 1).then(|| "x".repeat(key as usize % 20) + &key.to_string());
        let array = || (0..50_000).map(text).collect::<StringViewArray>();
        let mut dictionary = Dictionary::new();
        let numbers = dictionary.numbers(&array());
        assert!(dictionary.slots.is_large());
        assert_eq!(dictionary.numbers(&array()), numbers);
        assert!(dictionary.texts().iter().flatten().eq(array().iter().flatten()));
    }
}

//! A reply's text as an array of views.

use std::ops::Range;

use arrow::array::StringViewArray;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::Malformed;

const VIEW_BYTES: usize = size_of::<u128>();
const INLINE_BYTES_MAX: usize = 12;

/// Where each value lies in `data`, if a NUL separates them.
pub(super) fn separated(data: &str, rows: usize) -> Vec<Range<usize>> {
    let bytes = data.as_bytes();
    let nuls = BooleanBuffer::collect_bool(bytes.len(), |at| bytes[at] == 0);
    let mut ranges = Vec::with_capacity(rows.min(bytes.len() + 1));
    let mut start = 0;
    for end in nuls.set_indices().take(rows) {
        ranges.push(start..end);
        start = end + 1;
    }
    ranges.push(start..bytes.len());
    ranges
}

pub(super) fn array(
    data: &str,
    ranges: &[Range<usize>],
    bytes_max: usize,
    nulls: Option<NullBuffer>,
) -> Result<StringViewArray, Malformed> {
    let fits = |range: &Range<usize>| range.len() <= bytes_max && data.get(range.clone()).is_some();
    if i32::try_from(data.len()).is_err() || !ranges.iter().all(fits) {
        return Err("text has a bad length".into());
    }
    if nulls.as_ref().is_some_and(|nulls| nulls.len() != ranges.len()) {
        return Err("text has the wrong number of rows".into());
    }
    let padded = [data.as_bytes(), &[0; VIEW_BYTES]].concat();
    let views: Vec<u128> = ranges.iter().map(|range| view(&padded, range)).collect();
    let has_long = ranges.iter().any(|range| range.len() > INLINE_BYTES_MAX);
    let buffers = Vec::from_iter(has_long.then(|| Buffer::from_vec(padded)));
    // SAFETY: each range is a `str` within the one buffer, and `nulls` has a bit for each.
    Ok(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) })
}

/// As Arrow's `make_view`, whose branch on the length is mispredicted for most words.
fn view(padded: &[u8], range: &Range<usize>) -> u128 {
    let head = padded[range.start..].first_chunk().map_or(0, |head| u128::from_le_bytes(*head));
    let length = range.len();
    let rest = match length <= INLINE_BYTES_MAX {
        true => head & ((1 << (8 * length)) - 1),
        false => u128::from(head as u32) | (range.start as u128) << 64,
    };
    rest << 32 | length as u128
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;

    use super::*;

    #[test]
    fn values_of_every_length_make_a_valid_array() {
        let values: Vec<String> = (0..40).map(|n| "é".repeat(n / 2) + &"x".repeat(n % 2)).collect();
        let data = values.join("\0");
        let text = array(&data, &separated(&data, values.len()), usize::MAX, None).unwrap();
        text.to_data().validate_full().unwrap();
        assert_eq!(text, StringViewArray::from(values));
    }

    #[test]
    fn a_range_that_cuts_a_character_or_is_too_long_is_refused() {
        assert!(array("éa", &[0..2, 2..3], 2, None).is_ok());
        assert!(array("éa", &[0..1, 1..3], 2, None).is_err());
        assert!(array("éa", &[0..2, 2..4], 2, None).is_err());
        assert!(array("éa", &[0..0, 0..3], 2, None).is_err());
    }
}

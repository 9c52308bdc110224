//! Functions that rewrite characters or stretches of a text.

use std::collections::HashMap;
use std::ops::Range;

use nerite_types::{Error, ErrorKind, Result, SqlType};

use super::Parameter::{Integer, Text};
use super::string::{after_characters, left, to_count, trim};
use super::{Call, Scalar};
use crate::Typed;
use crate::kernel::TextOut;

const STRING: SqlType = SqlType::String;
/// For upper-case letters, lower-case letters and digits.
const MASKS: [&str; 3] = ["X", "x", "n"];
/// The work on one row grows with the product of the lengths, and cannot be cancelled.
const EDIT_CELLS_MAX: usize = 100_000_000;

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("initcap", &[], 1..=1, |call| {
        call.taking(&[Text])?.returns(STRING, |batch| batch.map1(initcap))
    }),
    Scalar::new("translate", &[], 3..=3, translate),
    // These three strip any of a set of characters.
    Scalar::new("trim_in", &[], 1..=2, |call| {
        trim(call, |text, set| text.trim_matches(|letter| set.contains(letter)))
    }),
    Scalar::new("ltrim_in", &[], 1..=2, |call| {
        trim(call, |text, set| text.trim_start_matches(|letter| set.contains(letter)))
    }),
    Scalar::new("rtrim_in", &[], 1..=2, |call| {
        trim(call, |text, set| text.trim_end_matches(|letter| set.contains(letter)))
    }),
    Scalar::new("overlay", &["insert"], 4..=4, |call| {
        call.taking(&[Text, Integer, Integer, Text])?.returns(STRING, |batch| {
            let (texts, positions) = (batch.argument(0)?, batch.argument::<i64>(1)?);
            let (lengths, news) = (batch.argument::<i64>(2)?, batch.argument(3)?);
            batch.write_each(|row, out| {
                let (text, position) = (texts.get(row), positions.get(row));
                let length = usize::try_from(lengths.get(row)).unwrap_or(usize::MAX);
                match stretch(text, position.saturating_sub(1), length) {
                    Some(old) => splice(text, old, news.get(row), out),
                    None => out.push(text),
                }
            })
        })
    }),
    // Counts from 0, and by default replaces as many characters as it brings.
    Scalar::new("sub_replace", &[], 3..=4, |call| {
        call.taking(&[Text, Text, Integer])?.nullable().returns(STRING, |batch| {
            let (texts, news) = (batch.argument(0)?, batch.argument::<&str>(1)?);
            let (starts, lengths) = (batch.argument(2)?, batch.argument::<i64>(3).ok());
            batch.write_each(|row, out| {
                let (text, new) = (texts.get(row), news.get(row));
                let length = match &lengths {
                    Some(lengths) => usize::try_from(lengths.get(row)).ok(),
                    None => Some(new.chars().count()),
                };
                match length.and_then(|length| stretch(text, starts.get(row), length)) {
                    Some(old) => splice(text, old, new, out),
                    None => out.null(),
                }
            })
        })
    }),
    Scalar::new("append_trailing_char_if_absent", &[], 2..=2, |call| {
        call.taking(&[Text])?.nullable().returns(STRING, |batch| {
            let (texts, ends) = (batch.argument::<&str>(0)?, batch.argument::<&str>(1)?);
            batch.write_each(|row, out| {
                let (text, end) = (texts.get(row), ends.get(row));
                if end.chars().count() != 1 {
                    return out.null();
                }
                out.push(text.strip_suffix(end).unwrap_or(text))?;
                out.push(end)
            })
        })
    }),
    Scalar::new("mask", &[], 1..=4, |call| {
        let call = (MASKS.iter().zip(1..))
            .fold(call, |call, (mask, position)| call.default(position, Typed::string(*mask)));
        call.taking(&[Text])?.returns(STRING, |batch| {
            let arguments = batch.all::<&str>()?;
            batch.write_each(|row, out| {
                let text = arguments[0].get(row);
                let masks = [1, 2, 3].map(|position| left(arguments[position].get(row), 1));
                mask(text, 0..text.len(), masks, out)
            })
        })
    }),
    Scalar::new("mask_first_n", &[], 1..=2, |call| mask_bytes(call, |_, count| 0..count)),
    Scalar::new("mask_last_n", &[], 1..=2, |call| {
        mask_bytes(call, |length, count| length.saturating_sub(count)..length)
    }),
    Scalar::new("levenshtein", &["levenshtein_distance", "edit_distance"], 2..=2, |call| {
        call.taking(&[Text])?.returns(SqlType::Int, |batch| {
            batch.map2(|from: &str, to: &str| {
                if from.len().saturating_mul(to.len()) <= EDIT_CELLS_MAX {
                    return Ok(strsim::levenshtein(from, to) as i32);
                }
                let message = format!(
                    "levenshtein is limited to texts whose lengths multiply to {EDIT_CELLS_MAX}"
                );
                Err(Error::new(ErrorKind::Limit, message))
            })
        })
    }),
];

/// A word is a run of letters and digits.
fn initcap(text: &str) -> String {
    let (mut result, mut is_in_word) = (String::with_capacity(text.len()), false);
    for letter in text.chars() {
        if is_in_word {
            result.extend(letter.to_lowercase());
        } else {
            result.extend(letter.to_uppercase());
        }
        is_in_word = letter.is_alphanumeric();
    }
    result
}

/// A character that has no partner is dropped.
fn translate(call: Call) -> Result<Typed> {
    call.taking(&[Text])?.returns(STRING, |batch| {
        let (texts, olds) = (batch.argument::<&str>(0)?, batch.argument::<&str>(1)?);
        let news = batch.argument::<&str>(2)?;
        let (mut partners, mut last) = (HashMap::new(), ("", ""));
        batch.write_each(|row, out| {
            let (old, new) = (olds.get(row), news.get(row));
            if last != (old, new) {
                last = (old, new);
                partners.clear();
                let mut new = new.split_inclusive(|_| true);
                for letter in old.chars() {
                    partners.entry(letter).or_insert(new.next().unwrap_or(""));
                }
            }
            texts.get(row).chars().try_for_each(|letter| match partners.get(&letter) {
                Some(partner) => out.push(partner),
                None => out.push(letter.encode_utf8(&mut [0; 4])),
            })
        })
    })
}

/// The bytes of up to `length` characters from `start`; `None` if no character is there.
fn stretch(text: &str, start: i64, length: usize) -> Option<Range<usize>> {
    let rest = after_characters(text, start.try_into().ok()?).filter(|rest| !rest.is_empty())?;
    let after = after_characters(rest, length).unwrap_or("");
    Some(text.len() - rest.len()..text.len() - after.len())
}

fn splice(text: &str, old: Range<usize>, new: &str, out: &mut TextOut) -> Result<()> {
    [&text[..old.start], new, &text[old.end..]].into_iter().try_for_each(|piece| out.push(piece))
}

/// `bytes` picks what to mask from the text's length and the count, both in bytes.
fn mask_bytes(call: Call, bytes: fn(usize, usize) -> Range<usize>) -> Result<Typed> {
    let name = call.name;
    let kernel = call.default(1, Typed::bigint(i64::MAX)).taking(&[Text, Integer])?;
    kernel.returns(STRING, move |batch| {
        let (texts, counts) = (batch.argument::<&str>(0)?, batch.argument::<i64>(1)?);
        batch.write_each(|row, out| match (texts.get(row), counts.get(row)) {
            (_, ..0) => Err(Error::invalid(format!("{name}'s count must be 0 or more"))),
            (text, count) => mask(text, bytes(text.len(), to_count(count)), MASKS, out),
        })
    })
}

fn mask(text: &str, bytes: Range<usize>, masks: [&str; 3], out: &mut TextOut) -> Result<()> {
    text.char_indices().try_for_each(|(at, letter)| match letter {
        'A'..='Z' if bytes.contains(&at) => out.push(masks[0]),
        'a'..='z' if bytes.contains(&at) => out.push(masks[1]),
        '0'..='9' if bytes.contains(&at) => out.push(masks[2]),
        _ => out.push(&text[at..at + letter.len_utf8()]),
    })
}

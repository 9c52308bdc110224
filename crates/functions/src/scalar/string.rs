//! String functions. Positions count characters from 1; only the lengths and `ascii` see bytes.

use nerite_types::Result;
use nerite_types::SqlType::{self, Boolean, Int};

use super::Parameter::{Integer, Text};
use super::binary::undecoded;
use super::nested::reverse_array;
use super::{Call, Scalar};
use crate::kernel::Kernel;
use crate::registry::MANY;
use crate::{Typed, like};

const STRING: SqlType = SqlType::String;

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("concat", &[], 1..=MANY, |call| {
        call.taking(&[Text])?.returns(STRING, |batch| {
            let pieces = batch.all()?;
            batch
                .write_each(|row, out| pieces.iter().try_for_each(|piece| out.push(piece.get(row))))
        })
    }),
    Scalar::new("substring", &["substr", "mid"], 2..=3, |call| {
        let kernel = call.default(2, Typed::bigint(i64::MAX)).taking(&[Text, Integer])?;
        kernel.returns(STRING, |batch| batch.map3(substring))
    }),
    Scalar::new("left", &["strleft"], 2..=2, |call| {
        call.taking(&[Text, Integer])?.returns(STRING, |batch| batch.map2(left))
    }),
    Scalar::new("right", &["strright"], 2..=2, |call| {
        call.taking(&[Text, Integer])?.returns(STRING, |batch| batch.map2(right))
    }),
    Scalar::new("length", &["octet_length"], 1..=1, |call| length(call, 1)),
    Scalar::new("bit_length", &[], 1..=1, |call| length(call, 8)),
    Scalar::new("char_length", &["character_length"], 1..=1, |call| {
        call.taking(&[Text])?
            .returns(Int, |batch| batch.map1(|text: &str| text.chars().count() as i32))
    }),
    Scalar::new("lower", &["lcase"], 1..=1, |call| {
        call.taking(&[Text])?.returns(STRING, |batch| batch.map1(str::to_lowercase))
    }),
    Scalar::new("upper", &["ucase"], 1..=1, |call| {
        call.taking(&[Text])?.returns(STRING, |batch| batch.map1(str::to_uppercase))
    }),
    Scalar::new("trim", &[], 1..=2, |call| {
        trim(call, |text, unwanted| trim_end(trim_start(text, unwanted), unwanted))
    }),
    Scalar::new("ltrim", &[], 1..=2, |call| trim(call, trim_start)),
    Scalar::new("rtrim", &[], 1..=2, |call| trim(call, trim_end)),
    Scalar::new("lpad", &[], 3..=3, |call| pad(call, true)),
    Scalar::new("rpad", &[], 3..=3, |call| pad(call, false)),
    Scalar::new("replace", &[], 3..=3, |call| replace(call, false)),
    Scalar::new("replace_empty", &[], 3..=3, |call| replace(call, true)),
    Scalar::new("repeat", &[], 2..=2, repeat),
    Scalar::new("space", &[], 1..=1, |mut call| {
        call.arguments.insert(0, Typed::string(" "));
        repeat(call)
    }),
    Scalar::new("reverse", &[], 1..=1, |mut call| {
        if let Some(array) = call.arguments.pop_if(|value| matches!(value.ty, SqlType::Array(_))) {
            return reverse_array(array);
        }
        call.taking(&[Text])?.returns(STRING, |batch| {
            batch.map1(|text: &str| text.chars().rev().collect::<String>())
        })
    }),
    Scalar::new("instr", &[], 2..=2, |call| {
        call.taking(&[Text])?
            .returns(Int, |batch| batch.map2(|text, needle| locate(needle, text, 1)))
    }),
    Scalar::new("locate", &["position"], 2..=3, |call| {
        let kernel = call.default(2, Typed::bigint(1)).taking(&[Text, Text, Integer])?;
        kernel.returns(Int, |batch| batch.map3(locate))
    }),
    Scalar::new("count_substrings", &[], 2..=3, |call| {
        let kernel = call.default(2, Typed::bigint(1)).taking(&[Text, Text, Integer])?;
        kernel.returns(Int, |batch| {
            batch.map3(|text, needle: &str, from: i64| {
                let rest = from_position(text, from).filter(|_| !needle.is_empty());
                rest.map_or(0, |rest| rest.matches(needle).count() as i32)
            })
        })
    }),
    Scalar::new("like", &[], 2..=2, |call| {
        let [text, pattern] = call.exactly()?;
        like(text, pattern, None)
    }),
    Scalar::new("starts_with", &[], 2..=2, |call| {
        call.taking(&[Text])?
            .returns(Boolean, |batch| batch.map2(|text: &str, start: &str| text.starts_with(start)))
    }),
    Scalar::new("ends_with", &[], 2..=2, |call| {
        call.taking(&[Text])?
            .returns(Boolean, |batch| batch.map2(|text: &str, end: &str| text.ends_with(end)))
    }),
    Scalar::new("ascii", &[], 1..=1, |call| {
        call.taking(&[Text])?
            .returns(Int, |batch| batch.map1(|text: &str| text.bytes().next().map_or(0, i32::from)))
    }),
    Scalar::new("strcmp", &[], 2..=2, |call| {
        call.taking(&[Text])?.returns(SqlType::TinyInt, |batch| {
            batch.map2(|left: &str, right: &str| left.cmp(right) as i8)
        })
    }),
];

fn length(mut call: Call, units_per_byte: i32) -> Result<Typed> {
    call.arguments = call.arguments.into_iter().map(undecoded).collect();
    let units = move |bytes: usize| (bytes as i32).saturating_mul(units_per_byte);
    if call.arguments.iter().any(|value| value.ty.is_binary()) {
        return Kernel::new(call.name, call.arguments)
            .returns(Int, move |batch| batch.map1(|bytes: &[u8]| units(bytes.len())));
    }
    call.taking(&[Text])?.returns(Int, move |batch| batch.map1(|text: &str| units(text.len())))
}

/// A negative count is none.
pub(super) fn to_count(count: i64) -> usize {
    usize::try_from(count).unwrap_or(0)
}

/// `None` if the text has fewer characters than that.
pub(super) fn after_characters(text: &str, count: usize) -> Option<&str> {
    if count > text.len() {
        return None;
    }
    if text.as_bytes()[..count].is_ascii() {
        return Some(&text[count..]);
    }
    let mut letters = text.chars();
    letters.nth(count - 1).map(|_| letters.as_str())
}

pub(super) fn left(text: &str, count: i64) -> &str {
    &text[..text.len() - after_characters(text, to_count(count)).map_or(0, str::len)]
}

/// A negative count is instead the position to start from, as in Doris.
fn right(text: &str, count: i64) -> &str {
    match count {
        ..=0 => substring(text, count.saturating_neg(), i64::MAX),
        _ => last_characters(text, count.unsigned_abs()).unwrap_or(text),
    }
}

fn last_characters(text: &str, count: u64) -> Option<&str> {
    let (start, _) = text.char_indices().nth_back(usize::try_from(count).ok()?.checked_sub(1)?)?;
    Some(&text[start..])
}

fn substring(text: &str, position: i64, length: i64) -> &str {
    let rest = match position {
        1.. => after_characters(text, to_count(position - 1)),
        _ => last_characters(text, position.unsigned_abs()),
    };
    left(rest.unwrap_or_default(), length)
}

/// What to strip is a space by default.
pub(super) fn trim(call: Call, strip: for<'a> fn(&'a str, &str) -> &'a str) -> Result<Typed> {
    let kernel = call.default(1, Typed::string(" ")).taking(&[Text])?;
    kernel.returns(STRING, move |batch| batch.map2(strip))
}

/// Strips repeats of a whole string, not of a set of characters.
fn trim_start<'a>(mut text: &'a str, unwanted: &str) -> &'a str {
    while let Some(rest) = text.strip_prefix(unwanted).filter(|_| !unwanted.is_empty()) {
        text = rest;
    }
    text
}

fn trim_end<'a>(mut text: &'a str, unwanted: &str) -> &'a str {
    while let Some(rest) = text.strip_suffix(unwanted).filter(|_| !unwanted.is_empty()) {
        text = rest;
    }
    text
}

fn pad(call: Call, at_start: bool) -> Result<Typed> {
    call.taking(&[Text, Integer, Text])?.nullable().returns(STRING, move |batch| {
        let (texts, lengths) = (batch.argument(0)?, batch.argument::<i64>(1)?);
        let fillers = batch.argument::<&str>(2)?;
        batch.write_each(|row, out| {
            let (length, filler) = (lengths.get(row), fillers.get(row));
            if length < 0 {
                return out.null();
            }
            let text = left(texts.get(row), length);
            let missing = to_count(length) - text.chars().count();
            if missing == 0 {
                return out.push(text);
            }
            let filler_length = filler.chars().count();
            let Some(repeats) = missing.checked_div(filler_length) else { return Ok(()) };
            let (before, after) = if at_start { ("", text) } else { (text, "") };
            out.push(before)?;
            out.push_repeated(filler, repeats)?;
            out.push(left(filler, (missing % filler_length) as i64))?;
            out.push(after)
        })
    })
}

/// `finds_empty` is whether empty text occurs around every character, or nowhere.
fn replace(call: Call, finds_empty: bool) -> Result<Typed> {
    call.taking(&[Text])?.returns(STRING, move |batch| {
        let (texts, olds) = (batch.argument::<&str>(0)?, batch.argument::<&str>(1)?);
        let news = batch.argument(2)?;
        batch.write_each(|row, out| {
            let (text, old) = (texts.get(row), olds.get(row));
            if old.is_empty() && !finds_empty {
                return out.push(text);
            }
            text.split(old).enumerate().try_for_each(|(index, kept)| {
                out.push(if index == 0 { "" } else { news.get(row) })?;
                out.push(kept)
            })
        })
    })
}

fn repeat(call: Call) -> Result<Typed> {
    call.taking(&[Text, Integer])?.returns(STRING, |batch| {
        let (texts, counts) = (batch.argument(0)?, batch.argument(1)?);
        batch.write_each(|row, out| out.push_repeated(texts.get(row), to_count(counts.get(row))))
    })
}

fn from_position(text: &str, position: i64) -> Option<&str> {
    after_characters(text, usize::try_from(position).ok()?.checked_sub(1)?)
}

/// 0 if the needle does not occur at or after `from`.
fn locate(needle: &str, text: &str, from: i64) -> i32 {
    let rest = from_position(text, from);
    let skipped = rest.and_then(|rest| Some(rest[..rest.find(needle)?].chars().count()));
    skipped.map_or(0, |skipped| from as i32 + skipped as i32)
}

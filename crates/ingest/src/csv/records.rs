//! Splits CSV bytes into records and fields.
//!
//! Arrow's reader does not serve here: it has no separators of several characters, cannot tell `\N`
//! from `"\N"`, and takes an unclosed quote to mean the rest of the file.
//!
//! Invariants:
//! - A record ends at a line's end outside quotes. If that is LF, so is CRLF.
//! - A quote counts only at the start of a field. Inside that field it is doubled, or escaped.
//! - Time is linear in the input.

use std::borrow::Cow;
use std::ops::Range;

pub(crate) const FIELDS_MAX: usize = 10_000;
pub(crate) const NULL_MARK: &str = "\\N";

#[derive(Debug, Clone)]
pub(crate) struct Punctuation {
    /// Neither is empty or holds `quote`, and the separator does not hold the line's end.
    pub separator: String,
    pub line_end: String,
    /// These are ASCII, and differ.
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Drops a pair of `"` around a field, although they protect nothing.
    pub trims_quotes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the text is not UTF-8; convert it, or use `nerite load`")]
    NotUtf8,
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error(
        "text follows a closing quote; check column_separator, and write a quote inside a field \
         twice, or set escape"
    )]
    TextAfterQuote,
}

/// It is filled again for each record.
#[derive(Debug, Default)]
pub(crate) struct Record {
    /// Without its line's end. It is empty for an empty line.
    pub length: usize,
    /// Where the next one starts. `None` if the bytes end first.
    pub next: Option<usize>,
    pub field_count: usize,
    /// No more than [`FIELDS_MAX`].
    fields: Vec<Field>,
    fault: Option<Fault>,
}

#[derive(Debug)]
struct Field {
    /// Inside any quotes.
    range: Range<usize>,
    form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    Quoted,
    /// Quoted, and with quotes or escapes inside.
    Escaped,
}

impl Punctuation {
    pub fn plain(separator: &str, quote: Option<u8>) -> Self {
        let (separator, line_end) = (separator.to_owned(), "\n".to_owned());
        Self { separator, line_end, quote, escape: None, trims_quotes: false }
    }

    /// How many of the first bytes are whole records.
    pub fn whole_records(&self, bytes: &[u8]) -> usize {
        if let [only] = self.line_end.as_bytes()
            && self.quote.is_none_or(|quote| memchr::memchr(quote, bytes).is_none())
        {
            return memchr::memrchr(*only, bytes).map_or(0, |last| last + 1);
        }
        let (mut record, mut length) = (Record::default(), 0);
        loop {
            self.split(&bytes[length..], &mut record);
            let Some(next) = record.next else { return length };
            length += next;
        }
    }

    /// Finds the record that `bytes` start with.
    pub fn split(&self, bytes: &[u8], record: &mut Record) {
        record.fields.clear();
        (record.field_count, record.fault) = (0, None);
        self.end_line(bytes, 0, record);
        let (separator, mut start) = (self.separator.as_bytes(), 0);
        loop {
            let rest = &bytes[start..record.length];
            let end = match self.quote {
                Some(quote) if rest.first() == Some(&quote) => {
                    let Some((closing, form)) = self.find_closing(bytes, quote, start + 1) else {
                        (record.length, record.next) = (bytes.len(), None);
                        record.fault = Some(Fault::UnclosedQuote);
                        return;
                    };
                    record.push(start + 1..closing, form);
                    if closing >= record.length {
                        self.end_line(bytes, closing + 1, record);
                    }
                    let after = &bytes[closing + 1..record.length];
                    if !after.is_empty() && !after.starts_with(separator) {
                        record.fault = Some(Fault::TextAfterQuote);
                        return;
                    }
                    closing + 1
                }
                _ => {
                    let end = start + field_length(rest, separator);
                    record.push(start..end, Form::Plain);
                    end
                }
            };
            if end == record.length {
                return;
            }
            start = end + separator.len();
        }
    }

    /// `None` for NULL, and past the last field. `text` is that of [`Record::text`].
    #[inline]
    pub fn field<'a>(&self, record: &Record, text: &'a str, at: usize) -> Option<Cow<'a, str>> {
        let Field { range, form } = record.fields.get(at)?;
        let text = text.get(range.clone())?;
        match form {
            Form::Plain if text == NULL_MARK => None,
            Form::Plain if self.trims_quotes => Some(
                text.strip_prefix('"')
                    .and_then(|rest| rest.strip_suffix('"'))
                    .unwrap_or(text)
                    .into(),
            ),
            Form::Plain | Form::Quoted => Some(text.into()),
            Form::Escaped => Some(self.unescaped(text).into()),
        }
    }

    fn end_line(&self, bytes: &[u8], from: usize, record: &mut Record) {
        let found = match self.line_end.as_bytes() {
            [only] => memchr::memchr(*only, &bytes[from..]),
            several => memchr::memmem::find(&bytes[from..], several),
        };
        record.next = found.map(|distance| from + distance + self.line_end.len());
        record.length = found.map_or(bytes.len(), |distance| from + distance);
        if self.line_end == "\n" && bytes[from..record.length].ends_with(b"\r") {
            record.length -= 1;
        }
    }

    fn find_closing(&self, bytes: &[u8], quote: u8, mut from: usize) -> Option<(usize, Form)> {
        let mut form = Form::Quoted;
        loop {
            let at =
                from + memchr::memchr2(quote, self.escape.unwrap_or(quote), bytes.get(from..)?)?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some((at, form));
            }
            (from, form) = (at + 2, Form::Escaped);
        }
    }

    fn unescaped(&self, text: &str) -> String {
        let is_mark = |letter: &char| {
            u8::try_from(*letter).is_ok_and(|byte| [self.quote, self.escape].contains(&Some(byte)))
        };
        let (mut letters, mut plain) = (text.chars().peekable(), String::new());
        while let Some(letter) = letters.next() {
            plain.push(letters.next_if(|next| is_mark(&letter) && is_mark(next)).unwrap_or(letter));
        }
        plain
    }
}

impl Record {
    /// `bytes` are those that it was split from.
    pub fn text<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, Fault> {
        let text = std::str::from_utf8(&bytes[..self.length]).map_err(|_| Fault::NotUtf8)?;
        self.fault.map_or(Ok(text), Err)
    }

    #[inline]
    fn push(&mut self, range: Range<usize>, form: Form) {
        self.field_count += 1;
        if self.field_count <= FIELDS_MAX {
            self.fields.push(Field { range, form });
        }
    }
}

/// Fields are short, so testing eight bytes at a time beats setting up a vector search for each.
#[inline]
fn field_length(rest: &[u8], separator: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let [only] = separator else {
        let found = rest.windows(separator.len()).position(|window| window == separator);
        return found.unwrap_or(rest.len());
    };
    let (words, tail) = rest.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(*only));
        let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if zeros != 0 {
            return 8 * number + zeros.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().position(|byte| byte == only).unwrap_or(tail.len())
}

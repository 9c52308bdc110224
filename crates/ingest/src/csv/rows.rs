//! Reads a CSV source: a row at a time for its top, and then a block at a time.

use std::sync::Arc;

use nerite_types::{Error, Result};

use super::records::{FIELDS_MAX, Fault, Punctuation, Record};
use super::{CsvFile, LIKELY_SEPARATORS};
use crate::blocks::{Block, Blocks, find};
use crate::chunk::{Chunk, Chunks, Parsed, Piece, Request};
use crate::convert::TextRows;
use crate::source::{Input, SourceFile};

pub(crate) struct CsvReader {
    blocks: Blocks,
    punctuation: Punctuation,
    record: Record,
}

pub(crate) struct Row {
    pub line: u64,
    pub fields: Result<Vec<Option<String>>, Fault>,
}

impl CsvReader {
    /// Refuses two kinds of text that would pass for UTF-8 lines.
    pub fn open(source: &Arc<SourceFile>, input: Input, punctuation: &Punctuation) -> Result<Self> {
        let blocks = Blocks::open(source, input, &punctuation.line_end)?;
        blocks.refuse_utf16(punctuation.separator.contains('\0'))?;
        let top = blocks.ahead().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if punctuation.line_end == "\n" && !top.contains('\n') && top.trim_end().contains('\r') {
            let error = source.unreadable("its lines end with a lone CR");
            return Err(error.with_hint("set line_delimiter to \\r"));
        }
        Ok(Self { blocks, punctuation: punctuation.clone(), record: Record::default() })
    }

    /// Whatever they hold.
    pub fn skip_lines(&mut self, count: u64) -> Result<()> {
        let line_end = &self.punctuation.line_end;
        let one_line = |bytes: &[u8], _| find(bytes, line_end).map_or(0, |at| at + line_end.len());
        for _ in 0..count {
            if self.blocks.next(one_line)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Skips empty lines.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let Self { blocks, punctuation, record } = self;
        loop {
            let block = blocks.next(|bytes, _| {
                punctuation.split(bytes, record);
                record.next.unwrap_or(0)
            })?;
            let Some(block) = block else { return Ok(None) };
            if record.length > 0 {
                let fields = record.text(&block.bytes).map(|text| {
                    let field = |at| punctuation.field(record, text, at).map(Into::into);
                    (0..record.field_count.min(FIELDS_MAX + 1)).map(field).collect()
                });
                return Ok(Some(Row { line: block.line_at(0), fields }));
            }
        }
    }
}

impl Piece for CsvFile {
    fn source(&self) -> &SourceFile {
        &self.source
    }

    fn read(self: Arc<Self>, request: Arc<Request>) -> Result<Chunks> {
        let mut reader = self.options.open(&self.source)?;
        for _ in 0..self.options.header_rows {
            reader.next_row()?;
        }
        Ok(Box::new(std::iter::from_fn(move || {
            let block = reader.blocks.next(|bytes, _| reader.punctuation.whole_records(bytes));
            let (file, request) = (Arc::clone(&self), Arc::clone(&request));
            let chunk = |block| Box::new(move || file.parse(&block, &request)) as Chunk;
            block.map(|block| block.map(chunk)).transpose()
        })))
    }
}

impl CsvFile {
    fn parse(&self, block: &Block, request: &Request) -> Result<Parsed> {
        let punctuation = &self.options.punctuation;
        let line_count = (block.line_at(block.bytes.len()) - block.line_at(0)) as usize;
        let expected_rows = (line_count + 1).min(block.bytes.len() / self.column_count.max(1));
        let mut rows = TextRows::new(block, request, expected_rows);
        let keeps_empty =
            Vec::from_iter(request.columns.iter().map(|(at, column)| (*at, column.ty.is_text())));
        let (mut record, mut start) = (Record::default(), 0);
        while start < block.bytes.len() {
            let rest = &block.bytes[start..];
            punctuation.split(rest, &mut record);
            let range = start..start + record.length;
            start += record.next.unwrap_or(rest.len());
            if range.is_empty() {
                continue;
            }
            match self.check(&record, rest, rows.rejected.is_empty()) {
                Ok(text) => {
                    for (texts, (position, keeps_empty)) in
                        rows.columns.iter_mut().zip(&keeps_empty)
                    {
                        let field = punctuation.field(&record, text, *position);
                        texts.push(
                            field.as_deref().filter(|field| *keeps_empty || !field.is_empty()),
                        );
                    }
                    rows.rows.push(range);
                }
                Err(error) => rows.rejected.push((range, error)),
            }
        }
        rows.finish(&self.source, request)
    }

    #[inline]
    fn check<'a>(&self, record: &Record, bytes: &'a [u8], wants_cause: bool) -> Result<&'a str> {
        let text = record.text(bytes).map_err(|fault| Error::invalid(fault.to_string()))?;
        let expected = self.column_count + usize::from(self.has_final_separator);
        if record.field_count != expected {
            let message = format!("expected {expected} fields but found {}", record.field_count);
            let error = Error::invalid(message);
            let cause = wants_cause.then(|| self.likely_cause(text, record, expected)).flatten();
            return Err(cause.into_iter().fold(error, Error::with_hint));
        }
        let last = || self.options.punctuation.field(record, text, self.column_count);
        if self.has_final_separator && last().as_deref() != Some("") {
            return Err(Error::invalid(
                "the row does not end with a separator, as the first one does",
            ));
        }
        Ok(text)
    }

    /// The option that would give `text` the right number of fields.
    fn likely_cause(&self, text: &str, record: &Record, expected: usize) -> Option<String> {
        let Punctuation { separator: own, quote: own_quote, .. } = &self.options.punctuation;
        let separators = [own.as_str()].into_iter().chain(LIKELY_SEPARATORS).chain(["\x01"]);
        let mut trial = Record::default();
        for (separator, quote) in separators.flat_map(|one| [(one, *own_quote), (one, Some(b'"'))])
        {
            Punctuation::plain(separator, quote).split(text.as_bytes(), &mut trial);
            if trial.field_count != expected || expected == 1 && quote == *own_quote {
                continue;
            }
            let written = separator.replace('\t', "\\t").replace('\x01', "\\x01");
            return Some(match (separator == own, quote == *own_quote) {
                (true, _) => "its fields seem to be quoted, so set enclose to \"".to_owned(),
                (false, true) => {
                    format!("it seems to be separated by '{written}', so set column_separator")
                }
                (false, false) => format!("set column_separator to '{written}', and enclose to \""),
            });
        }
        (record.field_count == expected + 1 && text.ends_with(own.as_str())).then(|| {
            "it ends with a separator, so add a name for that empty field to columns".to_owned()
        })
    }
}

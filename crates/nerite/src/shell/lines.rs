//! Prints a result for other programs to read, a row at a time.

use std::borrow::Cow;
use std::io::{self, Write};

use clap::ValueEnum;
use nerite_ingest::as_text_in_a_spreadsheet;
use nerite_types::json;

use super::backend::{Heading, RowSink};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    Table,
    /// NULL is an empty field, and empty text is ""
    Csv,
    /// CSV for a spreadsheet: marked as UTF-8, and with no text that would run as a formula
    Excel,
    /// NULL is \N; tabs, line breaks and backslashes are escaped
    Tsv,
    /// A JSON object on each line
    Jsonl,
}

pub struct Lines<'a> {
    out: &'a mut dyn Write,
    format: OutputFormat,
    headings: Vec<Heading>,
    has_rows: bool,
}

impl RowSink for Lines<'_> {
    fn start(&mut self, headings: &mut dyn Iterator<Item = Heading>) {
        self.headings = headings.collect();
    }

    fn push(&mut self, values: &mut dyn Iterator<Item = Option<String>>) -> io::Result<()> {
        self.write_header_if_first()?;
        self.has_rows = true;
        let cells = self.headings.iter().zip(values).map(|(heading, value)| match self.format {
            OutputFormat::Jsonl => {
                format!("{}:{}", json::quoted(&heading.name), json_value(value, heading))
            }
            format => cell(format, value.as_deref(), heading.is_numeric),
        });
        let cells = Vec::from_iter(cells);
        self.write_line(&cells)
    }
}

impl<'a> Lines<'a> {
    pub fn new(out: &'a mut dyn Write, format: OutputFormat) -> Self {
        Self { out, format, headings: Vec::new(), has_rows: false }
    }

    /// A result with no rows still has its header.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_header_if_first()
    }

    fn write_header_if_first(&mut self) -> io::Result<()> {
        if self.has_rows || self.headings.is_empty() || self.format == OutputFormat::Jsonl {
            return Ok(());
        }
        if self.format == OutputFormat::Excel {
            write!(self.out, "\u{feff}")?;
        }
        let names = Vec::from_iter(
            self.headings.iter().map(|heading| cell(self.format, Some(&heading.name), false)),
        );
        self.write_line(&names)
    }

    fn write_line(&mut self, cells: &[String]) -> io::Result<()> {
        match self.format {
            OutputFormat::Jsonl => writeln!(self.out, "{{{}}}", cells.join(",")),
            OutputFormat::Tsv => writeln!(self.out, "{}", cells.join("\t")),
            _ => writeln!(self.out, "{}", cells.join(",")),
        }
    }
}

fn cell(format: OutputFormat, value: Option<&str>, is_number: bool) -> String {
    let text = match (format, value) {
        (OutputFormat::Tsv, None) => return "\\N".to_owned(),
        (OutputFormat::Tsv, Some(text)) => {
            return text
                .replace('\\', "\\\\")
                .replace('\t', "\\t")
                .replace('\n', "\\n")
                .replace('\r', "\\r");
        }
        (_, None) => return String::new(),
        (OutputFormat::Excel, Some(text)) if !is_number => as_text_in_a_spreadsheet(text),
        (_, Some(text)) => Cow::Borrowed(text),
    };
    match text.is_empty() || text == "\\N" || text.contains([',', ';', '\t', '"', '\n', '\r']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.into_owned(),
    }
}

fn json_value(value: Option<String>, heading: &Heading) -> String {
    match value {
        None => "null".to_owned(),
        // NaN and the infinities are no numbers to JSON.
        Some(text)
            if heading.is_json
                || heading.is_numeric && text.ends_with(|last: char| last.is_ascii_digit()) =>
        {
            text
        }
        Some(text) => json::quoted(&text),
    }
}

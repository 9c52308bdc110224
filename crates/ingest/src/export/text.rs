//! Writes CSV, and JSON with one object on each line.

use std::borrow::Cow;
use std::io::{self, Write};
use std::mem;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use nerite_types::text::ColumnText;
use nerite_types::{Column, Error, Result, SqlType, Warning, json};
use parking_lot::Mutex;

use super::{Encoder, OutputFormat};
use crate::Options;
use crate::columns::check_distinct_names;
use crate::convert::cast;
use crate::csv::{NULL_MARK, Punctuation, take_punctuation};
use crate::source::Compression;

pub(super) struct TextFormat(Arc<Style>);

struct Style {
    columns: Vec<Column>,
    /// `None` for JSON.
    csv: Option<Csv>,
    compression: Compression,
    /// The first column to have a value that will not read back.
    unreadable: OnceLock<String>,
}

struct Csv {
    punctuation: Punctuation,
    header_rows: usize,
    has_byte_order_mark: bool,
    escapes_formulas: bool,
}

struct TextEncoder {
    style: Arc<Style>,
    packer: Mutex<Packer>,
}

enum Packer {
    None(Vec<u8>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Deflate(flate2::write::ZlibEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
    Lz4(lz4_flex::frame::FrameEncoder<Vec<u8>>),
}

/// A spreadsheet runs a cell that starts with one of these as a formula, unless `'` comes first.
pub fn as_text_in_a_spreadsheet(text: &str) -> Cow<'_, str> {
    match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

impl TextFormat {
    pub fn csv(columns: &[Column], header_rows: usize, options: &mut Options) -> Result<Self> {
        let csv = Csv {
            punctuation: take_punctuation(options)?,
            header_rows,
            has_byte_order_mark: options.flag("with_bom")?.unwrap_or(false),
            escapes_formulas: options.flag("escape_formulas")?.unwrap_or(false),
        };
        Self::new(columns, Some(csv), options)
    }

    pub fn json(columns: &[Column], options: &mut Options) -> Result<Self> {
        check_distinct_names(columns, "the result")?;
        Self::new(columns, None, options)
    }

    fn new(columns: &[Column], csv: Option<Csv>, options: &mut Options) -> Result<Self> {
        let compression = Compression::take(options)?.unwrap_or(Compression::None);
        Ok(Self(Arc::new(Style {
            columns: columns.to_vec(),
            csv,
            compression,
            unreadable: OnceLock::new(),
        })))
    }
}

impl OutputFormat for TextFormat {
    fn suffix(&self) -> String {
        let packing = match self.0.compression {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Deflate => ".deflate",
            Compression::Zstd => ".zst",
            Compression::Bzip2 => ".bz2",
            Compression::Lz4 => ".lz4",
        };
        format!("{}{packing}", if self.0.csv.is_some() { "csv" } else { "json" })
    }

    fn start_file(&self) -> Result<Box<dyn Encoder>> {
        let mut packer = Packer::new(self.0.compression).map_err(Error::internal)?;
        if let Some(csv) = &self.0.csv {
            let mut top = String::from(if csv.has_byte_order_mark { "\u{feff}" } else { "" });
            let headings: [fn(&Column) -> String; 2] =
                [|column| column.name.clone(), |column| column.ty.to_string().to_lowercase()];
            for heading in &headings[..csv.header_rows] {
                self.0.csv_line(
                    csv,
                    self.0.columns.iter().map(|column| (Some(heading(column)), true)),
                    &mut top,
                );
            }
            packer.push(top.as_bytes()).map_err(Error::internal)?;
        }
        Ok(Box::new(TextEncoder { style: Arc::clone(&self.0), packer: Mutex::new(packer) }))
    }

    fn warnings(&self) -> Vec<Warning> {
        Vec::from_iter(self.0.unreadable.get().map(|name| {
            Warning(format!(
                "a value of column `{name}` holds a separator or is \\N or an empty line, so it \
                 will not read back as it was; set the property enclose"
            ))
        }))
    }
}

impl Encoder for TextEncoder {
    fn push(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (text, packer) = (self.style.lines(batch)?, self.packer.get_mut());
        packer.push(text.as_bytes()).map_err(Error::internal)?;
        Ok(mem::take(packer.packed()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        self.packer.into_inner().finish().map_err(Error::internal)
    }
}

impl Style {
    fn lines(&self, batch: &RecordBatch) -> Result<String> {
        let typed = batch.columns().iter().zip(&self.columns).map(|(array, column)| {
            let wants_json =
                self.csv.is_none() && (column.ty.is_nested() || column.ty == SqlType::Boolean);
            match wants_json.then(|| cast(Arc::clone(array), &column.ty, &SqlType::Json)) {
                Some(Ok(documents)) => (documents, &SqlType::Json),
                _ => (Arc::clone(array), &column.ty),
            }
        });
        let typed: Vec<(ArrayRef, &SqlType)> = typed.collect();
        let texts = typed.iter().map(|(array, ty)| Ok((ColumnText::new(array, ty)?, *ty)));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let keys = Vec::from_iter(self.columns.iter().map(|column| json::quoted(&column.name)));
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            if let Some(csv) = &self.csv {
                self.csv_line(
                    csv,
                    texts.iter().map(|(text, ty)| (text.get(row), !ty.is_numeric())),
                    &mut out,
                );
                continue;
            }
            for (position, ((text, ty), key)) in texts.iter().zip(&keys).enumerate() {
                let value = match text.get(row) {
                    None => "null".to_owned(),
                    // NaN and the infinities are no numbers to JSON.
                    Some(text)
                        if ty.is_json()
                            || ty.is_numeric()
                                && text.ends_with(|last: char| last.is_ascii_digit()) =>
                    {
                        text
                    }
                    Some(text) => json::quoted(&text),
                };
                out.extend([if position == 0 { "{" } else { "," }, key, ":", &value]);
            }
            out.push_str("}\n");
        }
        Ok(out)
    }

    /// Each value comes with whether it could be taken for a formula.
    fn csv_line(
        &self,
        csv: &Csv,
        values: impl Iterator<Item = (Option<String>, bool)>,
        out: &mut String,
    ) {
        let Punctuation { separator, line_end, quote, .. } = &csv.punctuation;
        for (position, (value, is_text)) in values.enumerate() {
            out.push_str(if position == 0 { "" } else { separator });
            let Some(value) = value else {
                out.push_str(NULL_MARK);
                continue;
            };
            let value = if csv.escapes_formulas && is_text {
                as_text_in_a_spreadsheet(&value)
            } else {
                value.as_str().into()
            };
            let is_empty_line = value.is_empty() && self.columns.len() == 1;
            let is_awkward = value == NULL_MARK
                || value.ends_with('\r')
                || is_empty_line
                || value.contains(|letter| separator.contains(letter) || line_end.contains(letter));
            match quote.map(char::from) {
                Some(quote) if is_awkward || value.contains(quote) => {
                    let quote = String::from(quote);
                    out.extend([quote.as_str(), &value.replace(&quote, &quote.repeat(2)), &quote]);
                }
                _ => {
                    let ends_line = position + 1 == self.columns.len() && line_end == "\n";
                    if is_awkward
                        && (value == NULL_MARK
                            || is_empty_line
                            || (ends_line && value.ends_with('\r'))
                            || value.contains(separator)
                            || value.contains(line_end))
                    {
                        self.unreadable.get_or_init(|| self.columns[position].name.clone());
                    }
                    out.push_str(&value);
                }
            }
        }
        out.push_str(line_end);
    }
}

impl Packer {
    fn new(compression: Compression) -> io::Result<Self> {
        let (out, level) = (Vec::new(), flate2::Compression::default());
        Ok(match compression {
            Compression::None => Self::None(out),
            Compression::Gzip => Self::Gzip(flate2::write::GzEncoder::new(out, level)),
            Compression::Deflate => Self::Deflate(flate2::write::ZlibEncoder::new(out, level)),
            Compression::Zstd => {
                Self::Zstd(zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?)
            }
            Compression::Bzip2 => {
                Self::Bzip2(bzip2::write::BzEncoder::new(out, Default::default()))
            }
            Compression::Lz4 => Self::Lz4(lz4_flex::frame::FrameEncoder::new(out)),
        })
    }

    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::None(out) => out.write_all(bytes),
            Self::Gzip(out) => out.write_all(bytes),
            Self::Deflate(out) => out.write_all(bytes),
            Self::Zstd(out) => out.write_all(bytes),
            Self::Bzip2(out) => out.write_all(bytes),
            Self::Lz4(out) => out.write_all(bytes),
        }
    }

    fn packed(&mut self) -> &mut Vec<u8> {
        match self {
            Self::None(out) => out,
            Self::Gzip(out) => out.get_mut(),
            Self::Deflate(out) => out.get_mut(),
            Self::Zstd(out) => out.get_mut(),
            Self::Bzip2(out) => out.get_mut(),
            Self::Lz4(out) => out.get_mut(),
        }
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::None(out) => Ok(out),
            Self::Gzip(out) => out.finish(),
            Self::Deflate(out) => out.finish(),
            Self::Zstd(out) => out.finish(),
            Self::Bzip2(out) => out.finish(),
            Self::Lz4(out) => Ok(out.finish()?),
        }
    }
}

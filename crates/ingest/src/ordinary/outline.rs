//! How a CSV file is laid out: its separator, its title rows and its header. Its top shows that.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::Read;

use nerite_types::{Column, Result};

use super::Hints;
use super::column::is_typed_value;
use super::text::TextFile;
use crate::csv::{CsvReader, LIKELY_SEPARATORS, NULL_MARK, Punctuation, Row};

const SAMPLE_ROWS: usize = 200;
const TOP_BYTES: u64 = 1 << 20;

pub(super) struct Outline {
    pub punctuation: Punctuation,
    /// How many fields most rows have.
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// The line of the header, or else of the first row.
    pub top_line: u64,
    pub title_rows: usize,
    skip_lines: u64,
}

/// A row that is not blank, and its line.
type Sampled = (u64, Vec<String>);

impl Outline {
    /// `None` if the file has no rows at all.
    pub fn of(file: &TextFile, hints: &Hints, table: Option<&[Column]>) -> Result<Option<Self>> {
        let mut top = Vec::new();
        file.read()?
            .take(TOP_BYTES)
            .read_to_end(&mut top)
            .map_err(|cause| file.source().failed(cause))?;
        let top = String::from_utf8_lossy(&top);
        let top = top.trim_start_matches('\u{feff}');
        let line_end =
            if top.matches('\r').count() > 2 * top.matches('\n').count() { "\r" } else { "\n" };
        // Excel's own way to name the separator.
        let declared = top
            .split(['\r', '\n'])
            .next()
            .and_then(|line| line.trim_matches('"').strip_prefix("sep="));
        let declared = declared.filter(|separator| separator.len() == 1);
        let skip_lines = hints.skip_lines.unwrap_or(declared.is_some().into());

        let given = hints.separator.as_deref().or(declared);
        let mut trials = Vec::new();
        for separator in given.map_or(LIKELY_SEPARATORS.to_vec(), |given| vec![given]) {
            let punctuation = Punctuation {
                line_end: line_end.to_owned(),
                ..Punctuation::plain(separator, Some(b'"'))
            };
            let mut outline = Self {
                punctuation,
                width: 0,
                header: None,
                top_line: 0,
                title_rows: 0,
                skip_lines,
            };
            let rows = outline.sample(file)?;
            let fit = outline.fit_to(&rows, hints, table);
            trials.push((fit, outline, rows));
        }
        trials.sort_by_key(|(fit, ..)| Reverse(*fit));
        if let [(best, one, _), (next, other, _), ..] = trials.as_slice()
            && best == next
            && one.width > 1
        {
            let (one, other) = (&one.punctuation.separator, &other.punctuation.separator);
            let error =
                file.source().unreadable(format!("its separator could be {one:?} or {other:?}"));
            return Err(error.with_hint("pass --separator"));
        }
        let (_, outline, rows) = trials.swap_remove(0);
        if rows.is_empty()
            && !top
                .trim_matches(|letter: char| letter.is_whitespace() || ",;|".contains(letter))
                .is_empty()
            && hints.skip_lines.is_none()
        {
            return Err(file
                .source()
                .unreadable("no row of it can be read")
                .with_hint("check its quotes"));
        }
        Ok((!rows.is_empty()).then_some(outline))
    }

    /// Past the lines to skip.
    pub fn open(&self, file: &TextFile) -> Result<CsvReader> {
        let mut reader = CsvReader::open(file.source(), file.read()?, &self.punctuation)?;
        reader.skip_lines(self.skip_lines)?;
        Ok(reader)
    }

    fn sample(&self, file: &TextFile) -> Result<Vec<Sampled>> {
        let (mut reader, mut rows) = (self.open(file)?, Vec::new());
        // With a wrong separator, a row may never end.
        while rows.len() < SAMPLE_ROWS
            && let Ok(Some(Row { line, fields })) = reader.next_row()
        {
            match fields {
                Ok(fields) if is_blank(&fields) => {}
                Ok(fields) => rows.push((
                    line,
                    fields
                        .into_iter()
                        .map(|field| field.unwrap_or_else(|| NULL_MARK.into()))
                        .collect(),
                )),
                Err(_) => rows.push((line, Vec::new())),
            }
        }
        Ok(if rows.iter().all(|(_, fields)| fields.is_empty()) { Vec::new() } else { rows })
    }

    /// Finds the header, and tells how well the separator suits the rows. More is better.
    fn fit_to(
        &mut self,
        rows: &[Sampled],
        hints: &Hints,
        table: Option<&[Column]>,
    ) -> (usize, usize, bool) {
        let mut counts = HashMap::new();
        rows.iter()
            .filter(|(_, fields)| !fields.is_empty())
            .for_each(|(_, fields)| *counts.entry(fields.len()).or_insert(0) += 1);
        let Some((width, count)) = counts.into_iter().max_by_key(|(width, count)| (*count, *width))
        else {
            return (0, 0, false);
        };
        let filled =
            |fields: &[String]| fields.iter().filter(|field| !field.trim().is_empty()).count();
        let named = |fields: &[String]| {
            let is_column = |field: &&String| {
                table.is_some_and(|all| all.iter().any(|column| key(&column.name) == key(field)))
            };
            fields.iter().filter(is_column).count()
        };
        let may_skip = hints.skip_lines.is_none() && hints.has_header != Some(false);
        let mut candidates = rows.iter().take(if may_skip { usize::MAX } else { 1 });
        let by_names = candidates
            .clone()
            .position(|(_, fields)| 2 * named(fields) >= filled(fields).max(width.min(3)));
        // A title fills a cell or two, although a spreadsheet pads it to the table's width.
        let fullest = rows
            .iter()
            .filter(|(_, fields)| fields.len() == width)
            .map(|(_, fields)| filled(fields))
            .max();
        let by_shape = candidates.position(|(_, fields)| {
            fields.len().abs_diff(width) <= usize::from(width > 2)
                && 2 * filled(fields) > fullest.unwrap_or(0)
        });
        let looks_like_header = |at: usize| !rows[at].1.iter().any(|field| is_typed_value(field));
        let has_header = hints.has_header.unwrap_or_else(|| {
            by_names.is_some() || table.is_none() && looks_like_header(by_shape.unwrap_or(0))
        });
        // With no header, a first row that is short or sparse is a row all the same.
        self.title_rows = if has_header { by_names.or(by_shape).unwrap_or(0) } else { 0 };
        let (line, top) = &rows[self.title_rows];
        (self.width, self.top_line) = (width, *line);
        self.header = has_header.then(|| top.iter().map(|name| name.trim().to_owned()).collect());
        // A decimal comma can split every row alike, but it leaves another separator in a field.
        let is_clean = !rows
            .iter()
            .flat_map(|(_, fields)| fields)
            .any(|field| field.contains([';', '\t', '|']));
        let agreeing = if width > 1 { count } else { 0 };
        (if has_header { named(top) } else { 0 }, agreeing, is_clean)
    }
}

pub(super) fn is_blank(fields: &[Option<String>]) -> bool {
    fields.iter().all(|field| field.as_deref().is_some_and(|text| text.trim().is_empty()))
}

/// What is left of a name whatever its case, blanks and dashes.
pub(super) fn key(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

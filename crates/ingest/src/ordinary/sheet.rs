//! A CSV file's two passes: one to learn its columns, and one to write it clean.

use std::io::{BufWriter, Write};

use nerite_types::{Column, Error, Result, SqlType};

use super::column::{Evidence, Habits, Reading, is_typed_value};
use super::outline::{Outline, is_blank, key};
use super::text::TextFile;
use super::{Hints, Sender, Survey, Watcher, extra_column, unsent};
use crate::BadRow;
use crate::csv::{NULL_MARK, Row};

const OPTIONS: [(&str, &str); 3] =
    [("format", "csv"), ("column_separator", ","), ("enclose", "\"")];
const BUFFER_BYTES: usize = 256 << 10;
const SHOWN_CHARS_MAX: usize = 80;
const PROGRESS_LINES: u64 = 4096;

pub(super) struct Sheet {
    file: TextFile,
    /// `None` if it has no rows.
    outline: Option<Outline>,
    /// For each column that is sent, its field in the file.
    fields: Vec<(usize, Reading, Column)>,
    /// How many fields a row has, not counting empty ones at its end that no column takes.
    width: usize,
    last_line: u64,
}

/// What the rows show of each field.
struct FirstPass {
    seen: Vec<Evidence>,
    is_filled: Vec<bool>,
    last_line: u64,
}

impl Sheet {
    pub fn survey(file: TextFile, hints: &Hints, table: Option<&[Column]>) -> Result<Survey> {
        let outline = Outline::of(&file, hints, table)?;
        let mut sheet = Self { file, outline, fields: Vec::new(), width: 0, last_line: 0 };
        let (mut columns, mut notes) = (Vec::new(), Vec::new());
        if let Some(outline) = &sheet.outline {
            let source = sheet.file.source().to_string();
            let in_file = |error: Error| Error::invalid(format!("cannot read {source}: {error}"));
            let mut targets = targets(outline, &sheet.file, hints, table, &mut notes)?;
            let FirstPass { seen, is_filled, last_line } = sheet.first_pass(&targets)?;
            for (position, target) in
                targets.iter_mut().enumerate().filter(|(at, _)| is_filled[*at])
            {
                if *target == Target::Nameless {
                    let name = format!("c{}", position + 1);
                    match table {
                        Some(_) => notes.push(extra_column(&source, &name, hints)?),
                        None => *target = Target::Column { name, ty: None },
                    }
                }
            }
            let named =
                targets.iter().zip(&seen).enumerate().filter_map(|(position, (target, seen))| {
                    match target {
                        Target::Column { name, ty } => Some((position, name, ty.as_ref(), seen)),
                        _ => None,
                    }
                });
            let likely = Habits::of(
                named.clone().map(|(_, _, ty, seen)| (seen, ty)),
                &outline.punctuation.separator,
            );
            let given =
                Habits { mark: hints.decimal_mark, is_mark_shown: true, order: hints.date_order };
            for (position, name, ty, seen) in named {
                let reading = seen.reading(name, ty, given, likely).map_err(in_file)?;
                let (reading, ty) = match ty.cloned().or_else(|| seen.inferred_type(reading)) {
                    Some(ty) => (reading, ty),
                    None => (Reading::Text, SqlType::String),
                };
                let column = Column::new(name, ty, true);
                columns.push(column.clone());
                sheet.fields.push((position, reading, column));
            }
            if sheet.file.encoding != encoding_rs::UTF_8 && hints.encoding.is_none() {
                notes.push(format!(
                    "read as {}; --encoding names another",
                    sheet.file.encoding.name()
                ));
            }
            if outline.title_rows > 0 {
                notes.push(format!(
                    "skipped what comes before the header at line {}",
                    outline.top_line
                ));
            }
            (sheet.width, sheet.last_line) = (targets.len(), last_line);
        }
        Ok(Survey {
            columns,
            options: OPTIONS.to_vec(),
            notes,
            sender: Sender::Sheet(Box::new(sheet)),
        })
    }

    fn first_pass(&self, targets: &[Target]) -> Result<FirstPass> {
        let mut seen = Vec::from_iter(targets.iter().map(|_| Evidence::default()));
        let (mut is_filled, mut last_line) = (vec![false; targets.len()], 0);
        self.each_row(|Row { line, fields }| {
            last_line = line;
            let Some(fields) = fields.ok().filter(|fields| fits(fields, targets.len())) else {
                return Ok(());
            };
            for (position, (text, target)) in fields.iter().zip(targets).enumerate() {
                let Some(text) = text else { continue };
                is_filled[position] |= !text.trim().is_empty();
                match target {
                    Target::Column { ty, .. } => seen[position].add(line, text, ty.as_ref()),
                    Target::Nameless => seen[position].add(line, text, None),
                    Target::LeftOut => {}
                }
            }
            Ok(())
        })?;
        Ok(FirstPass { seen, is_filled, last_line })
    }

    pub fn send(&self, out: &mut dyn Write, watcher: &mut dyn Watcher) -> Result<()> {
        let (mut out, mut line, mut text) =
            (BufWriter::with_capacity(BUFFER_BYTES, out), 1, String::new());
        self.each_row(|row| {
            if row.line % PROGRESS_LINES == 0 {
                watcher.sent(row.line as f64 / self.last_line as f64);
            }
            text.clear();
            text.extend((line..row.line).map(|_| '\n'));
            if let Err(error) = self.write_row(&row, &mut text) {
                return watcher.rejected(BadRow {
                    place: format!("line {}", row.line),
                    error,
                    text: String::new(),
                });
            }
            text.push('\n');
            line += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
            out.write_all(text.as_bytes()).map_err(unsent)
        })?;
        out.flush().map_err(unsent)
    }

    /// Those under the header that are not blank.
    fn each_row(&self, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let Some(outline) = &self.outline else { return Ok(()) };
        let mut reader = outline.open(&self.file)?;
        let first_line = outline.top_line + u64::from(outline.header.is_some());
        let repeats_header = |fields: &[Option<String>]| {
            let texts = fields.iter().map(|field| {
                field.as_deref().map(|text| text.trim_start_matches('\u{feff}').trim())
            });
            outline.header.as_ref().is_some_and(|names| {
                names.len() > 1 && texts.eq(names.iter().map(|name| Some(name.as_str())))
            })
        };
        while let Some(row) = reader.next_row()? {
            if row.line >= first_line
                && !row
                    .fields
                    .as_ref()
                    .is_ok_and(|fields| is_blank(fields) || repeats_header(fields))
            {
                take(row)?;
            }
        }
        Ok(())
    }

    fn write_row(&self, row: &Row, out: &mut String) -> Result<()> {
        // The rest of its text names options that are not this command's.
        let fault_text =
            |fault: &_| ToString::to_string(fault).split(';').take(1).collect::<String>();
        let fields = row.fields.as_ref().map_err(|fault| Error::invalid(fault_text(fault)))?;
        if !fits(fields, self.width) {
            return Err(Error::invalid(format!(
                "expected {} fields but found {}",
                self.width,
                fields.len()
            )));
        }
        for (number, (position, reading, Column { name, ty, .. })) in self.fields.iter().enumerate()
        {
            out.push_str(if number == 0 { "" } else { "," });
            let text = fields[*position].as_deref();
            let unreadable = |()| {
                let shown: String =
                    text.unwrap_or_default().chars().take(SHOWN_CHARS_MAX).collect();
                Error::invalid(format!("cannot convert '{shown}' to {ty} for column `{name}`"))
            };
            match text.map_or(Ok(None), |text| reading.apply(text, ty)).map_err(unreadable)? {
                None => out.push_str(NULL_MARK),
                Some(value) if matches!(reading, Reading::Text | Reading::Other) => {
                    write_quoted(&value, out)
                }
                Some(value) => out.push_str(&value),
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
enum Target {
    /// With no type, its values are to tell.
    Column {
        name: String,
        ty: Option<SqlType>,
    },
    /// It is left out unless it has values.
    Nameless,
    LeftOut,
}

/// One for each of the file's fields.
fn targets(
    outline: &Outline,
    file: &TextFile,
    hints: &Hints,
    table: Option<&[Column]>,
    notes: &mut Vec<String>,
) -> Result<Vec<Target>> {
    let own =
        |column: &Column| Target::Column { name: column.name.clone(), ty: Some(column.ty.clone()) };
    let source = file.source();
    let names = match (&outline.header, table) {
        (Some(names), _) => names,
        (None, None) => {
            return Ok((1..=outline.width)
                .map(|at| Target::Column { name: format!("c{at}"), ty: None })
                .collect());
        }
        (None, Some(columns)) => {
            let first =
                outline.open(file)?.next_row()?.and_then(|row| row.fields.ok()).unwrap_or_default();
            if hints.has_header.is_none()
                && !first.iter().flatten().any(|text| is_typed_value(text))
            {
                let error = source.unreadable(
                    "its first row names none of the table's columns, and could be a header",
                );
                return Err(error
                    .with_hint("if it is a row pass --no-header, and if not add --skip-lines 1"));
            }
            return Ok(columns.iter().map(own).collect());
        }
    };
    let mut targets: Vec<Target> = Vec::new();
    for name in names {
        let target = match table {
            _ if name.is_empty() => Target::Nameless,
            None => Target::Column { name: name.clone(), ty: None },
            Some(columns) => {
                let exact =
                    columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase());
                match (
                    exact,
                    Vec::from_iter(columns.iter().filter(|column| key(&column.name) == key(name)))
                        .as_slice(),
                ) {
                    (Some(column), _) | (None, &[column]) => own(column),
                    _ => {
                        notes.push(extra_column(&source.to_string(), name, hints)?);
                        Target::LeftOut
                    }
                }
            }
        };
        let lower = |target: &Target| match target {
            Target::Column { name, .. } => Some(name.to_lowercase()),
            _ => None,
        };
        if lower(&target).is_some_and(|name| {
            targets.iter().any(|earlier| lower(earlier).as_ref() == Some(&name))
        }) {
            return Err(source
                .unreadable(format!("its header names `{name}` twice"))
                .with_hint("rename one"));
        }
        targets.push(target);
    }
    while targets.len() > outline.width && targets.last() == Some(&Target::Nameless) {
        targets.pop();
    }
    Ok(targets)
}

/// Empty fields past the last column are padding.
fn fits(fields: &[Option<String>], width: usize) -> bool {
    fields.get(width..).is_some_and(is_blank)
}

fn write_quoted(text: &str, out: &mut String) {
    out.push('"');
    if text.contains('"') {
        out.push_str(&text.replace('"', "\"\""))
    } else {
        out.push_str(text)
    }
    out.push('"');
}

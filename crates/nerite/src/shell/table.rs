//! Prints a result as an aligned table, holding one page of rows at a time.
//!
//! The first page sets the widths. A later page that needs more room widens the columns from
//! there on, so no value is ever cut.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::backend::{Heading, RowSink};

const PAGE_ROWS_MAX: usize = 1_000;
const PAGE_BYTES_MAX: usize = 1 << 20;
/// A wider value pushes its own row out of line, instead of padding every other row.
const COLUMN_WIDTH_MAX: usize = 240;

pub struct Table<'a> {
    out: &'a mut dyn Write,
    names: Vec<String>,
    right_aligned: Vec<bool>,
    widths: Vec<usize>,
    page: Vec<Vec<String>>,
    page_bytes: usize,
    printed_row_count: u64,
}

impl RowSink for Table<'_> {
    fn start(&mut self, headings: &mut dyn Iterator<Item = Heading>) {
        (self.names, self.right_aligned) =
            headings.map(|heading| (printable(heading.name), heading.is_numeric)).unzip();
        self.widths = self.names.iter().map(|name| width(name)).collect();
    }

    fn push(&mut self, values: &mut dyn Iterator<Item = Option<String>>) -> io::Result<()> {
        let row: Vec<String> =
            values.map(|value| value.map_or_else(|| "NULL".to_owned(), printable)).collect();
        for (column_width, cell) in self.widths.iter_mut().zip(&row) {
            *column_width = width(cell).max(*column_width);
            self.page_bytes += cell.len();
        }
        self.page.push(row);
        if self.page.len() >= PAGE_ROWS_MAX || self.page_bytes >= PAGE_BYTES_MAX {
            self.print_page()?;
        }
        Ok(())
    }
}

impl<'a> Table<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            names: Vec::new(),
            right_aligned: Vec::new(),
            widths: Vec::new(),
            page: Vec::new(),
            page_bytes: 0,
            printed_row_count: 0,
        }
    }

    /// Gives the number of rows. A table with none prints nothing.
    pub fn finish(mut self) -> io::Result<u64> {
        if !self.page.is_empty() {
            self.print_page()?;
        }
        if self.printed_row_count > 0 {
            self.print_rule()?;
        }
        Ok(self.printed_row_count)
    }

    fn print_page(&mut self) -> io::Result<()> {
        if self.printed_row_count == 0 {
            let names = std::mem::take(&mut self.names);
            self.print_rule()?;
            self.print_row(&names)?;
            self.print_rule()?;
        }
        for row in std::mem::take(&mut self.page) {
            self.print_row(&row)?;
            self.printed_row_count += 1;
        }
        self.page_bytes = 0;
        self.out.flush()
    }

    fn print_rule(&mut self) -> io::Result<()> {
        for width in &self.widths {
            write!(self.out, "+{}", "-".repeat(width + 2))?;
        }
        writeln!(self.out, "+")
    }

    /// A value of several lines makes its row that many lines tall.
    fn print_row(&mut self, row: &[String]) -> io::Result<()> {
        let mut cells: Vec<_> = row.iter().map(|cell| cell.split('\n').peekable()).collect();
        while cells.iter_mut().any(|lines| lines.peek().is_some()) {
            for ((lines, width), right) in
                cells.iter_mut().zip(&self.widths).zip(&self.right_aligned)
            {
                let line = lines.next().unwrap_or_default();
                let padding = width.saturating_sub(line.width());
                let (before, after) = if *right { (padding, 0) } else { (0, padding) };
                write!(self.out, "| {:before$}{line}{:after$} ", "", "")?;
            }
            writeln!(self.out, "|")?;
        }
        Ok(())
    }
}

fn width(cell: &str) -> usize {
    cell.split('\n').map(str::width).max().unwrap_or(0).min(COLUMN_WIDTH_MAX)
}

/// Stored text must not be able to move the cursor or give the terminal commands.
fn printable(text: String) -> String {
    let is_escaped = |character: char| character.is_control() && character != '\n';
    if !text.contains(is_escaped) {
        return text;
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_escaped(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heading(name: &str, is_numeric: bool) -> Heading {
        Heading { name: name.to_owned(), is_numeric, is_json: false }
    }

    #[test]
    fn wide_characters_line_breaks_and_control_codes_keep_the_columns_in_line() {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out);
        table.start(&mut [heading("city", false), heading("n", true)].into_iter());
        for row in [[Some("大阪"), Some("7")], [Some("a\nb\t"), None], [Some(""), Some("12")]] {
            table.push(&mut row.into_iter().map(|value| value.map(str::to_owned))).unwrap();
        }
        assert_eq!(table.finish().unwrap(), 3);
        let expected = "\
+------+------+
| city |    n |
+------+------+
| 大阪 |    7 |
| a    | NULL |
| b\\t  |      |
|      |   12 |
+------+------+
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn a_long_result_is_printed_as_it_arrives_and_never_cut() {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out);
        table.start(&mut [heading("n", true)].into_iter());
        for number in 0..=10_000 {
            table.push(&mut [Some(number.to_string())].into_iter()).unwrap();
            assert!(table.page.len() < PAGE_ROWS_MAX);
        }
        assert_eq!(table.finish().unwrap(), 10_001);
        assert!(out.ends_with(b"| 9999 |\n| 10000 |\n+-------+\n"));
    }
}

//! Tables for terminals, in Kyverno's layout, and for Markdown.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{printable, style};

pub(crate) struct Table {
    headings: Vec<&'static str>,
    /// A cell may hold several lines.
    rows: Vec<Vec<(Style, String)>>,
}

impl Table {
    pub(crate) fn new(headings: &[&'static str]) -> Self {
        Self {
            headings: headings.to_vec(),
            rows: Vec::new(),
        }
    }

    /// The columns that `apply` and `test` share, the last of which holds messages.
    pub(crate) fn of_results(with_messages: bool) -> Self {
        let mut table = Self::new(&["ID", "POLICY", "RULE", "RESOURCE", "RESULT", "REASON"]);
        table.headings.extend(with_messages.then_some("MESSAGE"));
        table
    }

    /// Cells past the last column are dropped.
    pub(crate) fn push(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        self.rows.push(cells.into_iter().take(self.headings.len()).collect());
    }

    /// Writes nothing when there are no rows.
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut layout = self.layout();
        self.rows.iter().for_each(|row| layout.fit(row));
        layout.write(out, self.rows.iter().map(Ok))
    }

    /// The columns, as wide as their headings.
    pub(crate) fn layout(&self) -> Layout {
        Layout {
            headings: self.headings.clone(),
            widths: self.headings.iter().map(|it| it.width()).collect(),
        }
    }

    pub(crate) fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "| {} |", self.headings.join(" | "))?;
        writeln!(out, "|{}", "----|".repeat(self.headings.len()))?;
        self.rows.iter().try_for_each(|row| {
            let cells: Vec<_> = row.iter().map(|(_, text)| markdown_text(text)).collect();
            writeln!(out, "| {} |", cells.join(" | "))
        })
    }
}

/// For rows that are too many to keep in memory: each is shown once to set the widths, and again to be written.
pub(crate) struct Layout {
    headings: Vec<&'static str>,
    widths: Vec<usize>,
}

impl Layout {
    pub(crate) fn columns(&self) -> usize {
        self.headings.len()
    }

    pub(crate) fn fit(&mut self, row: &[(Style, String)]) {
        for (width, (_, text)) in self.widths.iter_mut().zip(row) {
            *width = printable(text).lines().map(str::width).fold(*width, usize::max);
        }
    }

    /// Writes nothing when there are no rows. Each must have been through [`Layout::fit`].
    pub(crate) fn write<Row: AsRef<[(Style, String)]>>(
        &self,
        out: &mut dyn Write,
        rows: impl Iterator<Item = io::Result<Row>>,
    ) -> io::Result<()> {
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let rule: String = self
            .widths
            .iter()
            .map(|width| format!("│{}", "─".repeat(width + 2)))
            .collect();
        let headings: Vec<_> = self
            .headings
            .iter()
            .map(|heading| (style::HEADING, (*heading).to_owned()))
            .collect();
        writeln!(out, "{rule}│")?;
        write_row(out, &headings, &self.widths)?;
        writeln!(out, "{rule}│")?;
        rows.try_for_each(|row| write_row(out, row?.as_ref(), &self.widths))?;
        writeln!(out, "{rule}│")
    }
}

fn write_row(out: &mut dyn Write, row: &[(Style, String)], widths: &[usize]) -> io::Result<()> {
    let texts: Vec<_> = row.iter().map(|(_, text)| printable(text)).collect();
    let mut cells: Vec<_> = texts.iter().map(|text| text.lines()).collect();
    for _ in 0..texts.iter().map(|text| text.lines().count()).max().unwrap_or(1) {
        for ((lines, (style, _)), width) in cells.iter_mut().zip(row).zip(widths) {
            let line = lines.next().unwrap_or_default();
            write!(out, "│ {style}{line}{style:#}{} ", " ".repeat(width - line.width()))?;
        }
        writeln!(out, "│")?;
    }
    Ok(())
}

/// Keeps a user's text from ending its cell or turning into markup.
fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text.trim_end()).chars() {
        match c {
            '\n' => escaped.push_str("<br>"),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '~' => escaped.extend(['\\', c]),
            c => escaped.push(c),
        }
    }
    escaped
}

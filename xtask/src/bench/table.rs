//! Figures, as Markdown and as JSON.

use std::fmt;

use anyhow::Result;
use pintle_value::Value;

/// A figure's key in JSON, and its heading.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Column(pub(super) &'static str, pub(super) &'static str);

pub(super) const CPU: Column = Column("cpu_us", "CPU a review (µs)");
pub(super) const MEMORY: Column = Column("memory_mib", "Memory (MiB)");
pub(super) const PEAK: Column = Column("peak_mib", "Peak memory (MiB)");

pub(super) type Figures = Vec<(Column, f64)>;

/// One of the figures, or NaN.
pub(super) fn figure(figures: &Figures, column: Column) -> f64 {
    let found = figures.iter().find(|(other, _)| *other == column);
    found.map_or(f64::NAN, |(_, figure)| *figure)
}

/// Measures that many times, and gives the median of each figure.
pub(super) fn medians(runs: usize, mut measure: impl FnMut() -> Result<Figures>) -> Result<Figures> {
    let measured = (0..runs).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    let median_of = |column| median(measured.iter().map(|run| figure(run, column)).collect());
    let columns = measured.iter().take(1).flatten();
    Ok(columns.map(|(column, _)| (*column, median_of(*column))).collect())
}

/// Of an even number of samples, this is the higher of the two in the middle.
pub(super) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}

pub(super) struct Row {
    pub(super) name: String,
    pub(super) figures: Figures,
}

impl Row {
    pub(super) fn get(&self, column: Column) -> Option<f64> {
        self.figures
            .iter()
            .find(|(other, _)| *other == column)
            .map(|(_, figure)| *figure)
    }
}

pub(super) struct Table {
    pub(super) title: String,
    pub(super) rows: Vec<Row>,
}

impl Table {
    pub(super) fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            rows: Vec::new(),
        }
    }

    /// Also shows the row on standard error, since a run takes minutes.
    pub(super) fn push(&mut self, name: impl Into<String>, figures: impl IntoIterator<Item = (Column, f64)>) {
        let row = Row {
            name: name.into(),
            figures: figures.into_iter().collect(),
        };
        let shown: Vec<_> = row
            .figures
            .iter()
            .map(|(column, it)| format!("{}={}", column.0, rounded(*it)))
            .collect();
        eprintln!("{}: {}", row.name, shown.join(" "));
        self.rows.push(row);
    }

    pub(super) fn to_json(&self) -> Value {
        let rows = self.rows.iter().map(|row| {
            let figures = row
                .figures
                .iter()
                .map(|(column, figure)| (column.0, Value::from(*figure)));
            Value::object([("name", row.name.as_str().into())].into_iter().chain(figures))
        });
        Value::object([("title", self.title.as_str().into()), ("rows", Value::array(rows))])
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut columns = Vec::new();
        for (column, _) in self.rows.iter().flat_map(|row| &row.figures) {
            if !columns.contains(column) {
                columns.push(*column);
            }
        }
        let names = self
            .rows
            .iter()
            .map(|row| row.name.chars().count())
            .max()
            .unwrap_or_default();
        let line = |name: &str, cell: &dyn Fn(Column, usize) -> String| {
            let cells = columns
                .iter()
                .map(|column| cell(*column, column.1.chars().count()) + " | ");
            format!("| {name:names$} | {}", cells.collect::<String>())
                .trim_end()
                .to_owned()
                + "\n"
        };
        let heading = line("", &|column, _| column.1.to_owned());
        let rule = line(&"-".repeat(names), &|_, width| format!("{:->width$}", ":"));
        write!(f, "{}\n\n{heading}{rule}", self.title)?;
        self.rows.iter().try_for_each(|row| {
            let cell = |column, width| format!("{:>width$}", row.get(column).map(rounded).unwrap_or_default());
            f.write_str(&line(&row.name, &cell))
        })
    }
}

/// Three significant digits, or all that are before the point.
pub(super) fn rounded(figure: f64) -> String {
    match figure.abs() {
        100.0.. => with_commas(figure.round() as i64),
        10.0.. => format!("{figure:.1}"),
        _ => format!("{figure:.2}"),
    }
}

/// With commas between the thousands.
pub(super) fn with_commas(number: impl ToString) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",").replace("-,", "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_has_its_own_median() {
        let mut runs = [(90.0, 1.0), (10.0, 3.0), (20.0, 50.0)].into_iter();
        let measure = || {
            Ok(runs
                .next()
                .map(|(cpu, memory)| vec![(CPU, cpu), (MEMORY, memory)])
                .unwrap())
        };
        assert!(medians(3, measure).unwrap() == [(CPU, 20.0), (MEMORY, 3.0)]);
    }

    #[test]
    fn a_figure_that_a_row_lacks_is_left_blank() {
        let mut table = Table::new("Costs");
        table.push("one", [(CPU, 1234.5)]);
        table.push("other", [(CPU, -123.0), (MEMORY, 4.567)]);
        let expected = "Costs

|       | CPU a review (µs) | Memory (MiB) |
| ----- | ----------------: | -----------: |
| one   |             1,235 |              |
| other |              -123 |         4.57 |
";
        assert_eq!(table.to_string(), expected);
        assert_eq!(
            table.to_json()["rows"][0].to_string(),
            r#"{"name":"one","cpu_us":1234.5}"#
        );
    }
}

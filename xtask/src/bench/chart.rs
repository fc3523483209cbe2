//! The chart of the comparison with the peers. It is an SVG that brings its own background, and so reads on a light
//! page and a dark one.

use std::fmt::{self, Write};

use super::table::{Column, Table, rounded};
use super::targets::OURS;

const WIDTH: usize = 800;
const MARGIN: usize = 16;
const HEADING: usize = 40;
const ROW: usize = 22;
const BARS_START: f64 = 250.0;
const LONGEST_BAR: f64 = 460.0;
const TITLE: &str = "Pintle beside its peers; less is better";

/// One column of a table, as a bar for each row that has it.
pub(super) struct Panel<'a> {
    pub(super) title: &'a str,
    pub(super) table: &'a Table,
    pub(super) column: Column,
    pub(super) unit: &'a str,
}

/// The panels, one below the other.
pub(super) fn draw(panels: &[Panel]) -> Result<String, fmt::Error> {
    let mut body = String::new();
    let mut bottom = 0;
    for panel in panels {
        bottom = panel.draw(&mut body, bottom)?;
    }
    let height = bottom + MARGIN;
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}"
  role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<title>{TITLE}</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>
{body}</svg>
"##
    ))
}

impl Panel<'_> {
    /// Draws the bars, the shortest first, on a linear scale from zero. Gives the panel's lower edge.
    fn draw(&self, svg: &mut String, top: usize) -> Result<usize, fmt::Error> {
        let rows = self.table.rows.iter();
        let mut bars: Vec<_> = rows
            .filter_map(|row| Some((row.name.as_str(), row.get(self.column)?)))
            .collect();
        bars.sort_by(|left, right| left.1.total_cmp(&right.1));
        let longest = bars.last().map_or(1.0, |(_, figure)| *figure);
        let mut y = top + HEADING;
        writeln!(
            svg,
            r#"<text x="{MARGIN}" y="{}" font-size="15" font-weight="600">{}</text>"#,
            y - 10,
            self.title
        )?;
        for (name, figure) in bars {
            let length = (figure / longest * LONGEST_BAR).max(1.0);
            let colour = if name.starts_with(OURS) { "#0969da" } else { "#8c959f" };
            let baseline = y + 13;
            let name_end = BARS_START - 10.0;
            let label_start = BARS_START + length + 8.0;
            let label = format!("{} {}", rounded(figure), self.unit);
            writeln!(
                svg,
                r#"<text x="{name_end}" y="{baseline}" text-anchor="end">{name}</text>
<rect x="{BARS_START}" y="{y}" width="{length:.1}" height="16" fill="{colour}"/>
<text x="{label_start:.1}" y="{baseline}">{label}</text>"#
            )?;
            y += ROW;
        }
        Ok(y)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::table::{CPU, MEMORY};

    #[test]
    fn each_panel_has_its_bars_in_order_and_on_its_own_scale() {
        let mut table = Table::new("");
        table.push("slow", [(CPU, 400.0)]);
        table.push("fast", [(CPU, 100.0), (MEMORY, 30.0)]);
        let panel = |title, column, unit| Panel {
            title,
            table: &table,
            column,
            unit,
        };
        let svg = draw(&[panel("CPU", CPU, "µs"), panel("Memory", MEMORY, "MiB")]).unwrap();
        let (cpu, memory) = svg.split_once(">Memory<").unwrap();
        let places = [">fast<", r#"width="115.0""#, ">slow<", r#"width="460.0""#].map(|part| cpu.find(part).unwrap());
        assert!(places.is_sorted(), "{svg}");
        assert!(memory.contains(r#"width="460.0""#) && memory.contains(">30.0 MiB<"));
        assert!(!memory.contains("slow"));
    }
}

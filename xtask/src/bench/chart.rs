//! The chart of CPU per review. It is an SVG that brings its own background, and so reads on a light page and a dark
//! one.

use std::fmt::{self, Write};

use super::table::{CPU, Table, rounded};

const WIDTH: usize = 800;
const TOP: usize = 48;
const ROW: usize = 30;
const BARS_START: f64 = 290.0;
const LONGEST_BAR: f64 = 420.0;

/// A bar for each row, the shortest first, on a linear scale from zero.
pub(super) fn draw(table: &Table) -> Result<String, fmt::Error> {
    let mut bars: Vec<_> = table
        .rows
        .iter()
        .filter_map(|row| Some((row.name.as_str(), row.get(CPU)?)))
        .collect();
    bars.sort_by(|left, right| left.1.total_cmp(&right.1));
    let longest = bars.last().map_or(1.0, |(_, cpu)| *cpu);
    let height = TOP + ROW * bars.len() + 12;
    let title = "CPU time for one review of a Pod (less is better)";
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"
  font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">
<title>{title}</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="600">{title}</text>
"##
    );
    for (index, (name, cpu)) in bars.into_iter().enumerate() {
        let top = TOP + ROW * index;
        let length = (cpu / longest * LONGEST_BAR).max(1.0);
        let colour = if name.starts_with("Pintle") {
            "#0969da"
        } else {
            "#8c959f"
        };
        let baseline = top + 15;
        writeln!(
            svg,
            r#"<text x="{}" y="{baseline}" text-anchor="end">{name}</text>"#,
            BARS_START - 10.0
        )?;
        writeln!(
            svg,
            r#"<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="20" fill="{colour}"/>"#
        )?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{baseline}">{} µs</text>"#,
            BARS_START + length + 8.0,
            rounded(cpu)
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_in_order_and_in_proportion() {
        let mut table = Table::new("");
        table.push("slow", [(CPU, 400.0)]);
        table.push("fast", [(CPU, 100.0)]);
        let svg = draw(&table).unwrap();
        let places = [">fast<", r#"width="105.0""#, ">slow<", r#"width="420.0""#].map(|part| svg.find(part).unwrap());
        assert!(places.is_sorted(), "{svg}");
    }
}

//! Prometheus' text format.

use std::fmt::{self, Write};

use super::{Kind, Sample, Series};

/// The labels that Kyverno's exporter puts on every series.
const SCOPE: &str = r#"otel_scope_name="kyverno",otel_scope_schema_url="",otel_scope_version="""#;

pub(super) struct Text(pub(super) Vec<Sample>);

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Sample {
            metric,
            buckets,
            series,
        } in &self.0
        {
            let name = metric.name;
            let kind = match metric.kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
                Kind::Histogram => "histogram",
            };
            writeln!(f, "# HELP {name} {}\n# TYPE {name} {kind}", metric.help)?;
            let mut rows = series
                .iter()
                .map(|series| Ok((labels(series)?, series)))
                .collect::<Result<Vec<_>, _>>()?;
            rows.sort_by(|(left, _), (right, _)| left.cmp(right));
            for (labels, Series { value, counts, .. }) in rows {
                if metric.kind != Kind::Histogram {
                    writeln!(f, "{name}{{{labels}}} {value}")?;
                    continue;
                }
                let mut total = 0;
                for (bound, count) in buckets.iter().map(f64::to_string).chain(["+Inf".into()]).zip(counts) {
                    total += count;
                    writeln!(f, "{name}_bucket{{{labels},le=\"{bound}\"}} {total}")?;
                }
                writeln!(f, "{name}_sum{{{labels}}} {value}\n{name}_count{{{labels}}} {total}")?;
            }
        }
        Ok(())
    }
}

fn labels(series: &Series) -> Result<String, fmt::Error> {
    let mut text = String::from(SCOPE);
    for (name, value) in series.labels.iter() {
        write!(
            text,
            ",{name}=\"{}\"",
            value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
        )?;
    }
    Ok(text)
}

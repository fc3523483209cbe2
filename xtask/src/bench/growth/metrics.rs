//! Reading counters from Prometheus' text format. No label's value may hold a comma.

/// One line of a metric.
pub(super) struct Sample<'a> {
    labels: &'a str,
    pub(super) value: f64,
}

impl Sample<'_> {
    /// Empty if there is no such label.
    pub(super) fn label(&self, name: &str) -> &str {
        let mut labels = self.labels.split(',').filter_map(|label| label.split_once('='));
        let found = labels.find(|(key, _)| *key == name);
        found.map_or("", |(_, value)| value.trim_matches('"'))
    }
}

pub(super) fn samples<'a>(metrics: &'a str, name: &str) -> impl Iterator<Item = Sample<'a>> {
    metrics.lines().filter_map(move |line| {
        let (labels, value) = line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once("} ")?;
        let value = value.parse().ok()?;
        Some(Sample { labels, value })
    })
}

/// The sum of a metric's samples in which a label has this value.
pub(super) fn sum(metrics: &str, name: &str, (label, value): (&str, &str)) -> usize {
    let matching = samples(metrics, name).filter(|sample| sample.label(label) == value);
    matching.map(|sample| sample.value as usize).sum()
}

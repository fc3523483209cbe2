//! `--output-format sarif` and `github`: failures with the file and line that caused them.

use std::io::{self, Write};

use pintle_engine::Outcome;
use pintle_files::Policies;
use pintle_value::Path;

use super::{Counting, Evaluated, Renderer, Totals};
use crate::output::{Annotations, Finding, Syntax};

pub(super) struct Findings<'a> {
    pub(super) counting: Counting,
    pub(super) policies: &'a Policies,
    pub(super) annotations: Annotations,
}

impl Findings<'_> {
    /// Points at the field at fault, or as near as the rule says. For a cluster's object it points at the policy.
    fn finding(&self, evaluated: &Evaluated, outcome: &Outcome) -> Option<Finding> {
        let severity = Finding::severity_of(self.counting.status(outcome))?;
        let name = Path::root().key("metadata").key("name");
        let field = outcome
            .verdict
            .violation
            .as_ref()
            .map(|violation| &violation.path)
            .filter(|path| !path.is_root());
        let (origin, path) = match &evaluated.origin {
            Some(origin) => (origin, field.unwrap_or(&name)),
            None => (self.policies.origin(&outcome.policy)?, &name),
        };
        let annotation = |name: &str| outcome.policy.source.annotations()[name].as_str().map(String::from);
        let mut finding = Finding {
            rule: Finding::rule_id(&outcome.policy.id.key(), &outcome.rule.name),
            title: annotation("policies.kyverno.io/title"),
            description: annotation("policies.kyverno.io/description"),
            severity,
            message: format!(
                "{}: {}",
                evaluated.label().trim_start_matches('/'),
                outcome.verdict.message
            ),
            file: origin.source.name.to_string(),
            position: Some(origin.position(path)),
        };
        finding.point_at_template(origin);
        Some(finding)
    }
}

impl Renderer for Findings<'_> {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()> {
        let findings: Vec<_> = evaluated
            .object_results
            .outcomes()
            .filter_map(|outcome| self.finding(evaluated, outcome))
            .collect();
        findings.iter().try_for_each(|finding| self.annotations.add(finding))
    }

    fn syntax(&self) -> Syntax {
        if matches!(self.annotations, Annotations::Sarif(_)) {
            Syntax::Json
        } else {
            Syntax::Raw
        }
    }

    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()> {
        self.annotations.write(out)?;
        if matches!(self.annotations, Annotations::Github(_)) {
            totals.write_summary(out)
        } else {
            Ok(())
        }
    }
}

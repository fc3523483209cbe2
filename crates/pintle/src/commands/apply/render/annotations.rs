//! Findings with the file and line that caused them, for code review: SARIF, and GitHub Actions' annotations.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pintle_engine::{Outcome, Status};
use pintle_value::yaml::Position;
use pintle_value::{Path, Value, json};

use super::{Grading, Renderer, Subject, Totals};
use crate::input::Policies;
use crate::output::Spool;

struct Finding<'a> {
    outcome: &'a Outcome,
    /// `policy` or `policy/rule`.
    rule: String,
    /// `error` or `warning`, in both formats.
    level: &'static str,
    message: String,
    file: String,
    position: Position,
}

/// A finding points at the field at fault, or as near as the rule says. One about a cluster's object points at its
/// policy instead.
fn findings<'a>(subject: &'a Subject, grading: Grading, policies: &'a Policies) -> impl Iterator<Item = Finding<'a>> {
    subject.judgement.outcomes().filter_map(move |outcome| {
        let level = match grading.status(outcome) {
            Status::Fail | Status::Error => "error",
            Status::Warn => "warning",
            Status::Pass | Status::Skip => return None,
        };
        let name = Path::root().key("metadata").key("name");
        let field = outcome.verdict.violation.as_ref().map(|violation| &violation.path).filter(|path| !path.is_root());
        let (origin, path) = match &subject.origin {
            Some(origin) => (origin, field.unwrap_or(&name)),
            None => (policies.origin(&outcome.policy)?, &name),
        };
        let rule = [&outcome.policy.id.key(), outcome.rule.name.as_str()].join("/").trim_end_matches('/').to_owned();
        let message = format!("{}: {}", subject.label().trim_start_matches('/'), outcome.verdict.message);
        let file = origin.source.name.trim_start_matches("./").to_owned();
        Some(Finding { outcome, rule, level, message, file, position: origin.position(path) })
    })
}

pub(super) struct Sarif<'a> {
    grading: Grading,
    policies: &'a Policies,
    rules: BTreeMap<String, Value>,
    results: Spool,
}

impl<'a> Sarif<'a> {
    pub(super) fn new(grading: Grading, policies: &'a Policies) -> Self {
        Self { grading, policies, rules: BTreeMap::new(), results: Spool::default() }
    }
}

impl Renderer for Sarif<'_> {
    fn add(&mut self, subject: &Subject) -> io::Result<()> {
        for Finding { outcome, rule, level, message, file, position } in findings(subject, self.grading, self.policies)
        {
            let location = json!({
                "artifactLocation": { "uri": percent_encoding::utf8_percent_encode(&file, NOT_IN_PATHS).to_string() },
                "region": { "startLine": position.line, "startColumn": position.column },
            });
            let result = json!({
                "ruleId": rule,
                "level": level,
                "message": { "text": message },
                "locations": [{ "physicalLocation": location }],
            });
            write!(self.results, "{}{result}", if self.rules.is_empty() { "" } else { "," })?;
            self.rules.entry(rule).or_insert_with_key(|rule| {
                let annotations = outcome.policy.source.annotations();
                let title = annotations["policies.kyverno.io/title"].as_str().unwrap_or(rule);
                let description = annotations["policies.kyverno.io/description"].as_str().unwrap_or(title);
                json!({ "id": rule, "shortDescription": { "text": title }, "fullDescription": { "text": description } })
            });
        }
        Ok(())
    }

    fn finish(&mut self, _: &Totals, out: &mut dyn Write) -> io::Result<()> {
        let rules: Vec<_> = self.rules.values().collect();
        let tool = json!({ "driver": { "name": "Pintle", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
        write!(out, r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","#)?;
        write!(out, r#""runs":[{{"tool":{tool},"columnKind":"unicodeCodePoints","results":["#)?;
        self.results.drain_into(out)?;
        writeln!(out, "]}}]}}")
    }
}

const NOT_IN_PATHS: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub(super) struct Github<'a> {
    grading: Grading,
    policies: &'a Policies,
    commands: Spool,
}

impl<'a> Github<'a> {
    pub(super) fn new(grading: Grading, policies: &'a Policies) -> Self {
        Self { grading, policies, commands: Spool::default() }
    }
}

impl Renderer for Github<'_> {
    fn add(&mut self, subject: &Subject) -> io::Result<()> {
        // Unescaped, a message could end its line and start a workflow command of its own.
        let text = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let property = |value: &str| text(value).replace(':', "%3A").replace(',', "%2C");
        findings(subject, self.grading, self.policies).try_for_each(
            |Finding { rule, level, message, file, position, .. }| {
                let (file, title, Position { line, column }) = (property(&file), property(&rule), position);
                writeln!(
                    self.commands,
                    "::{level} file={file},line={line},col={column},title={title}::{}",
                    text(&message)
                )
            },
        )
    }

    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()> {
        self.commands.drain_into(out)?;
        totals.write_summary(out)
    }
}

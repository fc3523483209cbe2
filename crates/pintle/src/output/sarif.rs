//! SARIF 2.1.0, which code scanning services read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pintle_value::{Value, json};

use super::{Finding, Spool};

const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// One run. Only its rules stay in memory.
#[derive(Default)]
pub(crate) struct Log {
    rules: BTreeMap<String, Value>,
    results: Spool,
}

impl Log {
    pub(crate) fn add(&mut self, finding: &Finding) -> io::Result<()> {
        let Finding {
            rule,
            title,
            description,
            message,
            file,
            position,
            ..
        } = finding;
        let mut location =
            json!({ "artifactLocation": { "uri": utf8_percent_encode(file, NOT_IN_PATHS).to_string() } });
        if let Some(position) = position {
            location.set(
                &["region"],
                json!({ "startLine": position.line, "startColumn": position.column }),
            );
        }
        let result = json!({
            "ruleId": rule,
            "level": finding.level(),
            "message": { "text": message },
            "locations": [{ "physicalLocation": location }],
        });
        write!(self.results, "{}{result}", if self.rules.is_empty() { "" } else { "," })?;
        self.rules.entry(rule.clone()).or_insert_with(|| {
            let title = title.as_ref().unwrap_or(rule);
            let description = description.as_ref().unwrap_or(title);
            json!({ "id": rule, "shortDescription": { "text": title }, "fullDescription": { "text": description } })
        });
        Ok(())
    }

    pub(crate) fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let rules: Vec<_> = self.rules.values().collect();
        let tool = json!({ "driver": { "name": "Pintle", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
        write!(
            out,
            r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","#
        )?;
        write!(
            out,
            r#""runs":[{{"tool":{tool},"columnKind":"unicodeCodePoints","results":["#
        )?;
        self.results.drain_into(out)?;
        writeln!(out, "]}}]}}")
    }
}

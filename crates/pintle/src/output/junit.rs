//! JUnit's XML, which CI systems show as test results.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pintle_engine::Status;

use super::printable;

/// What one rule said of one resource. Each policy is a suite.
pub(crate) struct Case<'a> {
    pub(crate) policy: &'a str,
    pub(crate) rule: &'a str,
    pub(crate) resource: &'a str,
    /// A warning counts as a pass.
    pub(crate) status: Status,
    pub(crate) reason: &'a str,
    pub(crate) message: &'a str,
}

pub(crate) fn write<'a>(cases: impl Iterator<Item = Case<'a>>, out: &mut dyn Write) -> io::Result<()> {
    let mut suites: BTreeMap<&str, Vec<Case<'a>>> = BTreeMap::new();
    cases.for_each(|case| suites.entry(case.policy).or_default().push(case));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {}>", totals(suites.values().flatten()))?;
    for (policy, cases) in &suites {
        writeln!(out, r#" <testsuite name="{}" {}>"#, xml(policy), totals(cases.iter()))?;
        for case in cases {
            let class = if case.rule.is_empty() { policy } else { case.rule };
            writeln!(
                out,
                r#"  <testcase classname="{}" name="{}">"#,
                xml(class),
                xml(case.resource)
            )?;
            let reason = xml(case.reason);
            let message = xml(case.message);
            match case.status {
                Status::Pass | Status::Warn => writeln!(out, "   <system-out>{reason}: {message}</system-out>")?,
                Status::Fail => writeln!(out, r#"   <failure message="{reason}">{message}</failure>"#)?,
                Status::Error => writeln!(out, r#"   <error message="{reason}">{message}</error>"#)?,
                Status::Skip => writeln!(out, r#"   <skipped message="{message}"/>"#)?,
            }
            writeln!(out, "  </testcase>")?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn totals<'a>(cases: impl Iterator<Item = &'a Case<'a>> + Clone) -> String {
    let count = |status| cases.clone().filter(|case| case.status == status).count();
    let failures = count(Status::Fail);
    let errors = count(Status::Error);
    let skipped = count(Status::Skip);
    format!(
        r#"tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}""#,
        cases.count()
    )
}

fn xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

//! Explanations for a terminal. Each step is shown beside its line in the policy.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::Style;
use pintle_engine::Status;
use pintle_engine::trace::MAX_STEPS;
use pintle_explain::{Decision, Explanation, Line, LineKind, Location, Outcome, Rule, Violation, WIDTH};

use crate::output::style::{self, BAD, DOUBTFUL, GOOD, HEADING, NAME, PLAIN};
use crate::output::{counted, printable};

const FAINT: Style = Style::new().dimmed();

pub(crate) fn write(explanations: &[Explanation], verbose: bool, out: &mut impl Write) -> io::Result<()> {
    for (index, explanation) in explanations.iter().enumerate() {
        let Explanation {
            request,
            resource,
            rules,
            decision,
        } = explanation;
        let gap = if index == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{}{}", paint(HEADING, request), location(resource))?;
        for rule in rules {
            RuleWriter {
                out,
                verbose,
                rule,
                last_line: None,
            }
            .rule()?;
        }
        writeln!(out, "\n{}", summary(rules))?;
        match decision {
            Some(Decision { allowed: true, .. }) => writeln!(out, "Admission would {} it.", paint(GOOD, "allow"))?,
            Some(Decision { refused_by, .. }) => {
                writeln!(
                    out,
                    "Admission would {} it: {}",
                    paint(BAD, "refuse"),
                    paint(NAME, refused_by.join(", "))
                )?;
            }
            None => {}
        }
    }
    Ok(())
}

/// `3 rules: 1 fail, 2 no match; 4 violations`
fn summary(rules: &[Rule]) -> String {
    let mut results: Vec<_> = rules.iter().map(|rule| rule.result).collect();
    results.sort_by_key(|result| (Status::named(result).is_none(), Status::named(result), *result));
    let counts = results
        .chunk_by(PartialEq::eq)
        .filter_map(|same| Some(format!("{} {}", same.len(), same.first()?)));
    let violations = counted(
        rules.iter().map(|rule| rule.violations.len()).sum(),
        "violation",
        "violations",
    );
    format!(
        "{}: {}; {violations}",
        counted(rules.len(), "rule", "rules"),
        counts.collect::<Vec<_>>().join(", ")
    )
}

struct RuleWriter<'a, W> {
    out: &'a mut W,
    verbose: bool,
    rule: &'a Rule,
    /// The line in the policy of the step above.
    last_line: Option<usize>,
}

impl<W: Write> RuleWriter<'_, W> {
    fn rule(&mut self) -> io::Result<()> {
        let rule @ Rule {
            kind,
            policy,
            place,
            result,
            actions,
            ..
        } = self.rule;
        let name = match (rule.rule.as_str(), rule.autogen) {
            ("", false) => String::new(),
            ("", true) => ", for Pod controllers".into(),
            (name, _) => format!(", rule {}", paint(NAME, name)),
        };
        let actions = if *result == "fail" && !actions.is_empty() {
            format!(" ({})", actions.join(", "))
        } else {
            String::new()
        };
        let result = paint(Status::named(result).map_or(PLAIN, style::of).bold(), result);
        writeln!(
            self.out,
            "\n{kind} {}{name}: {result}{actions}{}",
            paint(NAME, policy),
            location(place)
        )?;
        self.lines(&rule.steps, 0)?;
        if rule.truncated {
            writeln!(
                self.out,
                "  {}",
                paint(DOUBTFUL, format!("Only the first {MAX_STEPS} steps are shown."))
            )?;
        }
        if rule.result == "not run" {
            writeln!(self.out, "  An earlier rule has ended the policy.")?;
        }
        rule.violations
            .iter()
            .enumerate()
            .try_for_each(|(index, violation)| self.violation(index + 1, violation))?;
        rule.outcomes.iter().try_for_each(|outcome| self.outcome(outcome))
    }

    fn lines(&mut self, lines: &[Line], depth: usize) -> io::Result<()> {
        let some_violate = lines
            .iter()
            .any(|line| line.kind == LineKind::Element && violates(line));
        for line in lines {
            self.line(line, depth)?;
            let is_collapsed = some_violate && line.kind == LineKind::Element && line.holds == Some(true);
            if self.verbose || !is_collapsed {
                self.lines(&line.steps, depth + 1)?;
            }
        }
        Ok(())
    }

    fn line(&mut self, line: &Line, depth: usize) -> io::Result<()> {
        let file = self.rule.place.written.as_ref().map(|written| &written.file);
        let written = line.policy.as_ref().and_then(|place| place.written.as_ref());
        let number = written
            .filter(|written| Some(&written.file) == file)
            .map(|written| written.line);
        let margin = match number {
            Some(number) if self.last_line != Some(number) => number.to_string(),
            _ => String::new(),
        };
        self.last_line = number;
        let mark = match (line.holds, &line.error) {
            (_, Some(_)) => paint(DOUBTFUL, "!"),
            (Some(true), _) => paint(GOOD, "✓"),
            (Some(false), _) => paint(BAD, "✗"),
            (None, None) => paint(FAINT, "·"),
        };
        let described = pintle_explain::describe(line, if self.verbose { usize::MAX } else { WIDTH });
        let margin = paint(FAINT, format!("{margin:>5} │"));
        write!(
            self.out,
            "{margin} {:1$}{mark} {2}",
            "",
            2 * depth,
            paint(PLAIN, described)
        )?;
        if line.kind == LineKind::Exception
            && let Some(place) = &line.policy
        {
            write!(self.out, "{}", location(place))?;
        }
        // An error is shown where it arose, and not again by each step that passes it on.
        if let Some(error) = &line.error
            && line.steps.iter().all(|step| step.error.is_none())
        {
            write!(self.out, ": {}", paint(DOUBTFUL, error))?;
        }
        if let Some(number) = line.violation {
            write!(self.out, "  {}", paint(BAD, format!("← violation {number}")))?;
        }
        writeln!(self.out)
    }

    fn violation(&mut self, number: usize, violation: &Violation) -> io::Result<()> {
        let Violation {
            description,
            message,
            policy,
            resource,
        } = violation;
        let heading = paint(BAD.bold(), format!("Violation {number}:"));
        writeln!(self.out, "\n  {heading} {}", paint(PLAIN, description))?;
        let position = |place: &Location| place.written.as_ref().map(ToString::to_string).unwrap_or_default();
        let rows = [
            ("message ", message.clone().unwrap_or_default()),
            ("policy  ", position(policy)),
            ("resource", format!("{}  {}", position(resource), resource.path)),
        ];
        let mut rows = rows
            .iter()
            .map(|(label, text)| (label, text.trim()))
            .filter(|(_, text)| !text.is_empty());
        rows.try_for_each(|(label, text)| writeln!(self.out, "    {}  {}", paint(FAINT, label), paint(PLAIN, text)))
    }

    fn outcome(&mut self, outcome: &Outcome) -> io::Result<()> {
        let Outcome {
            status,
            message,
            target,
            changes,
            ..
        } = outcome;
        let has_this_message = |violation: &Violation| {
            violation.description == *message || violation.message.as_ref().is_some_and(|it| message.ends_with(it))
        };
        if *status != "pass" && !self.rule.violations.iter().any(has_this_message) && message != status {
            let about = target
                .as_ref()
                .map(|target| format!(" for {target}"))
                .unwrap_or_default();
            writeln!(
                self.out,
                "\n  {} {}",
                paint(HEADING, format!("Message{about}:")),
                paint(PLAIN, message.trim())
            )?;
        }
        for change in changes {
            writeln!(
                self.out,
                "\n  {}",
                paint(HEADING, format!("It {} {}:", change.action, change.object))
            )?;
            for line in change.diff.lines().skip(2) {
                let style = match line.chars().next() {
                    Some('+') => GOOD,
                    Some('-') => BAD,
                    Some('@') => FAINT,
                    _ => PLAIN,
                };
                writeln!(self.out, "    {}", paint(style, line))?;
            }
        }
        Ok(())
    }
}

fn violates(line: &Line) -> bool {
    line.violation.is_some() || line.steps.iter().any(violates)
}

fn location(place: &Location) -> String {
    place
        .written
        .as_ref()
        .map(|written| format!("  {}", paint(FAINT, written)))
        .unwrap_or_default()
}

/// Text from a file or a cluster stays on its line, and cannot steer the terminal.
fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()).replace('\n', "\\n"))
}

//! What the background and cleanup roles would write once they start.

use pintle_rehearsal::{Ground, Rehearsal};

use super::findings::{Findings, Section};

pub(super) fn rehearse(ground: Ground, findings: &mut Findings) -> anyhow::Result<()> {
    let mut rehearsal = Rehearsal::new(ground)?;
    rehearsal.start_schedules();
    rehearsal.start_background();
    let journal = rehearsal.take_journal();
    for (id, write) in journal.writes() {
        findings.add(Section::Write, format_args!("{} {id}", write.verb()));
    }
    for failure in &journal.failures {
        let (policy, error) = (&failure.policy, &failure.message);
        findings.add(Section::Difference, format_args!("{policy}: its background work fails: {error}"));
    }
    rehearsal.gaps().into_iter().for_each(|gap| findings.add(Section::Difference, gap));
    Ok(())
}

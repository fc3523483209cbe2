//! What the background and cleanup roles would write once they start.

use pintle_rehearsal::{BaseCluster, Rehearsal};
use pintle_value::Value;

use super::findings::{Findings, Section};

pub(super) fn rehearse(base: BaseCluster, findings: &mut Findings) -> anyhow::Result<()> {
    let mut rehearsal = Rehearsal::new(base)?;
    rehearsal.start_schedules();
    rehearsal.start_background();
    let journal = rehearsal.take_journal();
    for (id, write) in journal.writes() {
        let is_workload = [&write.before, &write.after].into_iter().any(runs_pods);
        let section = if is_workload { Section::Workload } else { Section::Write };
        findings.add(section, format_args!("{} {id}", write.verb()));
    }
    for failure in &journal.failures {
        let policy = &failure.policy;
        let error = &failure.message;
        findings.add(
            Section::Difference,
            format_args!("{policy}: its background work fails: {error}"),
        );
    }
    rehearsal
        .gaps()
        .into_iter()
        .for_each(|gap| findings.add(Section::Difference, gap));
    Ok(())
}

/// A Pod, or anything with a template for Pods.
fn runs_pods(object: &Value) -> bool {
    let spec = &object["spec"];
    let pods = [
        spec,
        &spec["template"]["spec"],
        &spec["jobTemplate"]["spec"]["template"]["spec"],
    ];
    pods.iter().any(|pod| !pod["containers"].is_null())
}

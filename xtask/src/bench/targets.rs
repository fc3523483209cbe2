//! What Pintle must achieve beside its peers.

use anyhow::{Context, Result, ensure};

use super::table::{CPU, Row, Table, rounded};

pub(super) const FLOOR: &str = "A webhook that does nothing";
/// How the names of our own rows begin.
pub(super) const OURS: &str = "Pintle";
const MAX_TIMES_FLOOR: f64 = 2.0;

/// Each family of policies must spend less CPU on a review than every peer, and little more than the floor.
pub(super) fn check(table: &Table) -> Result<()> {
    let cpu = |row: &Row| {
        row.get(CPU)
            .filter(|cpu| cpu.is_finite())
            .with_context(|| format!("{} has no CPU time", row.name))
    };
    let (ours, others): (Vec<_>, Vec<_>) = table.rows.iter().partition(|row| row.name.starts_with(OURS));
    ensure!(
        !ours.is_empty() && others.iter().any(|row| row.name == FLOOR),
        "Pintle or the floor was not measured"
    );
    let mut missed = Vec::new();
    for own in ours {
        for other in &others {
            let ratio = cpu(own)? / cpu(other)?;
            let most = if other.name == FLOOR { MAX_TIMES_FLOOR } else { 1.0 };
            if !(0.0..=most).contains(&ratio) {
                missed.push(format!(
                    "{}: {} times the CPU of {:?}, and the target is {most}",
                    own.name,
                    rounded(ratio),
                    other.name
                ));
            }
        }
    }
    ensure!(missed.is_empty(), "a target was missed:\n{}", missed.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_or_unmeasured_target_is_an_error() {
        let verdict = |ours: f64, peer: f64| {
            let mut table = Table::new("");
            for (name, cpu) in [(FLOOR, 20.0), ("OPA", peer), ("Pintle, CEL", ours)] {
                table.push(name, [(CPU, cpu)]);
            }
            check(&table).err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert_eq!(verdict(40.0, 1000.0), "");
        assert!(
            verdict(50.0, 1000.0)
                .ends_with(r#"2.50 times the CPU of "A webhook that does nothing", and the target is 2"#)
        );
        assert!(verdict(25.0, 20.0).ends_with(r#"Pintle, CEL: 1.25 times the CPU of "OPA", and the target is 1"#));
        assert_eq!(verdict(f64::NAN, 1000.0), "Pintle, CEL has no CPU time");
        assert!(check(&Table::new("")).is_err());
    }
}

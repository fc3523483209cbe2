//! Histories of users' edits and of faults, each judged by a model that sees only the API server's writes.
//!
//! A history is a few rounds of [`steps`]. After each round the faults end and the work is left to settle. The
//! [`audit`] judges each of Pintle's writes against what the policies wanted at that moment, and then the settled
//! state. Histories are [`random`], or are the [`scenarios`] with every crash point and in every order.
//!
//! `PINTLE_HISTORIES=FROM..TO` chooses the seeds. A failure is cut down to the steps that it needs, and printed with
//! every write. The other seeds still run.
//!
//! Tokio wakes the receivers of a `watch` channel in a random order, so two runs of one seed may differ. They are the
//! same if the tests are built with `RUSTFLAGS="--cfg tokio_unstable"`, which lets that order be seeded too.

mod annotations;
mod audit;
mod model;
mod policies;
mod random;
mod rollouts;
mod run;
mod scenarios;
mod settled;
mod steps;

use run::{History, Tally};

const USUAL_SEEDS: &str = "0..150";
/// The run ends after this many histories have failed.
const MOST_FAILURES: usize = 50;

#[test]
fn random_histories() {
    let seeds = std::env::var("PINTLE_HISTORIES").unwrap_or_else(|_| USUAL_SEEDS.into());
    let (from, to) = seeds.split_once("..").unwrap();
    let mut tally = Tally::default();
    let mut failed = Vec::new();
    for seed in from.parse::<u64>().unwrap()..to.parse().unwrap() {
        match std::panic::catch_unwind(|| check(&random::history(seed), &format!("seed {seed}"))) {
            Ok((judged, _)) => tally += judged,
            Err(_) => failed.push(seed),
        }
        if failed.len() == MOST_FAILURES {
            break;
        }
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "these seeds failed, each as told above: {failed:?}");
}

/// Gives what was judged, and whether the history's crash or stall came to pass.
fn check(history: &History, name: &str) -> (Tally, bool) {
    let run = history.run();
    let Some(fault) = &run.fault else {
        return (run.tally, run.was_interrupted);
    };
    let shortest = shorten(history).run();
    let shown = if shortest.fault.is_some() { &shortest } else { &run };
    panic!("{}\n{name}: {}", shown.story(), shown.fault.as_ref().unwrap_or(fault));
}

/// Leaves out each step without which the history still fails.
fn shorten(history: &History) -> History {
    let mut shortest = history.clone();
    loop {
        let length = shortest.len();
        for round in (0..shortest.rounds.len()).rev() {
            for step in (0..shortest.rounds[round].len()).rev() {
                let mut shorter = shortest.clone();
                shorter.rounds[round].remove(step);
                if shorter.run().fault.is_some() {
                    shortest = shorter;
                }
            }
        }
        if shortest.len() == length {
            return shortest;
        }
    }
}

//! `cargo xtask differential`: runs `apply` of two CLIs on the same generated input, and compares what they say.

mod batch;
mod cli;
mod generate;
mod known;
mod shrink;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use batch::{CliPair, Comparison, Difference};
use clap::ValueEnum;
use cli::Cli;
use generate::Topic;
use pintle_value::yaml;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The CLI to compare with, such as Kyverno's `kubectl-kyverno`
    #[arg(long)]
    peer: PathBuf,
    #[arg(long, default_value = "target/release/pintle")]
    binary: PathBuf,
    /// The seed of the first batch. Each further batch takes the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many batches of each topic to run
    #[arg(long, default_value_t = 1)]
    batches: usize,
    /// How many differing policies of each topic to print
    #[arg(long, default_value_t = 3)]
    show: usize,
    /// Print differences as they were found. Shrinking one takes about ten more runs of each CLI
    #[arg(long)]
    no_shrink: bool,
    /// What to generate [default: everything]
    topics: Vec<Topic>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let pair = CliPair {
        ours: Cli::new(&args.binary)?,
        peer: Cli::new(&args.peer)?,
    };
    let topics = if args.topics.is_empty() {
        Topic::value_variants()
    } else {
        &args.topics
    };
    let mut evaluations = 0;
    let mut unexplained = 0;
    for topic in topics {
        let tally = Tally::of(*topic, &pair, args)?;
        println!(
            "# {topic:?}: {} evaluations, {} unexplained differences",
            tally.evaluations,
            tally.unexplained.len()
        );
        for (reason, count) in &tally.documented {
            println!("#   {count} documented: {reason}");
        }
        ensure!(tally.evaluations > 0, "neither CLI gave a result for {topic:?}");
        evaluations += tally.evaluations;
        unexplained += tally.unexplained.len();
        print_examples(tally.unexplained, &pair, args)?;
    }
    println!("# {evaluations} evaluations, {unexplained} unexplained differences");
    ensure!(unexplained == 0, "the CLIs differ");
    Ok(())
}

/// The totals of one topic's batches.
#[derive(Default)]
struct Tally {
    evaluations: usize,
    /// How many differences each row of `docs/compatibility.md` accounts for.
    documented: BTreeMap<&'static str, usize>,
    /// Each with the seed of its batch.
    unexplained: Vec<(u64, Difference)>,
}

impl Tally {
    fn of(topic: Topic, pair: &CliPair, args: &Args) -> Result<Self> {
        let mut tally = Self::default();
        for seed in (args.seed..).take(args.batches) {
            let Comparison { answered, differences } = pair.compare(&topic.batch(seed))?;
            tally.evaluations += answered;
            for difference in differences {
                match known::explain(&difference) {
                    Some(reason) => *tally.documented.entry(reason).or_default() += 1,
                    None => tally.unexplained.push((seed, difference)),
                }
            }
        }
        Ok(tally)
    }
}

/// Prints one difference for each policy. Shrinking is slow, so only the first with each pair of statuses is shrunk.
fn print_examples(mut differences: Vec<(u64, Difference)>, pair: &CliPair, args: &Args) -> Result<()> {
    differences.dedup_by(|(_, left), (_, right)| left.case.policy == right.case.policy);
    let mut shrunk = HashSet::new();
    for (seed, mut difference) in differences.into_iter().take(args.show) {
        let statuses = [&difference.ours, &difference.peer].map(|answer| answer.statuses().join(" "));
        if !args.no_shrink && shrunk.insert(statuses) {
            difference = shrink::shrink(difference, pair)?;
        }
        print(seed, &difference);
    }
    Ok(())
}

/// The documents can be saved and given to either CLI.
fn print(
    seed: u64,
    Difference {
        case,
        resource,
        ours,
        peer,
    }: &Difference,
) {
    println!("---\n# seed {seed}\n# ours: {ours}\n# peer: {peer}");
    let documents: Vec<_> = case.documents().chain([resource]).map(yaml::to_string).collect();
    print!("{}", documents.join("---\n"));
}

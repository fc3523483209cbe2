//! `cargo xtask differential`: runs `apply` of two CLIs on the same generated input, and compares what they say.

mod batch;
mod cli;
mod generate;
mod known;
mod shrink;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use batch::{Comparison, Difference, Pair};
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
    batches: u64,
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
    let pair = Pair {
        ours: Cli::new(&args.binary)?,
        peer: Cli::new(&args.peer)?,
    };
    let topics = if args.topics.is_empty() {
        Topic::value_variants()
    } else {
        &args.topics
    };
    let (mut total, mut unexplained) = (0, 0);
    for topic in topics {
        let (mut evaluations, mut documented, mut others) = (0, BTreeMap::<_, usize>::new(), Vec::new());
        for seed in (args.seed..).take(usize::try_from(args.batches)?) {
            let Comparison { answered, differences } = pair.compare(&topic.batch(seed))?;
            evaluations += answered;
            for difference in differences {
                match known::explain(&difference) {
                    Some(reason) => *documented.entry(reason).or_default() += 1,
                    None => others.push((seed, difference)),
                }
            }
        }
        println!(
            "# {topic:?}: {evaluations} evaluations, {} unexplained differences",
            others.len()
        );
        documented
            .iter()
            .for_each(|(reason, count)| println!("#   {count} documented: {reason}"));
        ensure!(evaluations > 0, "neither CLI gave a result for {topic:?}");
        total += evaluations;
        unexplained += others.len();
        others.dedup_by(|(_, left), (_, right)| left.case.policy == right.case.policy);
        for (seed, difference) in others.into_iter().take(args.show) {
            print(
                seed,
                &if args.no_shrink {
                    difference
                } else {
                    shrink::shrink(difference, &pair)?
                },
            );
        }
    }
    println!("# {total} evaluations, {unexplained} unexplained differences");
    ensure!(unexplained == 0, "the CLIs differ");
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

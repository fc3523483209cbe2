//! `pintle docs`

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, Command, CommandFactory};

/// Write a Markdown page for each command
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write into
    #[arg(short, long, default_value = ".", value_name = "FOLDER")]
    output: PathBuf,
    /// Start each page with front matter that gives its title
    #[arg(long)]
    website: bool,
    /// The pages carry no date and no links, so these have no effect.
    #[arg(long = "autogenTag", aliases = ["noDate", "markdownLinks"], hide = true, overrides_with = "ignored")]
    #[arg(num_args = 0..=1, require_equals = true)]
    ignored: Option<Option<bool>>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    for (name, page) in pages() {
        let path = args.output.join(format!("{}.md", name.replace(' ', "_")));
        let front = if args.website {
            format!("---\ntitle: {name}\n---\n\n")
        } else {
            String::new()
        };
        let written = fs::create_dir_all(&args.output).and_then(|()| fs::write(&path, front + &page));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Each command's full name and its page, parents first.
fn pages() -> Vec<(String, String)> {
    let mut root = super::Cli::command();
    root.build();
    let mut pages = Vec::new();
    let mut waiting = vec![root];
    while let Some(mut command) = waiting.pop() {
        let name = command.get_bin_name().unwrap_or(command.get_name()).to_owned();
        pages.push((name.clone(), page(&name, &mut command)));
        waiting.extend(subcommands(&command).cloned().collect::<Vec<_>>().into_iter().rev());
    }
    pages
}

fn subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command
        .get_subcommands()
        .filter(|command| !command.is_hide_set() && command.get_name() != "help")
}

fn page(name: &str, command: &mut Command) -> String {
    let usage = command.render_usage().to_string();
    let about = command
        .get_long_about()
        .or(command.get_about())
        .map(ToString::to_string)
        .unwrap_or_default();
    let mut page = format!(
        "## {name}\n\n{about}\n\n```\n{}\n```\n",
        usage.trim_start_matches("Usage: ")
    );
    let commands = subcommands(command).map(|it| {
        (
            format!("`{}`", it.get_name()),
            it.get_about().map(ToString::to_string).unwrap_or_default(),
        )
    });
    table(&mut page, "Command", commands.collect());
    let shown = command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    table(
        &mut page,
        "Argument",
        shown.map(|arg| (spelling(arg), meaning(arg))).collect(),
    );
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        let lines: Vec<_> = examples
            .lines()
            .filter(|line| *line != "Examples:")
            .map(str::trim)
            .collect();
        _ = write!(page, "\n```sh\n{}\n```\n", lines.join("\n"));
    }
    page
}

fn table(page: &mut String, heading: &str, rows: Vec<(String, String)>) {
    if !rows.is_empty() {
        _ = writeln!(page, "\n| {heading} | Meaning |\n|---|---|");
    }
    for (name, meaning) in rows {
        _ = writeln!(
            page,
            "| {} | {} |",
            name.replace('|', "\\|"),
            meaning.replace('|', "\\|").replace('\n', " ")
        );
    }
}

fn spelling(arg: &Arg) -> String {
    let shorts = arg.get_short().map(|short| format!("-{short}"));
    let longs = arg
        .get_long_and_visible_aliases()
        .unwrap_or_default()
        .into_iter()
        .map(|long| format!("--{long}"));
    let names = shorts.into_iter().chain(longs).collect::<Vec<_>>().join(", ");
    let separator = if arg.is_require_equals_set() { "=" } else { " " };
    let spelling = match arg.get_value_names() {
        Some([value, ..]) if arg.get_action().takes_values() => format!("{names}{separator}{value}"),
        _ => names,
    };
    format!("`{}`", spelling.trim())
}

fn meaning(arg: &Arg) -> String {
    let mut text = arg.get_help().map(|help| format!("{help}.")).unwrap_or_default();
    let choices: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|value| format!("`{}`", value.get_name()))
        .collect();
    let defaults: Vec<_> = arg
        .get_default_values()
        .iter()
        .map(|value| value.to_string_lossy())
        .collect();
    if arg.get_action().takes_values() && !choices.is_empty() && choices != ["`true`", "`false`"] {
        _ = write!(text, " One of {}.", choices.join(", "));
    }
    if arg.get_action().takes_values() && !defaults.concat().is_empty() {
        _ = write!(text, " Default: `{}`.", defaults.join(","));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/cli.md");
        let pages: Vec<_> = pages().into_iter().map(|(_, page)| page).collect();
        let update = "INSTA_UPDATE=always cargo test -p pintle reference";
        let reference = format!(
            "# Commands and flags\n\nGenerated from the code by `{update}`.\n\n{}",
            pages.join("\n")
        );
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            fs::write(path, &reference).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == reference,
            "docs/reference/cli.md is stale: run `{update}`"
        );
    }

    #[test]
    fn no_two_flags_clash() {
        crate::commands::Cli::command().debug_assert();
    }
}

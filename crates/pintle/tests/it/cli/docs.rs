//! Runs the examples in the docs, among the fixtures.
//!
//! A `yaml` block that starts with `# NAME.yaml` is saved under that name. A `console` block must be what its commands
//! print. An `sh` block is for a cluster, so its commands must get as far as looking for one.

use std::fs;

use super::Workspace;

fn follow(page: &str) {
    let workspace = Workspace::new();
    let trimmed = |text: &str| {
        text.trim_end()
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n")
    };
    for (language, block) in page
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
    {
        let name = block
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("# "))
            .filter(|name| name.ends_with(".yaml"));
        match (language, name) {
            ("yaml", Some(name)) => fs::write(workspace.0.path().join(name), block).unwrap(),
            ("console", _) => {
                let commands = block.lines().filter_map(|line| line.strip_prefix("$ "));
                let printed: String = commands
                    .map(|line| format!("$ {line}\n{}", workspace.run(&format!("{line}; true"))))
                    .collect();
                assert!(
                    trimmed(&printed) == trimmed(block),
                    "the docs say:\n{block}\nbut it prints:\n{printed}"
                );
            }
            ("sh", _) => {
                for line in block.lines() {
                    let printed = workspace.run(line);
                    assert!(
                        printed.starts_with("Error: cannot connect to the cluster"),
                        "{line}: {printed}"
                    );
                }
            }
            _ => {}
        }
    }
}

#[test]
fn the_command_line_page_holds() {
    follow(include_str!("../../../../../docs/cli.md"));
}

#[test]
fn the_lint_page_holds() {
    follow(include_str!("../../../../../docs/lint.md"));
}

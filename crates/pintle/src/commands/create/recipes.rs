//! `pintle create policy`: copies one of the recipes in `examples/`, which are built into the binary.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::output::{self, printable};

const EXAMPLES: &str = "Examples:
  pintle create policy
  pintle create policy restart
  pintle create policy pod-security --family cel --output policies/baseline";

struct Recipe {
    name: &'static str,
    summary: &'static str,
    classic_policy: &'static str,
    cel_policy: &'static str,
    /// The path and the text of each other file. They are the same in both families.
    files: &'static [(&'static str, &'static str)],
}

macro_rules! example {
    ($name:literal, $path:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../examples/",
            $name,
            "/",
            $path
        ))
    };
}

/// Every recipe has a test and its resources. The list names the files that it has besides.
macro_rules! recipe {
    ($name:literal, $summary:literal, [$($path:literal),* $(,)?]) => {
        Recipe {
            name: $name,
            summary: $summary,
            classic_policy: example!($name, "policy.yaml"),
            cel_policy: example!($name, "cel/policy.yaml"),
            files: &[
                $(($path, example!($name, $path)),)*
                ("tests/kyverno-test.yaml", example!($name, "tests/kyverno-test.yaml")),
                ("tests/resources.yaml", example!($name, "tests/resources.yaml")),
            ],
        }
    };
}

const RECIPES: [Recipe; 7] = [
    recipe!(
        "restart",
        "Restart workloads when a Secret or a ConfigMap that they read changes",
        ["workloads.yaml", "tests/targets.yaml"]
    ),
    recipe!(
        "copy-secret",
        "Copy a Secret into every team's namespace, and keep the copies up to date",
        ["source.yaml", "tests/generated.yaml"]
    ),
    recipe!(
        "set-up-namespace",
        "Give each tenant's namespace a NetworkPolicy, a quota and default requests",
        ["tests/generated.yaml"]
    ),
    recipe!("clean-up-jobs", "Delete finished Jobs that nothing else manages", []),
    recipe!(
        "pod-security",
        "Audit the baseline Pod Security Standard, and then enforce it",
        []
    ),
    recipe!(
        "signed-images",
        "Admit only images from your registry that your key has signed",
        []
    ),
    recipe!("helm-gate", "Check a Helm chart's output in CI", ["check.sh"]),
];

/// Write a policy and its test into a folder, starting from a recipe
///
/// Without a recipe, lists them. If one of the files exists already, nothing is written.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Policy {
    /// The recipe; the folder has its name unless --output gives another
    #[arg(value_parser = RECIPES.map(|recipe| recipe.name))]
    recipe: Option<String>,
    /// Whether to write a ClusterPolicy, or the CEL kinds such as ValidatingPolicy
    #[arg(long, default_value = "classic", requires = "recipe")]
    family: Family,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Family {
    Classic,
    Cel,
}

impl Policy {
    pub(super) fn run(self, folder: Option<PathBuf>) -> anyhow::Result<()> {
        let mut out = output::stdout();
        let Some(recipe) = RECIPES
            .iter()
            .find(|recipe| self.recipe.as_deref() == Some(recipe.name))
        else {
            for recipe in &RECIPES {
                writeln!(out, "{:18}{}", recipe.name, recipe.summary)?;
            }
            return Ok(writeln!(out, "\nStart from one with `pintle create policy RECIPE`.")?);
        };
        let policy = match self.family {
            Family::Classic => recipe.classic_policy,
            Family::Cel => recipe.cel_policy,
        };
        let folder = folder.unwrap_or_else(|| recipe.name.into());
        let mut files = vec![(folder.join("policy.yaml"), policy)];
        files.extend(recipe.files.iter().map(|(path, text)| (folder.join(path), *text)));

        if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
            bail!(
                "{} exists already, so nothing was written: choose another folder with --output",
                path.display()
            );
        }
        for (path, text) in &files {
            write_new(path, text).with_context(|| format!("cannot write {}", path.display()))?;
            writeln!(out, "Wrote {}", printable(&path.to_string_lossy()))?;
        }
        Ok(())
    }
}

fn write_new(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}

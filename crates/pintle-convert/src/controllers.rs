//! One policy for Pods and their controllers.
//!
//! Autogen for the CEL kinds covers less than the classic one: not ReplicationControllers, ephemeral containers,
//! patches or native policies. So each rule that classic autogen derives is compiled by itself. If all then differ only
//! in where the Pod is, they become one policy with a variable for that. Otherwise they stay apart.

use pintle_cel::syntax;
use pintle_policy::matcher::ApiType;
use pintle_value::format_str;

use crate::cel::{Expr, Op, source};
use crate::document;
use crate::draft::Draft;

const TEMPLATE: &[&str] = &["spec", "template"];
const CRON_JOB: &[&str] = &["spec", "jobTemplate", "spec", "template"];

fn pod_path_of(draft: &Draft) -> Option<&'static [&'static str]> {
    pod_path(draft.resources.iter().map(|(api, ..)| api))
}

/// Where these types keep their Pod, if that is one place.
pub(crate) fn pod_path<'a>(types: impl Iterator<Item = &'a ApiType>) -> Option<&'static [&'static str]> {
    let mut paths = types.map(|api| match (api.group.as_str(), api.kind.as_str()) {
        ("", "Pod") => Some(&[][..]),
        ("batch", "CronJob") => Some(CRON_JOB),
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some(TEMPLATE),
        _ => None,
    });
    paths.next()?.filter(|first| paths.all(|other| other == Some(*first)))
}

/// `variants` has the drafts of the written rule, and then those of each derived one.
pub(crate) fn merge(variants: Vec<Vec<Draft>>) -> Vec<Draft> {
    let Some((own, derived @ [_, ..])) = variants.split_first() else {
        return variants.concat();
    };
    let merged =
        (0..own.len()).map(|index| merge_one(&variants.iter().map(|it| it.get(index)).collect::<Option<Vec<_>>>()?));
    if derived.iter().all(|it| it.len() == own.len())
        && let Some(merged) = merged.collect()
    {
        return merged;
    }
    let apart = derived.iter().flatten().map(|draft| {
        let group = if pod_path_of(draft) == Some(CRON_JOB) {
            "cronjobs"
        } else {
            "controllers"
        };
        Draft {
            suffix: format_str!("{}-{group}", draft.suffix).trim_start_matches('-').into(),
            ..draft.clone()
        }
    });
    own.iter().cloned().chain(apart).collect()
}

fn merge_one(drafts: &[&Draft]) -> Option<Draft> {
    let paths = drafts
        .iter()
        .map(|draft| pod_path_of(draft))
        .collect::<Option<Vec<_>>>()?;
    let mut moved = drafts
        .iter()
        .zip(&paths)
        .map(|(draft, own)| draft.map(&|expr| Relocation { own, paths: &paths }.rewrite(expr)));
    let mut merged = moved.next()?;
    let text = |draft: &Draft| {
        document::spec(&Draft {
            resources: Vec::new(),
            ..draft.clone()
        })
    };
    let wanted = text(&merged);
    for other in moved {
        if text(&other) != wanted {
            return None;
        }
        merged.resources.extend(other.resources);
    }
    Some(merged)
}

/// Rewrites the paths into a Pod or a Pod template to start from `variables.pod`.
#[derive(Clone, Copy)]
struct Relocation<'a> {
    /// Where the Pod is in the draft that is being rewritten.
    own: &'a [&'a str],
    paths: &'a [&'a [&'a str]],
}

impl Relocation<'_> {
    /// What `at` gives for the place that the kind of `root` has.
    fn by_kind(self, root: &Expr, at: impl Fn(&[&str]) -> Expr) -> Expr {
        let paths = [("Pod", &[][..]), ("CronJob", CRON_JOB), ("", TEMPLATE)];
        let mut used = paths.into_iter().filter(|(_, path)| self.paths.contains(path)).rev();
        let last = used.next().map_or_else(Expr::null, |(_, path)| at(path));
        used.fold(last, |otherwise, (kind, path)| {
            root.get("kind").equals(kind).choose(&at(path), &otherwise)
        })
    }

    /// The variable for the Pod in `root`, if that is the request's object.
    fn pod(self, root: &Expr) -> Option<Expr> {
        let name = match root.parts() {
            (Op::Ident("object"), _) => "pod".into(),
            (Op::Named(name), _) if name == "resource" => "pod".into(),
            (Op::Ident("oldObject"), _) => "oldPod".into(),
            (Op::Mutated(step), _) => format_str!("podAfterMutation{step}"),
            _ => return None,
        };
        Some(
            self.by_kind(root, |path| path.iter().fold(root.clone(), |value, key| value.get(key)))
                .named(name),
        )
    }

    fn rewrite(self, expr: &Expr) -> Expr {
        expr.replace(&|node| match node.parts() {
            (Op::Source(_), _) => source::rewrite(node, &|node| self.in_source(node)),
            (op @ (Op::Select(_) | Op::Has), [holder, key]) if matches!(key.as_str(), Some("spec" | "metadata")) => {
                let root = self
                    .own
                    .iter()
                    .rev()
                    .try_fold(holder, |value, wanted| match value.parts() {
                        (Op::Select(_), [operand, key]) if key.as_str() == Some(wanted) => Some(operand),
                        _ => None,
                    })?;
                Some(Expr::new(op.clone(), vec![self.pod(root)?, key.clone()]))
            }
            (Op::Patch(fields), [op, path, rest @ ..]) => {
                let args = [op.clone(), self.pointer(&self.rewrite(path))]
                    .into_iter()
                    .chain(rest.iter().map(|it| self.rewrite(it)));
                Some(Expr::new(Op::Patch(fields), args.collect()))
            }
            _ => None,
        })
    }

    fn pointer(self, path: &Expr) -> Expr {
        let pointer = |path: &[&str]| path.iter().flat_map(|key| ["/", key]).collect::<String>();
        let parts = if let (Op::Concat, parts) = path.parts() {
            parts
        } else {
            std::slice::from_ref(path)
        };
        let within = parts
            .first()
            .and_then(Expr::as_str)
            .and_then(|first| first.strip_prefix(&pointer(self.own)));
        let Some(within) = within else { return path.clone() };
        let start = self
            .by_kind(&Expr::ident("object"), |path| Expr::literal(pointer(path)))
            .named("podPath");
        Expr::concat(
            [start, Expr::literal(within)]
                .into_iter()
                .chain(parts.iter().skip(1).cloned()),
        )
    }

    /// In `validate.cel`, autogen leaves `metadata.namespace` on the controller.
    fn in_source(self, node: &syntax::Expr) -> Option<(syntax::Span, Expr)> {
        let path = node.path()?;
        let (root, fields) = path.split_first()?;
        let root = Expr::ident(["object", "oldObject"].into_iter().find(|name| name == root)?);
        let (within, replacement) = match fields.strip_prefix(self.own) {
            _ if fields.starts_with(&["metadata", "namespace"]) => (fields.len(), root),
            Some(within @ ["spec" | "metadata", ..]) => (within.len(), self.pod(&root)?),
            _ => return None,
        };
        let holder = (0..within).try_fold(node, |node, _| node.children().first().copied())?;
        Some((holder.span, replacement))
    }
}

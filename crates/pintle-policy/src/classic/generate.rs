//! `generate` rules.

use pintle_api::classic::{self as api, CloneFrom, CloneList};
use pintle_value::{Path, Str, Value};

use super::Body;
use super::compiler::Compiler;
use super::context::{self, ForEach, Loop};
use super::mutate::{self, Address};
use super::template::{self, Document, Template};
use crate::matcher::{Selector, TypePattern};
use crate::{Action, Reads, Source};

#[derive(Clone, Debug)]
pub enum Generation {
    Once(Box<GenerateTarget>),
    ForEach(Box<[ForEach<GenerateTarget>]>),
}

/// What a rule generates.
#[derive(Clone, Debug)]
pub enum GenerateTarget {
    Data {
        address: Address,
        data: Document,
    },
    /// A copy of the object of the same type that has this namespace and name.
    Clone {
        address: Address,
        namespace: Template,
        name: Template,
    },
    /// Copies, in the namespace `into`, of the objects of these kinds in `from` that the selector matches.
    CloneList {
        into: Template,
        from: Template,
        kinds: Box<[Template]>,
        selector: Document,
    },
}

/// The fields that a rule and a `foreach` have in common.
struct TargetFields<'a> {
    address: [&'a str; 4],
    data: Option<&'a Value>,
    clone: Option<&'a CloneFrom>,
    clone_list: Option<&'a CloneList>,
}

macro_rules! written {
    ($source:expr) => {
        TargetFields {
            address: [&$source.api_version, &$source.kind, &$source.namespace, &$source.name],
            data: $source.data.as_ref(),
            // Older versions of Kyverno stored an empty map for each of these.
            clone: $source.clone.as_ref().filter(|clone| **clone != CloneFrom::default()),
            clone_list: $source
                .clone_list
                .as_ref()
                .filter(|list| **list != CloneList::default()),
        }
    };
}

/// Whether this is only what older versions of Kyverno stored for a rule that does not generate.
pub(super) fn is_empty(source: &api::Generation) -> bool {
    let written = written!(source);
    source.foreach.is_empty() && written.address == [""; 4] && written.fields().iter().all(|(_, is_given)| !is_given)
}

/// Adds what only the text of `generate` shows: a `false` that is written differs from one that is left out.
pub(super) fn note_as_written(generation: &mut crate::Generation, generate: &Value) {
    fn definition(generate: &Value) -> Value {
        let keys = ["apiVersion", "kind", "name", "namespace", "clone", "cloneList", "list"];
        let entries = generate["foreach"].items().iter().map(definition);
        Value::array(keys.into_iter().map(|key| generate[key].clone()).chain(entries))
    }
    generation.orphan = generate["orphanDownstreamOnPolicyDelete"].as_bool();
    generation.definition = definition(generate);
}

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    source: &api::Generation,
    rule: &api::Rule,
    spec: &api::Spec,
    path: &Path,
) -> Option<(Action, Body)> {
    let generation = compile_generation(compiler, source, path)?;
    let (targets, sources) = generation.targets_and_sources();
    let for_all_rules = spec.generate_existing || spec.generate_existing_on_policy_update == Some(true);
    let action = Action::Generate(crate::Generation {
        synchronize: source.synchronize,
        existing: source.generate_existing.unwrap_or(for_all_rules),
        server_side_apply: spec.use_server_side_apply,
        skip_own_requests: rule.skip_background_requests(),
        targets,
        sources,
        ..crate::Generation::default()
    });
    Some((action, Body::Generate(generation)))
}

fn compile_generation(compiler: &mut Compiler<'_>, source: &api::Generation, path: &Path) -> Option<Generation> {
    let written = written!(source);
    if source.foreach.is_empty() {
        return Some(Generation::Once(Box::new(compile_target(compiler, &written, path)?)));
    }
    compiler.exactly_one(&[&written.fields()[..], &[("foreach", true)]].concat(), path)?;
    let loops = source.foreach.iter().enumerate().map(|(index, source)| {
        let path = path.key("foreach").index(index);
        let each = Loop {
            list: &source.list,
            context: &source.context,
            preconditions: source.preconditions.as_ref(),
        };
        context::compile_for_each(compiler, &each, &path, |compiler| {
            compile_target(compiler, &written!(source), &path)
        })
    });
    // Every loop is compiled first, so that an error in one does not hide those of the others.
    let loops: Vec<_> = loops.collect();
    Some(Generation::ForEach(loops.into_iter().collect::<Option<_>>()?))
}

fn compile_target(compiler: &mut Compiler<'_>, written: &TargetFields<'_>, path: &Path) -> Option<GenerateTarget> {
    if written.fields().iter().any(|(_, is_given)| *is_given) {
        compiler.exactly_one(&written.fields(), path)?;
    }
    let [api_version, kind, namespace, name] = written.address;
    mutate::check_own_namespace(compiler, namespace, &path.key("namespace"));
    if let Some(list) = written.clone_list {
        for (key, _) in [("kind", kind), ("name", name)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
        {
            compiler
                .problems
                .error(&path.key(key), "this field cannot be used together with cloneList");
        }
        let into = template::compile(compiler, namespace, &path.key("namespace"));
        return Some(compile_clone_list(compiler, into, list, &path.key("cloneList")));
    }
    if name.is_empty() {
        compiler.problems.error(&path.key("name"), "this field is required");
    }
    if api_version.is_empty() {
        compiler
            .problems
            .deprecation(path, "a kind without an apiVersion is deprecated")
            .hint("add `apiVersion`");
    }
    let address = mutate::compile_address(compiler, written.address, path);
    let Some(source) = written.clone else {
        let data = template::compile_document(compiler, written.data.unwrap_or(Value::NULL), &path.key("data"));
        return Some(GenerateTarget::Data { address, data });
    };
    compiler.reads |= Reads::OUTSIDE;
    let path = path.key("clone");
    mutate::check_own_namespace(compiler, &source.namespace, &path.key("namespace"));
    let namespace = template::compile(compiler, &source.namespace, &path.key("namespace"));
    Some(GenerateTarget::Clone {
        address,
        namespace,
        name: context::compile_required(compiler, &source.name, &path.key("name")),
    })
}

fn compile_clone_list(compiler: &mut Compiler<'_>, into: Template, list: &CloneList, path: &Path) -> GenerateTarget {
    compiler.reads |= Reads::OUTSIDE;
    mutate::check_own_namespace(compiler, &list.namespace, &path.key("namespace"));
    if list.kinds.is_empty() {
        compiler.problems.error(&path.key("kinds"), "this field is required");
    }
    let kinds = list
        .kinds
        .iter()
        .enumerate()
        .map(|(index, kind)| context::compile_required(compiler, kind, &path.key("kinds").index(index)));
    GenerateTarget::CloneList {
        kinds: kinds.collect(),
        from: template::compile(compiler, &list.namespace, &path.key("namespace")),
        selector: mutate::compile_selector(compiler, list.selector.as_ref(), &path.key("selector")),
        into,
    }
}

impl TargetFields<'_> {
    fn fields(&self) -> [(&'static str, bool); 3] {
        [
            ("data", self.data.is_some()),
            ("clone", self.clone.is_some()),
            ("cloneList", self.clone_list.is_some()),
        ]
    }
}

impl Generation {
    /// The types that it makes and the objects that it clones, as far as they are known before evaluation.
    pub(super) fn targets_and_sources(&self) -> (Vec<TypePattern>, Vec<Source>) {
        let generate_targets = match self {
            Self::Once(generate_target) => vec![&**generate_target],
            Self::ForEach(loops) => loops.iter().map(|each| &each.body).collect(),
        };
        let known = |template: &Template| template.literal().map(Str::new);
        let mut targets = Vec::new();
        let mut sources = Vec::new();
        for generate_target in generate_targets {
            match generate_target {
                GenerateTarget::Data { address, .. } => targets.extend(address.types()),
                GenerateTarget::Clone {
                    address,
                    namespace,
                    name,
                } => {
                    let source = |types| Source {
                        types,
                        namespace: known(namespace),
                        name: known(name),
                        selector: None,
                    };
                    sources.extend(address.types().map(source));
                }
                GenerateTarget::CloneList {
                    from, kinds, selector, ..
                } => {
                    let selector = selector.fixed().and_then(|selector| Selector::parse(selector).ok());
                    let source = |types| Source {
                        types,
                        namespace: known(from),
                        name: None,
                        selector: selector.clone(),
                    };
                    sources.extend(kinds.iter().filter_map(|kind| listed_type(kind.literal()?)).map(source));
                }
            }
        }
        targets.extend(sources.iter().map(|source| source.types.clone()));
        targets.sort();
        targets.dedup();
        (targets, sources)
    }
}

/// Reads an entry of `cloneList.kinds`, in which `v1/Secret` means the core group.
pub fn listed_type(text: &str) -> Option<TypePattern> {
    let (api_version, kind) = text.rsplit_once('/').unwrap_or(("", text));
    (!kind.is_empty()).then(|| TypePattern::kind(api_version, kind))
}

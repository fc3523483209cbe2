//! What is evaluated before a rule's body: context entries, preconditions and `foreach`.

use pintle_api::classic::{self as api, ContextEntry, Method};
use pintle_value::image::Reference;
use pintle_value::{Path, Step, Str, Value, format_str};

use super::compiler::{Compiler, PREDEFINED};
use super::condition::{self, Conditions};
use super::template::{self, Document, Query, Template};
use crate::signing::Access;
use crate::{Reads, SourcePath};

/// Variables to define, and conditions that must then hold.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    pub context: Box<[Entry]>,
    pub preconditions: Conditions,
}

/// One variable. It can read the entries before it, and is loaded when it is first read.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Str,
    pub source: Source,
    /// Applied to what the source gives.
    pub projection: Option<Query>,
    /// The value if loading fails.
    pub default: Option<Document>,
    pub at: SourcePath,
}

#[derive(Clone, Debug)]
pub enum Source {
    Value(Document),
    Query(Query),
    ConfigMap {
        namespace: Template,
        name: Template,
    },
    /// A POST if there is a body.
    Api {
        path: Template,
        body: Option<Document>,
    },
    Service {
        url: Template,
        body: Option<Document>,
        headers: Box<[(Template, Template)]>,
        ca_bundle: Template,
    },
    Image {
        reference: Template,
        credentials: Access,
    },
    /// `entry` or `entry.projection`.
    Global(Template),
}

/// A body that runs for each element of a list.
#[derive(Clone, Debug)]
pub struct ForEach<T> {
    pub list: Query,
    pub gate: Gate,
    pub body: T,
    pub at: SourcePath,
}

/// The fields that every kind of `foreach` has.
pub(super) struct Loop<'a> {
    pub(super) list: &'a str,
    pub(super) context: &'a [ContextEntry],
    pub(super) preconditions: Option<&'a Value>,
}

/// Leaves the entries' names defined.
pub(super) fn compile_gate(
    compiler: &mut Compiler<'_>,
    context: &[ContextEntry],
    preconditions: Option<&Value>,
    path: &Path,
) -> Gate {
    let context = compile(compiler, context, &path.key("context"));
    Gate {
        context,
        preconditions: condition::compile(compiler, preconditions, &path.key("preconditions")),
    }
}

pub(super) fn compile_for_each<T>(
    compiler: &mut Compiler<'_>,
    source: &Loop<'_>,
    path: &Path,
    body: impl FnOnce(&mut Compiler<'_>) -> Option<T>,
) -> Option<ForEach<T>> {
    let list = if source.list.is_empty() {
        compiler.problems.error(&path.key("list"), "this field is required");
        Query::Assembled(Template::default())
    } else {
        template::compile_query(compiler, source.list, &path.key("list"))
    };
    let depth = path
        .steps()
        .iter()
        .filter(|step| matches!(step, Step::Key(key) if key == "foreach"))
        .count()
        - 1;
    compiler.scoped(|compiler| {
        for name in ["element", "elementIndex"] {
            compiler.define(name);
            compiler.define(format_str!("{name}{depth}"));
        }
        let gate = compile_gate(compiler, source.context, source.preconditions, path);
        Some(ForEach {
            list,
            gate,
            body: body(compiler)?,
            at: compiler.detail.source_path(path),
        })
    })
}

pub(super) fn compile(compiler: &mut Compiler<'_>, entries: &[ContextEntry], path: &Path) -> Box<[Entry]> {
    let compiled = entries.iter().enumerate().filter_map(|(index, entry)| {
        let compiled = compile_entry(compiler, entry, &path.index(index));
        compiler.define(entry.name.clone());
        compiled
    });
    compiled.collect()
}

fn compile_entry(compiler: &mut Compiler<'_>, entry: &ContextEntry, path: &Path) -> Option<Entry> {
    let name = entry.name.clone();
    let root = name.split('.').next().unwrap_or_default();
    if name.is_empty() {
        compiler
            .problems
            .error(&path.key("name"), "a name is required for context entries");
    } else if PREDEFINED
        .iter()
        .chain(&["element", "elementIndex"])
        .any(|reserved| *reserved == root)
    {
        compiler.problems.error(
            &path.key("name"),
            format_args!("{name:?} conflicts with the pre-defined variable {root}"),
        );
    }
    let ContextEntry {
        variable,
        config_map,
        api_call,
        image_registry,
        global_reference,
        ..
    } = entry;
    let (field, source, jmes_path, default) = match (variable, config_map, api_call, image_registry, global_reference) {
        (Some(variable), None, None, None, None) => {
            let jmes_path = if variable.value.is_some() {
                variable.jmes_path.as_str()
            } else {
                ""
            };
            (
                "variable",
                compile_variable(compiler, variable, &path.key("variable")),
                jmes_path,
                variable.default.as_ref(),
            )
        }
        (None, Some(map), None, None, None) => (
            "configMap",
            compile_config_map(compiler, map, &path.key("configMap")),
            "",
            None,
        ),
        (None, None, Some(call), None, None) => (
            "apiCall",
            compile_api_call(compiler, call, &path.key("apiCall")),
            call.jmes_path.as_str(),
            call.default.as_ref(),
        ),
        (None, None, None, Some(image), None) => (
            "imageRegistry",
            compile_image(compiler, image, &path.key("imageRegistry")),
            image.jmes_path.as_str(),
            None,
        ),
        (None, None, None, None, Some(global)) => {
            compiler.reads |= Reads::CACHES;
            let source = Source::Global(compile_required(
                compiler,
                &global.name,
                &path.key("globalReference").key("name"),
            ));
            ("globalReference", source, global.jmes_path.as_str(), None)
        }
        _ => {
            let sources = "configMap, apiCall, imageRegistry, globalReference or variable";
            compiler.problems.error(
                path,
                format_args!("exactly one of {sources} is required for context entries"),
            );
            return None;
        }
    };
    let at = compiler.detail.source_path(path);
    let path = path.key(field);
    let projection = template::compile_projection(compiler, jmes_path, &path.key("jmesPath"));
    Some(Entry {
        name,
        source,
        projection,
        default: default.map(|value| template::compile_document(compiler, value, &path.key("default"))),
        at,
    })
}

pub(super) fn compile_required(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> Template {
    if text.is_empty() {
        compiler.problems.error(path, "this field is required");
    }
    template::compile(compiler, text, path)
}

fn compile_variable(compiler: &mut Compiler<'_>, variable: &api::Variable, path: &Path) -> Source {
    if variable.jmes_path.is_empty() && variable.default.is_some() {
        compiler.problems.error(
            &path.key("default"),
            "a default is allowed only together with a jmesPath expression",
        );
    }
    match &variable.value {
        Some(value) => Source::Value(template::compile_document(compiler, value, &path.key("value"))),
        None if variable.jmes_path.is_empty() => {
            compiler
                .problems
                .error(path, "a variable must define a value or a jmesPath expression");
            Source::Value(Document::Fixed(Value::Null))
        }
        None => Source::Query(template::compile_query(
            compiler,
            &variable.jmes_path,
            &path.key("jmesPath"),
        )),
    }
}

fn compile_config_map(compiler: &mut Compiler<'_>, map: &api::ConfigMapRef, path: &Path) -> Source {
    compiler.reads |= Reads::OUTSIDE;
    let namespace = compile_required(compiler, &map.namespace, &path.key("namespace"));
    Source::ConfigMap {
        namespace,
        name: compile_required(compiler, &map.name, &path.key("name")),
    }
}

fn compile_api_call(compiler: &mut Compiler<'_>, call: &api::ApiCall, path: &Path) -> Source {
    compiler.reads |= Reads::OUTSIDE;
    let members = call.data.iter().enumerate().map(|(index, member)| {
        let path = path.key("data").index(index);
        let value = template::compile_document(
            compiler,
            member.value.as_ref().unwrap_or(Value::NULL),
            &path.key("value"),
        );
        (template::compile(compiler, &member.key, &path.key("key")), value)
    });
    // The data is checked even for a GET, which does not send it.
    let data = Document::Map(members.collect());
    let body = if call.method() == Method::Post {
        Some(data)
    } else {
        None
    };
    let Some(service) = &call.service else {
        return Source::Api {
            path: compile_required(compiler, &call.url_path, &path.key("urlPath")),
            body,
        };
    };
    if !call.url_path.is_empty() {
        compiler
            .problems
            .error(&path.key("urlPath"), "a urlPath cannot be used together with a service");
    }
    let path = path.key("service");
    let headers = service.headers.iter().enumerate().map(|(index, header)| {
        let path = path.key("headers").index(index);
        (
            template::compile(compiler, &header.key, &path.key("key")),
            template::compile(compiler, &header.value, &path.key("value")),
        )
    });
    Source::Service {
        headers: headers.collect(),
        url: compile_required(compiler, &service.url, &path.key("url")),
        ca_bundle: template::compile(compiler, &service.ca_bundle, &path.key("caBundle")),
        body,
    }
}

fn compile_image(compiler: &mut Compiler<'_>, image: &api::ImageRegistry, path: &Path) -> Source {
    compiler.reads |= Reads::OUTSIDE;
    let path = path.key("reference");
    let reference = compile_required(compiler, &image.reference, &path);
    if let Some(Err(error)) = reference
        .literal()
        .filter(|text| !text.is_empty())
        .map(Reference::parse_exact)
    {
        compiler.problems.error(&path, error);
    }
    Source::Image {
        reference,
        credentials: image.image_registry_credentials.as_ref().into(),
    }
}

//! What is evaluated before a rule's body: context entries, preconditions and `foreach`.

use pintle_api::classic::{self as api, ContextEntry, Method};
use pintle_value::image::Reference;
use pintle_value::{Path, Step, Str, Value, format_str};

use super::compiler::{Compiler, PREDEFINED};
use super::condition::Conditions;
use super::template::{Document, Query, Template};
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

impl Compiler<'_> {
    /// Leaves the entries' names defined.
    pub(super) fn gate(&mut self, context: &[ContextEntry], preconditions: Option<&Value>, path: &Path) -> Gate {
        let context = self.context(context, &path.key("context"));
        Gate {
            context,
            preconditions: self.conditions(preconditions, &path.key("preconditions")),
        }
    }

    pub(super) fn for_each<T>(
        &mut self,
        source: &Loop<'_>,
        path: &Path,
        body: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<ForEach<T>> {
        let list = if source.list.is_empty() {
            self.problems.error(&path.key("list"), "this field is required");
            Query::Assembled(Template::default())
        } else {
            self.query(source.list, &path.key("list"))
        };
        let depth = path
            .steps()
            .iter()
            .filter(|step| matches!(step, Step::Key(key) if key == "foreach"))
            .count()
            - 1;
        self.scoped(|this| {
            for name in ["element", "elementIndex"] {
                this.define(name);
                this.define(format_str!("{name}{depth}"));
            }
            let gate = this.gate(source.context, source.preconditions, path);
            Some(ForEach {
                list,
                gate,
                body: body(this)?,
                at: this.detail.source_path(path),
            })
        })
    }

    pub(super) fn context(&mut self, entries: &[ContextEntry], path: &Path) -> Box<[Entry]> {
        let compiled = entries.iter().enumerate().filter_map(|(index, entry)| {
            let compiled = self.entry(entry, &path.index(index));
            self.define(entry.name.clone());
            compiled
        });
        compiled.collect()
    }

    fn entry(&mut self, entry: &ContextEntry, path: &Path) -> Option<Entry> {
        let name = entry.name.clone();
        let root = name.split('.').next().unwrap_or_default();
        if name.is_empty() {
            self.problems
                .error(&path.key("name"), "a name is required for context entries");
        } else if PREDEFINED
            .iter()
            .chain(&["element", "elementIndex"])
            .any(|reserved| *reserved == root)
        {
            self.problems.error(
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
        let (field, source, jmes_path, default) =
            match (variable, config_map, api_call, image_registry, global_reference) {
                (Some(variable), None, None, None, None) => {
                    let jmes_path = if variable.value.is_some() {
                        variable.jmes_path.as_str()
                    } else {
                        ""
                    };
                    (
                        "variable",
                        self.variable_source(variable, &path.key("variable")),
                        jmes_path,
                        variable.default.as_ref(),
                    )
                }
                (None, Some(map), None, None, None) => {
                    ("configMap", self.config_map(map, &path.key("configMap")), "", None)
                }
                (None, None, Some(call), None, None) => (
                    "apiCall",
                    self.api_call(call, &path.key("apiCall")),
                    call.jmes_path.as_str(),
                    call.default.as_ref(),
                ),
                (None, None, None, Some(image), None) => (
                    "imageRegistry",
                    self.image(image, &path.key("imageRegistry")),
                    image.jmes_path.as_str(),
                    None,
                ),
                (None, None, None, None, Some(global)) => {
                    self.reads |= Reads::CACHES;
                    let source = Source::Global(self.required(&global.name, &path.key("globalReference").key("name")));
                    ("globalReference", source, global.jmes_path.as_str(), None)
                }
                _ => {
                    let sources = "configMap, apiCall, imageRegistry, globalReference or variable";
                    self.problems.error(
                        path,
                        format_args!("exactly one of {sources} is required for context entries"),
                    );
                    return None;
                }
            };
        let at = self.detail.source_path(path);
        let path = path.key(field);
        let projection = self.projection(jmes_path, &path.key("jmesPath"));
        Some(Entry {
            name,
            source,
            projection,
            default: default.map(|value| self.document(value, &path.key("default"))),
            at,
        })
    }

    pub(super) fn required(&mut self, text: &str, path: &Path) -> Template {
        if text.is_empty() {
            self.problems.error(path, "this field is required");
        }
        self.template(text, path)
    }

    fn variable_source(&mut self, variable: &api::Variable, path: &Path) -> Source {
        if variable.jmes_path.is_empty() && variable.default.is_some() {
            self.problems.error(
                &path.key("default"),
                "a default is allowed only together with a jmesPath expression",
            );
        }
        match &variable.value {
            Some(value) => Source::Value(self.document(value, &path.key("value"))),
            None if variable.jmes_path.is_empty() => {
                self.problems
                    .error(path, "a variable must define a value or a jmesPath expression");
                Source::Value(Document::Fixed(Value::Null))
            }
            None => Source::Query(self.query(&variable.jmes_path, &path.key("jmesPath"))),
        }
    }

    fn config_map(&mut self, map: &api::ConfigMapRef, path: &Path) -> Source {
        self.reads |= Reads::OUTSIDE;
        let namespace = self.required(&map.namespace, &path.key("namespace"));
        Source::ConfigMap {
            namespace,
            name: self.required(&map.name, &path.key("name")),
        }
    }

    fn api_call(&mut self, call: &api::ApiCall, path: &Path) -> Source {
        self.reads |= Reads::OUTSIDE;
        let members = call.data.iter().enumerate().map(|(index, member)| {
            let path = path.key("data").index(index);
            let value = self.document(member.value.as_ref().unwrap_or(Value::NULL), &path.key("value"));
            (self.template(&member.key, &path.key("key")), value)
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
                path: self.required(&call.url_path, &path.key("urlPath")),
                body,
            };
        };
        if !call.url_path.is_empty() {
            self.problems
                .error(&path.key("urlPath"), "a urlPath cannot be used together with a service");
        }
        let path = path.key("service");
        let headers = service.headers.iter().enumerate().map(|(index, header)| {
            let path = path.key("headers").index(index);
            (
                self.template(&header.key, &path.key("key")),
                self.template(&header.value, &path.key("value")),
            )
        });
        Source::Service {
            headers: headers.collect(),
            url: self.required(&service.url, &path.key("url")),
            ca_bundle: self.template(&service.ca_bundle, &path.key("caBundle")),
            body,
        }
    }

    fn image(&mut self, image: &api::ImageRegistry, path: &Path) -> Source {
        self.reads |= Reads::OUTSIDE;
        let path = path.key("reference");
        let reference = self.required(&image.reference, &path);
        if let Some(Err(error)) = reference
            .literal()
            .filter(|text| !text.is_empty())
            .map(Reference::parse_exact)
        {
            self.problems.error(&path, error);
        }
        Source::Image {
            reference,
            credentials: image.image_registry_credentials.as_ref().into(),
        }
    }
}

//! Values that know where they were written.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use pintle_api::{Problem, Problems, near_miss};
use pintle_value::yaml::{self, Document, ErrorKind, Position};
use pintle_value::{Path, Value};
use serde::de::DeserializeOwned;

use crate::{Diagnostic, Diagnostics, Source, invisible};

/// A document that was cut from its file and is cheap to send to the thread that will parse it.
pub struct Unparsed(Origin);

impl Unparsed {
    pub(crate) fn new(source: &Arc<Source>, document: Result<Document, yaml::Error>) -> Result<Self, Box<Diagnostic>> {
        match document {
            Ok(document) => Ok(Self(Origin {
                source: source.clone(),
                document: Arc::new(document),
                path: Path::root(),
            })),
            Err(error) => {
                let diagnostic = Diagnostic::error(source.name.clone(), &error.kind).hint(error.kind.advice());
                Err(Box::new(Diagnostic {
                    position: Some(error.position),
                    ..diagnostic
                }))
            }
        }
    }

    pub fn text(&self) -> &str {
        self.0.document.text()
    }

    pub fn parse(self) -> Result<Manifest, Box<Diagnostic>> {
        let error = match self.0.document.parse() {
            Ok(value) => return Ok(Manifest { value, origin: self.0 }),
            Err(error) => error,
        };
        if matches!(error.kind, ErrorKind::Syntax(_))
            && let Some((span, message, hint)) = invisible::cause(self.text(), error.span.start)
        {
            let diagnostic = self.0.error_in(span, format!("invalid YAML: {message}"));
            return Err(Box::new(diagnostic.hint(Some(hint))));
        }
        Err(Box::new(
            self.0.error_in(error.span, &error.kind).hint(error.kind.advice()),
        ))
    }
}

/// Where a value was written. Finding the first line and column in a document costs a parse of it.
#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<Source>,
    pub document: Arc<Document>,
    /// The value's place in the document, such as `items[3]`.
    path: Path,
}

impl Origin {
    /// An error about what is at a path within the value.
    pub fn error(&self, path: &Path, message: impl Display) -> Diagnostic {
        self.error_in(self.document.locate(&self.join(path)).span(&self.document), message)
    }

    /// Like [`Origin::error`], pointing at the name of a field and not at its value.
    pub fn error_at_key(&self, path: &Path, message: impl Display) -> Diagnostic {
        let location = self.document.locate(&self.join(path));
        self.error_in(location.key.unwrap_or(location.value), message)
    }

    /// Like [`Origin::error`], pointing at these bytes of the string at the path.
    pub fn error_within(&self, path: &Path, within: Range<usize>, message: impl Display) -> Diagnostic {
        self.error_in(self.document.locate_within(&self.join(path), within), message)
    }

    /// Where the value at a path starts, or its nearest parent if it is not there.
    pub fn position(&self, path: &Path) -> Position {
        self.document
            .position(self.document.locate(&self.join(path)).span(&self.document).start)
    }

    /// Where a byte of the string at a path is written.
    pub fn position_within(&self, path: &Path, offset: usize) -> Position {
        self.document
            .position(self.document.locate_within(&self.join(path), offset..offset).start)
    }

    pub fn diagnose(&self, problem: Problem) -> Diagnostic {
        let message = if problem.path.is_root() {
            problem.message
        } else {
            format!("{}: {}", problem.path, problem.message)
        };
        let diagnostic = match problem.span {
            Some(within) => self.error_within(&problem.path, within, message),
            None => self.error_at_key(&problem.path, message),
        };
        Diagnostic {
            severity: problem.severity,
            hint: problem.hint,
            ..diagnostic
        }
    }

    fn join(&self, path: &Path) -> Path {
        self.path.steps().iter().chain(path.steps()).cloned().collect()
    }

    fn error_in(&self, span: Range<usize>, message: impl Display) -> Diagnostic {
        // The excerpt is cut from the start of the fault's line, so that earlier lines are not counted for each fault.
        let text = self.document.text();
        let fault = text.floor_char_boundary(span.start.min(text.trim_end().len()));
        let (before, _) = text.split_at(fault);
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.document.position(start).line;
        let span = span.start - start..span.end.saturating_sub(start);
        Diagnostic::error(self.source.name.clone(), message).at(text.split_at(start).1, line, span)
    }

    /// The error that explains the others, when a document that was refused turns out to be a Helm template.
    pub(crate) fn unrendered_template(&self) -> Option<Diagnostic> {
        let kind = ErrorKind::HelmTemplate;
        Some(self.error_in(self.document.helm_action()?, &kind).hint(kind.advice()))
    }
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub value: Value,
    pub origin: Origin,
}

impl Manifest {
    /// The Kubernetes objects in a document: itself, or the items of a list.
    pub fn into_objects(self, diagnostics: &mut Diagnostics) -> Vec<Self> {
        let is_list = self.value.kind().ends_with("List") && self.value.get("items").is_some();
        let (items, path) = match &self.value {
            Value::Null => return Vec::new(),
            Value::Array(items) => (&**items, Path::root()),
            value if is_list => (value["items"].items(), Path::root().key("items")),
            _ => return diagnostics.keep(self.into_object()).into_iter().collect(),
        };
        // The API server leaves the type out of the items of a `PodList`.
        let item_kind = self.value.kind().strip_suffix("List").filter(|kind| !kind.is_empty());
        let objects = items.iter().enumerate().flat_map(|(index, item)| {
            let mut item = self.part(&path.index(index), item.clone());
            if let Some(kind) = item_kind
                && item.value.kind().is_empty()
            {
                item.value.set(&["apiVersion"], self.value.api_version());
                item.value.set(&["kind"], kind);
            }
            item.into_objects(diagnostics)
        });
        objects.collect()
    }

    /// A value from within this one.
    pub fn part(&self, path: &Path, value: Value) -> Self {
        Self {
            value,
            origin: Origin {
                path: self.origin.join(path),
                ..self.origin.clone()
            },
        }
    }

    fn into_object(self) -> Result<Self, Box<Diagnostic>> {
        let Some(missing) = ["kind", "apiVersion"]
            .into_iter()
            .find(|field| self.value[*field].text().is_empty())
        else {
            return self.check_metadata().map_or(Ok(self), |error| Err(Box::new(error)));
        };
        let message = format!("this is not a Kubernetes object: it has no `{missing}`");
        let misspelt =
            near_miss(missing, self.value.entries().map(|(key, _)| key.as_str())).filter(|key| *key != missing);
        let error = match misspelt {
            Some(key) => self
                .origin
                .error_at_key(&Path::root().key(key), message)
                .hint(Some(format!("did you mean {missing:?}?"))),
            None => self.origin.error(&Path::root(), message),
        };
        // Folders hold other YAML too, such as a chart's values.
        let is_other_yaml = self.origin.source.found_in_folder && misspelt.is_none() && self.value.kind().is_empty();
        Err(Box::new(if is_other_yaml { error.into_warning() } else { error }))
    }

    /// Refuses what would otherwise be read as an object without a name or without labels, as the API server would.
    fn check_metadata(&self) -> Option<Diagnostic> {
        let metadata = &self.value["metadata"];
        let wrong = |path: &[&str], expected: &str, found: &Value| {
            let path = path.iter().fold(Path::root(), |path, key| path.key(*key));
            let quote = matches!(found, Value::Bool(_) | Value::Int(_) | Value::Float(_)).then_some("put it in quotes");
            self.origin
                .error(
                    &path,
                    format!("{path}: expected {expected}, found {}", found.type_name()),
                )
                .hint(quote)
        };
        if !matches!(metadata, Value::Null | Value::Object(_)) {
            return Some(wrong(&["metadata"], "an object", metadata));
        }
        ["name", "namespace"]
            .into_iter()
            .find_map(|field| match &metadata[field] {
                Value::String(text) if text.contains("{{") => self.origin.unrendered_template(),
                Value::String(_) | Value::Null => None,
                other => Some(wrong(&["metadata", field], "a string", other)),
            })
    }

    /// Reads one of the CLI's own kinds of file.
    pub fn read<T: DeserializeOwned>(&self, diagnostics: &mut Diagnostics) -> Option<T> {
        let mut problems = Problems::default();
        let read = pintle_api::parse_strict(&self.value, &Path::root(), &mut problems);
        let has_errors = problems.has_errors();
        diagnostics.extend(problems.into_iter().map(|problem| self.origin.diagnose(problem)));
        if has_errors { None } else { read }
    }
}

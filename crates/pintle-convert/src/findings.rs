//! What a conversion has to tell its user.

use std::fmt;

use pintle_policy::SourcePath;
use pintle_value::{Path, Str};

pub(crate) type Result<T> = std::result::Result<T, Unsupported>;

/// Why something has no exact form, and is left out.
#[derive(Clone, Debug)]
pub struct Unsupported {
    /// The innermost part of the document that is known to hold the cause.
    pub path: Option<Path>,
    pub reason: String,
}

pub(crate) fn unsupported<T>(reason: impl fmt::Display) -> Result<T> {
    Err(Unsupported {
        path: None,
        reason: reason.to_string(),
    })
}

/// Gives a failure its place, unless it has a closer one.
pub(crate) fn at<T>(source_path: &SourcePath, result: Result<T>) -> Result<T> {
    result.map_err(|error| Unsupported {
        path: error.path.or_else(|| source_path.path().cloned()),
        ..error
    })
}

/// A way in which a converted rule can differ from the original. The manual lists each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// The kind is neither built in nor defined, so its plural and the types of its fields are assumed.
    UnknownKind(Str),
    ExistingViolations,
    ComparedAsText,
    DefaultRegistry,
    MessageKept,
    ErrorsIgnored,
    PeriodicRuns,
    SignatureBundles,
    ListsBindings,
    ExceptionMoved,
    /// A native policy calls a function that older API servers refuse.
    NeedsKubernetes {
        minor: u32,
        function: Str,
    },
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownKind(kind) => {
                return write!(
                    f,
                    "{kind} has no definition here, so its plural is assumed; give it with --crd-paths"
                );
            }
            Self::NeedsKubernetes { minor, function } => {
                return write!(f, "the policy needs Kubernetes 1.{minor} or later, for `{function}`");
            }
            Self::ExistingViolations => "an update of an object that already violates the rule is now refused",
            Self::ComparedAsText => {
                "two values that are both read at run time are compared as text, so 1Gi is not 1024Mi"
            }
            Self::DefaultRegistry => "an image that names no registry is taken to be in docker.io",
            Self::MessageKept => "the message's variables have no CEL form, and are kept as text",
            Self::ErrorsIgnored => "an expression's error was a failure, and now falls under failurePolicy: Ignore",
            Self::PeriodicRuns => "the hourly run on existing triggers now follows mutateExistingOnPolicyUpdate",
            Self::ListsBindings => {
                "CEL is not told the user's roles, so the policy lists all role bindings for each request"
            }
            Self::ExceptionMoved => {
                "an exception moves to its policy's namespace; move it back if --exceptionNamespace names one namespace"
            }
            Self::SignatureBundles => "the same signer's Sigstore bundles are now accepted too",
        })
    }
}

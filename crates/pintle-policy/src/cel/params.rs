//! `paramKind` and `paramRef`: the objects that are bound to `params`.

use pintle_api::Problems;
use pintle_api::admission_policy::{ParamKind, ParamRef};
use pintle_value::{Path, Str, json};

use crate::matcher::{Selector, TypePattern};

#[derive(Clone, Debug)]
pub struct Params {
    pub types: TypePattern,
    /// Empty for the request's own.
    pub namespace: Str,
    /// Empty if `selector` chooses.
    pub name: Str,
    pub selector: Selector,
    /// Whether it is an error to find none. If not, the rule passes.
    pub required: bool,
    /// Whether the expressions read what `selector` finds as one list, `params.items`.
    pub as_list: bool,
}

impl Params {
    /// `at` is the path of the `paramRef`.
    pub(super) fn compile(kind: &ParamKind, reference: &ParamRef, at: &Path, problems: &mut Problems) -> Self {
        if reference.name.is_empty() == reference.selector.is_none() {
            problems.error(at, "exactly one of name and selector must be set");
        }
        let selector = Selector::parse(&json::to_value(&reference.selector).unwrap_or_default())
            .map_err(|error| problems.error(&at.key("selector"), error));
        Self {
            types: TypePattern::kind(&kind.api_version, &kind.kind),
            namespace: reference.namespace.clone(),
            name: reference.name.clone(),
            selector: selector.unwrap_or_default(),
            required: reference.parameter_not_found_action != "Allow",
            as_list: false,
        }
    }
}

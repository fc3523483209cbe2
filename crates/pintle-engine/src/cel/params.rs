//! Finds the objects that are bound to `params`.

use pintle_policy::cel::Params;
use pintle_value::Value;

use crate::context::Context;
use crate::{Reason, Verdict, world};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    World(#[from] world::Error),
    #[error("can't use namespaced paramRef to match cluster-scoped resources")]
    NoNamespace,
    #[error("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")]
    NeedlessNamespace,
    #[error("no params found")]
    NotFound,
}

impl Error {
    pub(super) fn verdict(self) -> Verdict {
        let reason = match &self {
            Self::World(error) => Reason::from(error),
            Self::NotFound => Reason::from(&world::Error::NotFound(self.to_string())),
            Self::NoNamespace | Self::NeedlessNamespace => Reason::Evaluation,
        };
        Verdict::error(format_args!("error in parameterized resource: {self}")).because(reason)
    }
}

pub(super) fn find(params: &Params, cx: Context<'_>) -> Result<Vec<Value>, Error> {
    let api = cx.policy_access.resolve(&params.types)?;
    let namespace = match (api.namespaced, params.namespace.as_str(), cx.request.namespace()) {
        (true, "", "") => return Err(Error::NoNamespace),
        (true, "", namespace) | (true, namespace, _) => namespace,
        (false, "", _) => "",
        (false, ..) => return Err(Error::NeedlessNamespace),
    };
    let found = match params.name.as_str() {
        "" => cx
            .policy_access
            .list(&api, namespace, &params.selector)?
            .items()
            .to_vec(),
        name => cx.policy_access.get(&api, namespace, name)?.into_iter().collect(),
    };
    if found.is_empty() && params.required {
        return Err(Error::NotFound);
    }
    // A kind of parameter may have a field `items` of its own.
    if params.as_list && !found.is_empty() && found.iter().all(|object| object.get("items").is_none()) {
        return Ok(vec![Value::object([("items", found)])]);
    }
    Ok(found)
}

//! The variables and libraries that each kind's expressions can use.

use std::sync::LazyLock;

use pintle_cel::{Env, Libraries, Slot, Type};

use crate::matcher::Payload;
use crate::{Family, Kind, Reads};

/// Where the inputs are. They are in the same places in every environment, so that one activation can run a policy's
/// expressions and those of its exceptions.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub object: Slot,
    pub old_object: Slot,
    pub request: Slot,
    pub namespace: Slot,
    /// Declared only where there are parameters.
    pub params: Slot,
}

pub static SLOTS: LazyLock<Slots> = LazyLock::new(|| {
    let mut env = Env::new(Libraries::KUBERNETES);
    let [object, old_object, request, namespace] = declare_request(&mut env, Type::Dyn);
    Slots {
        object,
        old_object,
        request,
        namespace,
        params: env.declare("params", Type::Dyn),
    }
});

static KUBERNETES_REQUEST: LazyLock<Type> = LazyLock::new(Type::admission_request);
static NAMESPACE: LazyLock<Type> = LazyLock::new(Type::namespace);

/// Unlike the API server, Kyverno's kinds can reach the objects through `request` too.
static KYVERNO_REQUEST: LazyLock<Type> = LazyLock::new(|| match &*KUBERNETES_REQUEST {
    Type::Object(name, Some(fields)) => {
        let fields = fields.iter().map(|(field, ty)| (field.as_str(), ty.clone()));
        Type::object(name, fields.chain([("object", Type::Dyn), ("oldObject", Type::Dyn)]))
    }
    open => open.clone(),
});

const KYVERNO: Libraries = Libraries::KYVERNO
    .union(Libraries::X509)
    .union(Libraries::USER)
    .union(Libraries::AUTHORIZER);
const MUTATION: Libraries = Libraries::PATCH.union(Libraries::MIXED_LITERALS);

fn declare_request(env: &mut Env, request: Type) -> [Slot; 4] {
    [
        ("object", Type::Dyn),
        ("oldObject", Type::Dyn),
        ("request", request),
        ("namespaceObject", NAMESPACE.clone()),
    ]
    .map(|(name, ty)| env.declare(name, ty))
}

/// The API server's own environment.
pub(super) fn kubernetes(family: Family, has_params: bool) -> Env {
    let patches = if family == Family::MutatingAdmission {
        MUTATION
    } else {
        Libraries::empty()
    };
    let mut env = Env::new(Libraries::AUTHORIZER | patches);
    declare_request(&mut env, KUBERNETES_REQUEST.clone());
    if has_params {
        env.declare("params", Type::Dyn);
    }
    env
}

/// The environment of one of Kyverno's kinds.
pub(super) fn kyverno(kind: Kind, payload: Option<Payload>) -> Env {
    let mut libraries = match (kind.family, payload) {
        (Family::Mutating, _) => MUTATION,
        (Family::Generating, _) => Libraries::GENERATOR | Libraries::MIXED_LITERALS,
        (Family::ImageValidating, _) => Libraries::IMAGE_VERIFY,
        (_, Some(Payload::Envoy)) => Libraries::ENVOY | Libraries::TOKENS,
        (_, Some(Payload::Http)) => Libraries::HTTP_AUTHORIZATION | Libraries::TOKENS,
        _ => Libraries::empty(),
    };
    libraries.set(Libraries::NAMESPACED, kind.namespaced);
    let mut env = with_request(libraries);
    let allowed = ["allowedImages", "allowedValues"].map(|name| (name, Type::list(Type::String)));
    env.declare("exceptions", Type::object("kyverno.Exceptions", allowed));
    if kind.family == Family::ImageValidating {
        env.declare("images", Type::map(Type::String, Type::list(Type::String)));
        env.declare("attestors", Type::map(Type::String, Type::Dyn));
        env.declare("attestations", Type::map(Type::String, Type::String));
    }
    env
}

pub(super) fn exception() -> Env {
    with_request(Libraries::empty())
}

fn with_request(libraries: Libraries) -> Env {
    let mut env = Env::new(KYVERNO | libraries);
    declare_request(&mut env, KYVERNO_REQUEST.clone());
    env
}

/// What an expression depends on besides the object.
pub(super) fn reads(expression: &pintle_cel::Program) -> Reads {
    use pintle_cel::Reads as Calls;
    let slots = *SLOTS;
    let calls = expression.reads();
    let request_has = |field| expression.uses_field(slots.request, field);
    let in_memory = Calls::GLOBAL_CONTEXT | Calls::CLOCK | Calls::RANDOM | Calls::GENERATOR;
    let flags = [
        (Reads::OUTSIDE, !in_memory.contains(calls)),
        (Reads::CACHES, calls.contains(Calls::GLOBAL_CONTEXT)),
        (Reads::VOLATILE, calls.intersects(Calls::CLOCK | Calls::RANDOM)),
        (Reads::NAMESPACE, expression.uses(slots.namespace)),
        (
            Reads::USER,
            calls.contains(Calls::AUTHORIZER) || request_has("userInfo"),
        ),
        (Reads::RESOURCE_VERSION, expression.source().contains("resourceVersion")),
        (Reads::OPERATION, request_has("operation")),
        (
            Reads::OLD_OBJECT,
            expression.uses(slots.old_object) || request_has("oldObject"),
        ),
    ];
    flags
        .into_iter()
        .filter_map(|(flag, read)| read.then_some(flag))
        .collect()
}

//! Kyverno's functions that reach the cluster or the network, all through the host.

use pintle_value::Value;

use crate::val::Val::{self, Bool, Own, Str};
use crate::val::{Opaque, convert};
use crate::{Activation, Call, Error, Libraries};

library! {
    /// In Kyverno's cluster-wide policy kinds. A resource is named by an API version and a plural name, as in
    /// `resource.Get('v1', 'configmaps', 'default', 'settings')`, or by what `resource.ToGVR` gives.
    RESOURCES("Resources", needs Libraries::KYVERNO, unless Libraries::NAMESPACED) |cx|;

    /// The object with that namespace and name, or null if there is none. The namespace of a cluster-wide object is `''`.
    #[reads = RESOURCES]
    "resource.Get|resource.get(string, string, string, string) -> dyn",
    "resource.Get|resource.get(kyverno.GVR, string, string) -> dyn" {
        [Str(api_version), Str(resource), Str(namespace), Str(name)]
        | [Own(&Opaque::Resource { api_version, resource }), Str(namespace), Str(name)] => {
            cx.ask(Call::GetResource { api_version, resource, namespace, name })?.into()
        },
    }

    /// The list of the objects in a namespace, or with `''` in all, that have the labels if any are given. They are in
    /// its `items`.
    #[reads = RESOURCES]
    "resource.List|resource.list(string, string, string, [map(string, string)]) -> dyn",
    "resource.List|resource.list(kyverno.GVR, string, [map(string, string)]) -> dyn" {
        [Str(api_version), Str(resource), Str(namespace), ref labels @ ..]
        | [Own(&Opaque::Resource { api_version, resource }), Str(namespace), ref labels @ ..] => {
            cx.ask(Call::ListResources { api_version, resource, namespace, labels: optional_map(cx, labels)? })?.into()
        },
    }

    /// Creates an object in a namespace, and gives the answer.
    #[reads = RESOURCES]
    "resource.Post|resource.post(string, string, string, map(string, dyn)) -> dyn" {
        [Str(api_version), Str(resource), Str(namespace), body] => {
            cx.ask(Call::PostResource { api_version, resource, namespace, body: map(cx, body)? })?.into()
        },
    }
}

library! {
    /// In Kyverno's namespaced policy kinds, which reach only their own namespace.
    NAMESPACED_RESOURCES("Resources, from a namespace", needs Libraries::KYVERNO.union(Libraries::NAMESPACED)) |cx|;

    /// The object with that name.
    #[reads = RESOURCES]
    "resource.Get|resource.get(string, string, string) -> dyn", "resource.Get|resource.get(kyverno.GVR, string) -> dyn" {
        [Str(api_version), Str(resource), Str(name)] | [Own(&Opaque::Resource { api_version, resource }), Str(name)] => {
            cx.ask(Call::GetResource { api_version, resource, namespace: "", name })?.into()
        },
    }

    /// The list of the objects that have the labels, if any are given.
    #[reads = RESOURCES]
    "resource.List|resource.list(string, string, [map(string, string)]) -> dyn",
    "resource.List|resource.list(kyverno.GVR, [map(string, string)]) -> dyn" {
        [Str(api_version), Str(resource), ref labels @ ..] | [Own(&Opaque::Resource { api_version, resource }), ref labels @ ..] => {
            cx.ask(Call::ListResources { api_version, resource, namespace: "", labels: optional_map(cx, labels)? })?.into()
        },
    }
}

library! {
    /// In all of Kyverno's policy kinds.
    CALLS("Other calls", needs Libraries::KYVERNO) |cx|;

    /// The resource of an API version and a kind.
    #[reads = RESOURCES]
    "resource.ToGVR|resource.toGVR(string, string) -> kyverno.GVR" {
        [Str(api_version), Str(kind)] => {
            cx.own(Opaque::Resource { api_version, resource: cx.ask(Call::ResourceName { api_version, kind })?.text() })
        },
    }

    /// Creates an object, such as a SubjectAccessReview, and gives the answer.
    #[reads = RESOURCES]
    "resource.Post|resource.post(string, string, map(string, dyn)) -> dyn" {
        [Str(api_version), Str(resource), body] => {
            cx.ask(Call::PostResource { api_version, resource, namespace: "", body: map(cx, body)? })?.into()
        },
    }

    /// The data of a GlobalContextEntry, or of its projection with that name.
    #[reads = GLOBAL_CONTEXT]
    "globalContext.Get|globalContext.get(string, [string]) -> dyn" {
        [Str(name)] => cx.ask(Call::GlobalContext { name, projection: "" })?.into(),
        [Str(name), Str(projection)] => cx.ask(Call::GlobalContext { name, projection })?.into(),
    }

    /// Fetches JSON from a URL, with the headers if any are given.
    #[reads = HTTP]
    "http.Get|http.get(string, [map(string, string)]) -> dyn", "<http.Context>.Get|get(string, [map(string, string)]) -> dyn" {
        [Str(url), ref headers @ ..] => request(cx, None, "GET", url, None, headers)?,
        [Own(&Opaque::HttpClient { ca_bundle }), Str(url), ref headers @ ..] => request(cx, Some(ca_bundle), "GET", url, None, headers)?,
    }

    /// Posts a value as JSON to a URL, and gives the answer.
    #[reads = HTTP]
    "http.Post|http.post(string, dyn, [map(string, string)]) -> dyn",
    "<http.Context>.Post|post(string, dyn, [map(string, string)]) -> dyn" {
        [first, ref rest @ ..] => send(cx, "POST", first, rest)?,
    }

    /// The same with the method PUT.
    #[reads = HTTP]
    "http.Put|http.put(string, dyn, [map(string, string)]) -> dyn",
    "<http.Context>.Put|put(string, dyn, [map(string, string)]) -> dyn" {
        [first, ref rest @ ..] => send(cx, "PUT", first, rest)?,
    }

    /// A client that trusts the certificate authorities in a PEM bundle.
    "http.Client|http.client(string) -> http.Context" {
        [Str(ca_bundle)] => cx.own(Opaque::HttpClient { ca_bundle }),
    }

    /// A random string that matches the pattern, which is `[0-9a-z]{8}` unless one is given.
    #[reads = RANDOM]
    "random|random.random([string]) -> string" {
        [] => cx.ask(Call::Random { pattern: "[0-9a-z]{8}" })?.into(),
        [Str(pattern)] => {
            cx.spend(pintle_value::regex::folding_weight(pattern))?;
            cx.ask(Call::Random { pattern })?.into()
        },
    }
}

library! {
    /// In GeneratingPolicy.
    GENERATOR("Generating", needs Libraries::GENERATOR, unless Libraries::NAMESPACED) |cx|;

    /// Generates the objects in a namespace, and gives `true`.
    #[reads = GENERATOR]
    "generator.Apply|generator.apply(string, list(dyn)) -> bool" {
        [Str(namespace), resources] => generate(cx, namespace, resources)?,
    }
}

library! {
    /// In NamespacedGeneratingPolicy.
    NAMESPACED_GENERATOR("Generating, from a namespace", needs Libraries::GENERATOR.union(Libraries::NAMESPACED)) |cx|;

    /// Generates the objects in the policy's namespace, and gives `true`.
    #[reads = GENERATOR]
    "generator.Apply|generator.apply(list(dyn)) -> bool" {
        [resources] => generate(cx, "", resources)?,
    }
}

fn map<'a>(cx: &Activation<'a>, value: Val<'a>) -> Result<Value, Error> {
    value
        .as_map()
        .ok_or(Error::NoSuchOverload)
        .and_then(|_| convert::to_value(value, cx))
}

fn optional_map<'a>(cx: &Activation<'a>, argument: &[Val<'a>]) -> Result<Option<Value>, Error> {
    argument.first().map(|value| map(cx, *value)).transpose()
}

pub(super) fn array<'a>(cx: &Activation<'a>, value: Val<'a>) -> Result<Value, Error> {
    cx.items(value).and_then(|_| convert::to_value(value, cx))
}

fn send<'a>(cx: &Activation<'a>, method: &'static str, first: Val<'a>, rest: &[Val<'a>]) -> Result<Val<'a>, Error> {
    match (first, rest) {
        (Str(url), [body, headers @ ..]) => request(cx, None, method, url, Some(*body), headers),
        (Own(Opaque::HttpClient { ca_bundle }), [Str(url), body, headers @ ..]) => {
            request(cx, Some(ca_bundle), method, url, Some(*body), headers)
        }
        _ => Err(Error::NoSuchOverload),
    }
}

fn request<'a>(
    cx: &Activation<'a>,
    ca_bundle: Option<&str>,
    method: &'static str,
    url: &str,
    body: Option<Val<'a>>,
    headers: &[Val<'a>],
) -> Result<Val<'a>, Error> {
    let body = body.map(|body| convert::to_value(body, cx)).transpose()?;
    let ca_bundle = ca_bundle.filter(|bundle| !bundle.is_empty());
    cx.ask(Call::Http {
        method,
        url,
        body,
        headers: optional_map(cx, headers)?,
        ca_bundle,
    })
    .map(Val::from)
}

fn generate<'a>(cx: &Activation<'a>, namespace: &str, resources: Val<'a>) -> Result<Val<'a>, Error> {
    cx.ask(Call::Generate {
        namespace,
        resources: array(cx, resources)?,
    })
    .map(|_| Bool(true))
}

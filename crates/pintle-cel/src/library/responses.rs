//! Answers to authorization requests. They are plain maps, in the shape of the protocol's JSON.

use crate::val::Val::{self, Bool, Int, Str};
use crate::{Activation, Error, Libraries};

/// gRPC's status codes.
const OK: i64 = 0;
const PERMISSION_DENIED: i64 = 7;

library! {
    /// In a ValidatingPolicy whose evaluation mode is `Envoy`. A validation gives a response, or `null` to leave the
    /// decision to the next.
    ENVOY("Envoy responses", needs Libraries::ENVOY) |cx|;

    /// Starts a response that allows the request.
    #[example = "dyn(envoy.Allowed().Response()).status.code == 0"]
    "envoy.Allowed() -> envoy.OkResponse" {
        [] => Val::Pairs(&[]),
    }

    /// Starts a response that denies the request with an HTTP status.
    #[example = "dyn(envoy.Denied(403).Response()).denied_response.status.code == 403"]
    "envoy.Denied(int) -> envoy.DeniedResponse" {
        [code @ Int(_)] => map(cx, [("status", map(cx, [("code", code)])?)])?,
    }

    /// A header, from its name and value.
    "envoy.Header(string, string) -> envoy.HeaderValueOption" {
        [key @ Str(_), value @ Str(_)] => header(cx, &[key, value])?,
    }

    /// Keeps the header even if its value is empty.
    #[example = "dyn(envoy.Header('a', '').KeepEmptyValue()).keep_empty_value"]
    "<envoy.HeaderValueOption>.KeepEmptyValue([bool]) -> envoy.HeaderValueOption" {
        [header, ref keep @ ..] => with(cx, header, "keep_empty_value", keep.first().copied().unwrap_or(Bool(true)))?,
    }

    /// A query parameter, from its name and value.
    "envoy.QueryParam(string, string) -> envoy.QueryParameter" {
        [key @ Str(_), value @ Str(_)] => pair(cx, &[key, value])?,
    }

    /// Adds a header to the request that is allowed, or to the denial.
    #[example = "dyn(envoy.Allowed().WithHeader('a', 'b')).headers[0].header.key == 'a'"]
    "<envoy.OkResponse>.WithHeader(envoy.HeaderValueOption|string, [string]) -> envoy.OkResponse",
    "<envoy.DeniedResponse>.WithHeader(envoy.HeaderValueOption|string, [string]) -> envoy.DeniedResponse" {
        [response, ref given @ ..] => append(cx, response, "headers", header(cx, given)?)?,
    }

    /// Removes a header from the request.
    #[example = "dyn(envoy.Allowed().WithoutHeader('a').WithoutHeader('b')).headers_to_remove == ['a', 'b']"]
    "<envoy.OkResponse>.WithoutHeader(string) -> envoy.OkResponse" {
        [response, name @ Str(_)] => append(cx, response, "headers_to_remove", name)?,
    }

    /// Adds a header to the answer that the client gets.
    "<envoy.OkResponse>.WithResponseHeader(envoy.HeaderValueOption|string, [string]) -> envoy.OkResponse" {
        [response, ref given @ ..] => append(cx, response, "response_headers_to_add", header(cx, given)?)?,
    }

    /// Sets a query parameter of the request.
    "<envoy.OkResponse>.WithQueryParam(envoy.QueryParameter|string, [string]) -> envoy.OkResponse" {
        [response, ref given @ ..] => append(cx, response, "query_parameters_to_set", pair(cx, given)?)?,
    }

    /// Removes a query parameter from the request.
    "<envoy.OkResponse>.WithoutQueryParam(string) -> envoy.OkResponse" {
        [response, name @ Str(_)] => append(cx, response, "query_parameters_to_remove", name)?,
    }

    /// Sets the body of the denial.
    #[example = "dyn(envoy.Denied(401).WithBody('no')).body == 'no'"]
    "<envoy.DeniedResponse>.WithBody(string) -> envoy.DeniedResponse" {
        [response, body @ Str(_)] => with(cx, response, "body", body)?,
    }

    /// Finishes the response.
    "<envoy.OkResponse|envoy.DeniedResponse>.Response() -> envoy.CheckResponse" {
        [response] => {
            let denied = field(response, "status").is_some();
            let (code, name) = if denied { (PERMISSION_DENIED, "denied_response") } else { (OK, "ok_response") };
            map(cx, [("status", map(cx, [("code", Int(code))])?), (name, response)])?
        },
    }

    /// Sets the message of the response's status.
    #[example = "dyn(envoy.Denied(403).Response().WithMessage('no')).status.message == 'no'"]
    "<envoy.CheckResponse>.WithMessage(string) -> envoy.CheckResponse" {
        [response, message @ Str(_)] => {
            with(cx, response, "status", with(cx, field(response, "status").unwrap_or(Val::Null), "message", message)?)?
        },
    }

    /// Sets metadata for Envoy's later filters.
    "<envoy.CheckResponse>.WithMetadata(map(string, dyn)) -> envoy.CheckResponse" {
        [response, metadata] => with(cx, response, "dynamic_metadata", metadata)?,
    }
}

library! {
    /// In a ValidatingPolicy whose evaluation mode is `HTTP`. A validation gives a response, or `null` to leave the
    /// decision to the next.
    HTTP("HTTP responses", needs Libraries::HTTP_AUTHORIZATION) |cx|;

    /// Starts a response that allows the request.
    #[example = "has(dyn(http.Allowed().Response()).ok)"]
    "http.Allowed() -> http.OkResponse" {
        [] => Val::Pairs(&[]),
    }

    /// Starts a response that denies the request for a reason.
    #[example = "dyn(http.Denied('no').Response()).denied.reason == 'no'"]
    "http.Denied(string) -> http.DeniedResponse" {
        [reason @ Str(_)] => map(cx, [("reason", reason)])?,
    }

    /// Finishes the response.
    "<http.OkResponse|http.DeniedResponse>.Response() -> http.CheckResponse" {
        [response] => map(cx, [(if field(response, "reason").is_some() { "denied" } else { "ok" }, response)])?,
    }

    /// The values of a header in `object.attributes`, whatever the case of its name.
    #[example = "dyn({'header': {'Accept': ['a']}}).Header('accept') == ['a']"]
    "<dyn>.Header(string) -> list(string)" {
        [attributes, Str(name)] => values(cx, attributes, "header", |known| known.eq_ignore_ascii_case(name))?,
    }

    /// The values of a query parameter in `object.attributes`.
    #[example = "dyn({'query': {'a': ['1']}}).QueryParam('b') == []"]
    "<dyn>.QueryParam(string) -> list(string)" {
        [attributes, Str(name)] => values(cx, attributes, "query", |known| known == name)?,
    }
}

fn map<'a, const N: usize>(cx: &Activation<'a>, entries: [(&'a str, Val<'a>); N]) -> Result<Val<'a>, Error> {
    Ok(Val::Pairs(cx.collect(entries.map(|(key, value)| (Str(key), value)))?))
}

fn field<'a>(map: Val<'a>, name: &str) -> Option<Val<'a>> {
    map.as_map()?.get(Str(name))
}

fn with<'a>(cx: &Activation<'a>, map: Val<'a>, name: &'a str, value: Val<'a>) -> Result<Val<'a>, Error> {
    let others = map
        .as_map()
        .ok_or(Error::NoSuchOverload)?
        .iter()
        .filter(|(key, _)| !key.same_scalar(Str(name)));
    Ok(Val::Pairs(cx.collect(others.chain([(Str(name), value)]))?))
}

fn append<'a>(cx: &Activation<'a>, map: Val<'a>, name: &'a str, item: Val<'a>) -> Result<Val<'a>, Error> {
    let earlier = cx.items(field(map, name).unwrap_or(Val::Items(&[])))?;
    with(cx, map, name, cx.list(earlier.iter().chain([item]))?)
}

/// One that is already built, or one made of a name and a value.
fn pair<'a>(cx: &Activation<'a>, given: &[Val<'a>]) -> Result<Val<'a>, Error> {
    match *given {
        [key @ Str(_), value @ Str(_)] => map(cx, [("key", key), ("value", value)]),
        [built] if built.as_map().is_some() => Ok(built),
        _ => Err(Error::NoSuchOverload),
    }
}

fn header<'a>(cx: &Activation<'a>, given: &[Val<'a>]) -> Result<Val<'a>, Error> {
    let pair = pair(cx, given)?;
    if given.len() == 1 {
        Ok(pair)
    } else {
        map(cx, [("header", pair)])
    }
}

fn values<'a>(
    cx: &Activation<'a>,
    attributes: Val<'a>,
    name: &str,
    wanted: impl Fn(&str) -> bool,
) -> Result<Val<'a>, Error> {
    let Some(entries) = field(attributes, name).and_then(Val::as_map) else {
        return Ok(Val::Items(&[]));
    };
    cx.spend(entries.len())?;
    let found = entries.iter().find(|(key, _)| matches!(key, Str(key) if wanted(key)));
    Ok(found.map_or(Val::Items(&[]), |(_, values)| values))
}

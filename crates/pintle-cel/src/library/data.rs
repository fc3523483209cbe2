//! Functions that encode, decode and reshape data.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use pintle_builtins::{hash, x509};
use pintle_value::{Value, json, yaml};

use super::conversions::utf8;
use crate::val::Val::{self, Bytes, Double, Int, Str};
use crate::val::convert;
use crate::{Activation, Error, Libraries, limits};

/// As lenient as Go's decoder, and takes text without padding too.
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

library! {
    /// The standard alphabet.
    ENCODERS("Base64", needs Libraries::KUBERNETES) |cx|;

    /// Encodes, with padding.
    #[example = "base64.encode(b'hi') == 'aGk='"]
    "base64.encode(bytes) -> string" {
        [Bytes(bytes)] => cx.string(BASE64.encode(bytes))?,
    }

    /// Decodes, with or without padding. Line breaks are ignored.
    #[example = "string(base64.decode('aGk')) == 'hi'"]
    "base64.decode(string) -> bytes" {
        [Str(text)] => {
            let decoded = BASE64.decode(text.replace(['\r', '\n'], ""));
            cx.bytes(&decoded.map_err(|cause| Error::Invalid(format!("illegal base64 data: {cause}")))?)?
        },
    }
}

library! {
    /// In mutations. `Object{spec: Object.spec{replicas: 2}}` builds the part of an object to apply, and
    /// `JSONPatch{op: 'add', path: '/spec/replicas', value: 2}` one operation of a patch.
    PATCHES("Patches", needs Libraries::PATCH) |cx|;

    /// Escapes a key for use in a patch's path.
    #[example = "jsonpatch.escapeKey('example.com/a~b') == 'example.com~1a~0b'"]
    "jsonpatch.escapeKey(string) -> string" {
        [Str(key)] => cx.string(key.replace('~', "~0").replace('/', "~1"))?,
    }
}

library! {
    /// In all of Kyverno's policy kinds.
    DATA("Data", needs Libraries::KYVERNO) |cx|;

    /// The value that JSON text spells. Every number in it is a double.
    #[example = r#"json.unmarshal('{"count": 5}').count == 5"#]
    "json.unmarshal(string) -> dyn" {
        [Str(text)] => {
            cx.spend(text.len() / 2)?;
            parsed(cx, json::parse(text).map_err(Error::invalid)?)?
        },
    }

    /// The value as JSON text, with its keys sorted.
    #[example = r#"json.marshal({'b': [1], 'a': []}) == '{"a":[],"b":[1]}'"#]
    "json.marshal(dyn) -> string" {
        [value] => {
            let text = rebuilt(cx, &convert::to_value(value, cx)?, limits::VALUE_DEPTH, &Value::clone, true)?.to_string();
            // Go escapes these so that the text is safe in HTML. In JSON they occur only within strings.
            let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
            cx.string("<>&\u{2028}\u{2029}".chars().fold(text, escape))?
        },
    }

    /// The value that YAML text spells. Every number in it is a double.
    #[example = "yaml.parse('ports: [80, 443]').ports[1] == 443"]
    "yaml.parse(string) -> dyn" {
        [Str(text)] => {
            cx.spend(text.len())?;
            parsed(cx, yaml::parse(text).map_err(Error::invalid)?)?
        },
    }

    /// Compresses a string.
    #[example = "gzip.compress('hello').size() > 0"]
    "gzip.compress(string) -> bytes" {
        [Str(text)] => {
            cx.spend(1_000 + text.len())?;
            cx.bytes(&read(cx, flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::default()))?)?
        },
    }

    /// Decompresses to a string.
    #[example = "gzip.decompress(gzip.compress('hello')) == 'hello'"]
    "gzip.decompress(bytes) -> string" {
        [Bytes(bytes)] => {
            cx.spend(1_000)?;
            Str(cx.text(utf8(&read(cx, flate2::read::MultiGzDecoder::new(bytes))?)?)?)
        },
    }

    /// The MD5 hash, in hexadecimal.
    #[example = "md5('') == 'd41d8cd98f00b204e9800998ecf8427e'"]
    "md5|hash.md5(string) -> string" {
        [Str(text)] => cx.string(hash::md5(text.as_bytes()))?,
    }

    /// The SHA-1 hash, in hexadecimal.
    #[example = "sha1('').startsWith('da39a3ee')"]
    "sha1|hash.sha1(string) -> string" {
        [Str(text)] => cx.string(hash::sha1(text.as_bytes()))?,
    }

    /// The SHA-256 hash, in hexadecimal.
    #[example = "hash.sha256('').startsWith('e3b0c442')"]
    "sha256|hash.sha256(string) -> string" {
        [Str(text)] => cx.string(hash::sha256(text.as_bytes()))?,
    }

    /// Rounds to that many decimal places. Negative places round to tens, hundreds and so on.
    #[example = "math.round(10.125, 2) == 10.13 && math.round(12345.6, -2) == 12300.0"]
    "math.round(double, int) -> double" {
        [Double(number), Int(places)] => Double(pintle_builtins::math::round(number, places)),
    }

    /// A map from one field of each object in the first list to one field of its counterpart in the second.
    #[example = "listObjToMap([{'name': 'a'}], [{'value': 1}], 'name', 'value') == {'a': 1}"]
    "listObjToMap|transform.listObjToMap(list(dyn), list(dyn), string, string) -> map(string, dyn)" {
        [keys, values, key @ Str(_), value @ Str(_)] => zip(cx, [keys, values], [key, value])?,
    }
}

library! {
    /// In all of Kyverno's policy kinds other than ImageValidatingPolicy.
    CERTIFICATES("Certificates", needs Libraries::X509) |cx|;

    /// The fields of a certificate or certificate request in PEM, under Go's names: `Subject.CommonName`, `NotAfter`,
    /// `DNSNames`, `IsCA` and so on.
    "x509.decode(string) -> dyn" {
        [Str(pem)] => {
            cx.spend(1_000 + pem.len())?;
            cx.keep(x509::decode(pem).map_err(Error::invalid)?).into()
        },
    }
}

library! {
    /// In ValidatingPolicy, MutatingPolicy and ImageValidatingPolicy.
    USERS("Users", needs Libraries::USER) |cx|;

    /// The `Namespace` and `Name` in the user name of a service account. For any other user both are empty.
    #[example = "parseServiceAccount('system:serviceaccount:ci:builder').Name == 'builder'"]
    "parseServiceAccount|user.parseServiceAccount(string) -> map(string, string)" {
        [Str(user)] => {
            let account = user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
            let (namespace, name) = account.unwrap_or_default();
            Val::Pairs(cx.collect([(Str("Name"), Str(name)), (Str("Namespace"), Str(namespace))])?)
        },
    }
}

/// Reads no more than the budget could pay for.
fn read(cx: &Activation<'_>, source: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let result = source
        .take(4 * (cx.budget().unsigned_abs() as u64 + 1))
        .read_to_end(&mut bytes);
    cx.spend(bytes.len() / 4)?;
    result
        .map(|_| bytes)
        .map_err(|cause| Error::Invalid(format!("gzip: {cause}")))
}

/// Makes a double of every number, as Go's decoder does.
fn parsed<'a>(cx: &Activation<'a>, document: Value) -> Result<Val<'a>, Error> {
    let leaf = |value: &Value| value.as_f64().map_or_else(|| value.clone(), Value::Float);
    Ok(cx
        .keep(rebuilt(cx, &document, limits::VALUE_DEPTH, &leaf, false)?)
        .into())
}

/// A copy of `value`, charged in full however much of it was shared.
fn rebuilt(
    cx: &Activation<'_>,
    value: &Value,
    depth: usize,
    leaf: &dyn Fn(&Value) -> Value,
    sort: bool,
) -> Result<Value, Error> {
    let depth = depth.checked_sub(1).ok_or(Error::DepthLimit)?;
    cx.reserve(48 + value.text().len())?;
    let part = |part| rebuilt(cx, part, depth, leaf, sort);
    match value {
        Value::Array(items) => items.iter().map(part).collect::<Result<_, _>>().map(Value::Array),
        Value::Object(object) => {
            let mut entries: Vec<_> = object.iter().collect();
            if sort {
                entries.sort_by_key(|(key, _)| *key);
            }
            let entries = entries
                .into_iter()
                .map(|(key, value)| cx.reserve(key.len()).and_then(|()| Ok((key.clone(), part(value)?))));
            entries.collect::<Result<_, _>>().map(Value::Object)
        }
        _ => Ok(leaf(value)),
    }
}

fn zip<'a>(cx: &Activation<'a>, [keys, values]: [Val<'a>; 2], [key, value]: [Val<'a>; 2]) -> Result<Val<'a>, Error> {
    let (keys, values) = (cx.items(keys)?, cx.items(values)?);
    if keys.len() != values.len() {
        let lengths = format!("list1: {}, list2: {}", keys.len(), values.len());
        return Err(Error::Invalid(format!(
            "listObjToMap must take lists of equal length. {lengths}"
        )));
    }
    let field = |object: Val<'a>, name| {
        cx.look_up(
            object
                .as_map()
                .ok_or_else(|| Error::invalid("object cannot be handled as a map"))?,
            name,
        )
    };
    let mut entries = cx.vec(keys.len())?;
    for (first, second) in keys.iter().zip(values.iter()) {
        let Some(key @ Str(_)) = field(first, key)? else {
            return Err(Error::invalid(
                "the passed key name cannot be handled as a string in the key object list",
            ));
        };
        cx.insert(&mut entries, key, field(second, value)?.unwrap_or(Val::Null))?;
    }
    Ok(Val::Pairs(entries.into_bump_slice()))
}

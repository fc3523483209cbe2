//! The fields that Go derives from X.509 extensions.

use std::net::IpAddr;

use pintle_value::{Object, Value};
use x509_parser::asn1_rs::{FromDer, Oid};
use x509_parser::extensions::{DistributionPointName, GeneralName, ParsedExtension, X509Extension};
use x509_parser::oid_registry::{OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS, OID_PKIX_ACCESS_DESCRIPTOR_OCSP};

use super::{arcs, bytes, list};

/// The fields of a certificate that are null unless an extension fills them.
const OPTIONAL: &str = "AuthorityKeyId SubjectKeyId ExtKeyUsage UnknownExtKeyUsage OCSPServer IssuingCertificateURL \
    CRLDistributionPoints PolicyIdentifiers UnhandledCriticalExtensions PermittedDNSDomains ExcludedDNSDomains \
    PermittedEmailAddresses ExcludedEmailAddresses PermittedURIDomains ExcludedURIDomains PermittedIPRanges \
    ExcludedIPRanges";

/// Adds what both certificates and requests have: the raw extensions and the alternative names.
pub(super) fn add_common(fields: &mut Object, extensions: &[X509Extension]) {
    let raw = extensions.iter().map(|extension| {
        let X509Extension {
            oid, critical, value, ..
        } = extension;
        Value::object([
            ("Critical", (*critical).into()),
            ("Id", arcs(oid)),
            ("Value", bytes(value)),
        ])
    });
    fields.insert("Extensions", list(raw));
    for field in ["ExtraExtensions", "DNSNames", "EmailAddresses", "IPAddresses", "URIs"] {
        fields.insert(field, Value::Null);
    }
    for extension in extensions {
        let ParsedExtension::SubjectAlternativeName(names) = extension.parsed_extension() else {
            continue;
        };
        for name in &names.general_names {
            match name {
                GeneralName::DNSName(name) => push(fields, "DNSNames", *name),
                GeneralName::RFC822Name(name) => push(fields, "EmailAddresses", *name),
                GeneralName::IPAddress(octets) => push(fields, "IPAddresses", address(octets)),
                GeneralName::URI(uri) => push(fields, "URIs", url(uri)),
                _ => {}
            }
        }
    }
}

pub(super) fn add_certificate(fields: &mut Object, extensions: &[X509Extension]) {
    fields.extend(OPTIONAL.split(' ').map(|field| (field.into(), Value::Null)));
    fields.extend(["KeyUsage", "MaxPathLen"].map(|field| (field.into(), Value::Int(0))));
    let flags = [
        "BasicConstraintsValid",
        "IsCA",
        "MaxPathLenZero",
        "PermittedDNSDomainsCritical",
    ];
    fields.extend(flags.map(|field| (field.into(), Value::Bool(false))));
    for extension in extensions {
        add(fields, extension);
    }
}

fn add(fields: &mut Object, extension: &X509Extension) {
    match extension.parsed_extension() {
        ParsedExtension::KeyUsage(usage) => drop(fields.insert("KeyUsage", i64::from(usage.flags))),
        ParsedExtension::SubjectKeyIdentifier(id) => drop(fields.insert("SubjectKeyId", bytes(id.0))),
        ParsedExtension::AuthorityKeyIdentifier(authority) => {
            fields.insert(
                "AuthorityKeyId",
                authority
                    .key_identifier
                    .as_ref()
                    .map(|id| bytes(id.0))
                    .unwrap_or_default(),
            );
        }
        ParsedExtension::BasicConstraints(constraints) => {
            fields.insert("BasicConstraintsValid", true);
            fields.insert("IsCA", constraints.ca);
            fields.insert("MaxPathLen", constraints.path_len_constraint.map_or(-1, i64::from));
            fields.insert("MaxPathLenZero", constraints.path_len_constraint == Some(0));
        }
        // The parsed form has lost the order.
        ParsedExtension::ExtendedKeyUsage(_) => {
            for id in Vec::<Oid>::from_der(extension.value)
                .map(|(_, ids)| ids)
                .unwrap_or_default()
            {
                match id.as_bytes() {
                    [0x55, 29, 37, 0] => push(fields, "ExtKeyUsage", Value::Int(0)),
                    [0x2b, 6, 1, 5, 5, 7, 3, usage @ 1..=9] => push(fields, "ExtKeyUsage", i64::from(*usage)),
                    _ => push(fields, "UnknownExtKeyUsage", arcs(&id)),
                }
            }
        }
        ParsedExtension::CertificatePolicies(policies) => {
            fields.insert(
                "PolicyIdentifiers",
                list(policies.iter().map(|policy| arcs(&policy.policy_id))),
            );
        }
        ParsedExtension::AuthorityInfoAccess(access) => {
            for (method, field) in [
                (OID_PKIX_ACCESS_DESCRIPTOR_OCSP, "OCSPServer"),
                (OID_PKIX_ACCESS_DESCRIPTOR_CA_ISSUERS, "IssuingCertificateURL"),
            ] {
                let places = access.iter().filter(|place| place.access_method == method);
                fields.insert(field, list(places.filter_map(|place| uri(&place.access_location))));
            }
        }
        ParsedExtension::CRLDistributionPoints(points) => {
            let names = points.iter().filter_map(|point| match &point.distribution_point {
                Some(DistributionPointName::FullName(names)) => Some(names),
                _ => None,
            });
            fields.insert("CRLDistributionPoints", list(names.flatten().filter_map(uri)));
        }
        ParsedExtension::NameConstraints(constraints) => {
            fields.insert("PermittedDNSDomainsCritical", extension.critical);
            for (side, trees) in [
                ("Permitted", &constraints.permitted_subtrees),
                ("Excluded", &constraints.excluded_subtrees),
            ] {
                for (kind, value) in trees.iter().flatten().filter_map(|tree| constraint(&tree.base)) {
                    push(fields, &format!("{side}{kind}"), value);
                }
            }
        }
        ParsedExtension::UnsupportedExtension { oid } if extension.critical => {
            push(fields, "UnhandledCriticalExtensions", arcs(oid));
        }
        _ => {}
    }
}

fn constraint(name: &GeneralName) -> Option<(&'static str, Value)> {
    Some(match *name {
        GeneralName::DNSName(name) => ("DNSDomains", name.into()),
        GeneralName::RFC822Name(name) => ("EmailAddresses", name.into()),
        GeneralName::URI(name) => ("URIDomains", name.into()),
        GeneralName::IPAddress(octets) => {
            let (ip, mask) = octets.split_at(octets.len() / 2);
            ("IPRanges", Value::object([("IP", address(ip)), ("Mask", bytes(mask))]))
        }
        _ => return None,
    })
}

fn push(fields: &mut Object, field: &str, item: impl Into<Value>) {
    match fields.get_mut(field) {
        Some(Value::Array(items)) => items.make_mut().push(item.into()),
        _ => drop(fields.insert(field, Value::array([item]))),
    }
}

fn uri(name: &GeneralName) -> Option<Value> {
    if let GeneralName::URI(uri) = *name {
        Some(uri.into())
    } else {
        None
    }
}

fn address(octets: &[u8]) -> Value {
    let address = <[u8; 4]>::try_from(octets)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(octets).map(IpAddr::from));
    address.map(|address| address.to_string().into()).unwrap_or_default()
}

/// The main fields of Go's `url.URL`.
fn url(text: &str) -> Value {
    let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest.split_once(':').unwrap_or(("", rest));
    let (opaque, (host, path)) = match rest.strip_prefix("//") {
        Some(rest) => ("", rest.split_at(rest.find('/').unwrap_or(rest.len()))),
        None => (rest, ("", "")),
    };
    let fields = ["Scheme", "Opaque", "Host", "Path", "RawQuery", "Fragment"];
    Value::object(fields.into_iter().zip([scheme, opaque, host, path, query, fragment]))
}

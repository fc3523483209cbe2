//! `verifyImages` rules. Each entry becomes an ImageValidatingPolicy.

use pintle_policy::Family;
use pintle_policy::classic::attestors::{Member, Quorum};
use pintle_policy::classic::template::Prepared;
use pintle_policy::classic::verify_images::ImageCheck;
use pintle_policy::matcher::Operations;
use pintle_policy::signing::{Identity, Proof, Signer};
use pintle_value::{Value, format_str, json};

use crate::cel::{Expr, Var};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Caveat, Result, unsupported};
use crate::scope::{Scope, request};

pub(crate) fn drafts(
    checks: &[ImageCheck],
    enforced: Vec<Draft>,
    preconditions: &[Expr],
    scope: &Scope<'_>,
) -> Result<Vec<Draft>> {
    request::pod_path(scope)?;
    scope.note(Caveat::SignatureBundles);
    if scope.rule.invocations.requests.contains(Operations::UPDATE) {
        scope.note(Caveat::ExistingViolations);
    }
    let mut drafts = Vec::new();
    for mut draft in enforced {
        // Images are pinned whatever the validations say, so no guard can stand in for a condition.
        if !draft.add_preconditions(preconditions, true).is(true) {
            return unsupported("the rule's conditions need a look-up, which an ImageValidatingPolicy's do not have");
        }
        for (index, check) in checks.iter().enumerate() {
            let number = if checks.len() > 1 {
                format_str!("{}", index + 1)
            } else {
                "".into()
            };
            let suffix = format!("{}-{number}", draft.suffix).trim_matches('-').into();
            drafts.push(Draft {
                family: Family::ImageValidating,
                suffix,
                body: body(check)?,
                ..draft.clone()
            });
        }
    }
    Ok(drafts)
}

fn body(check: &ImageCheck) -> Result<Vec<(&'static str, DraftValue)>> {
    let Prepared::Ready(Ok(required_signatures)) = &check.required_signatures else {
        return unsupported("the attestors have a variable");
    };
    if check.denial.is_some() || check.predicates.iter().any(|(_, conditions)| !conditions.is_empty()) {
        return unsupported("conditions on attestations are not converted");
    }
    if !check.skipped.is_empty() || required_signatures.is_empty() {
        return unsupported("an ImageValidatingPolicy needs an attestor, and cannot skip images that it matches");
    }
    let image = Var::new("reference");
    let mut attestors = Vec::new();
    let mut attestations = Vec::new();
    let mut tests = Vec::new();
    for quorum in &required_signatures.signatures {
        tests.push(is_met(quorum, &[image.expr()], &mut attestors)?);
    }
    for (predicate_type, quorums) in &required_signatures.attestations {
        let name = format!("attestation{}", attestations.len() + 1);
        for quorum in quorums {
            tests.push(is_met(
                quorum,
                &[image.expr(), Expr::ident("attestations").get(&name)],
                &mut attestors,
            )?);
        }
        let form = if attestors.iter().any(|it| !it["notary"].is_null()) {
            "referrer"
        } else {
            "intoto"
        };
        attestations.push(json!({"name": name, form: {"type": predicate_type}}));
    }
    let lists = ["containers", "initContainers", "ephemeralContainers"].map(|list| Expr::ident("images").get(list));
    let validation = vec![
        (
            "expression",
            DraftValue::Test(Expr::concat(lists).all(&image, Expr::and(tests))),
        ),
        (
            "message",
            DraftValue::fixed("An image is not signed as the policy requires."),
        ),
    ];
    let requirements =
        json!({"mutateDigest": check.mutate_digest, "verifyDigest": check.verify_digest, "required": check.required});
    let access = &required_signatures.access;
    let credentials = without_empty(
        &json!({"secrets": access.secrets, "providers": access.providers, "allowInsecureRegistry": access.insecure}),
    );
    let mut body = vec![(
        "matchImageReferences",
        DraftValue::fixed(Value::array(check.images.iter().map(|it| json!({"glob": it.as_str()})))),
    )];
    body.extend(credentials.map(|credentials| ("credentials", DraftValue::Fixed(credentials))));
    body.extend([
        ("validationConfigurations", DraftValue::Fixed(requirements)),
        ("attestors", DraftValue::fixed(attestors)),
        (
            "attestations",
            DraftValue::List(attestations.into_iter().map(DraftValue::Fixed).collect()),
        ),
        ("validations", DraftValue::List(vec![DraftValue::Map(validation)])),
    ]);
    Ok(body)
}

/// Whether enough members have signed the subject: an image, or an image and one of its attestations.
fn is_met(quorum: &Quorum, subject: &[Expr], attestors: &mut Vec<Value>) -> Result<Expr> {
    let mut signers = Vec::new();
    for member in &quorum.members {
        let Member::Signer(_, signer) = member else {
            return unsupported("nested sets of attestors are not converted");
        };
        let name = format!("attestor{}", attestors.len() + 1);
        signers.push(Expr::ident("attestors").get(&name));
        attestors.push(attestor(&name, signer)?);
    }
    let function = if subject.len() == 1 {
        "verifyImageSignatures"
    } else {
        "verifyAttestationSignatures"
    };
    let count = Expr::fallible(function, subject.iter().cloned().chain([Expr::list(signers)]));
    Ok(count.binary(">=", &Expr::literal(quorum.needed)))
}

fn attestor(
    name: &str,
    Signer {
        proof,
        trust,
        annotations,
        repository,
        ..
    }: &Signer,
) -> Result<Value> {
    let mut cosign = match proof {
        Proof::Notary { roots, timestamp_roots } => {
            let notary = json!({"certs": {"value": roots.trim()}, "tsaCerts": {"value": timestamp_roots}});
            return Ok(json!({"name": name, "notary": without_empty(&notary)}));
        }
        Proof::Key { source, hash } => {
            let field = if source.contains("-----BEGIN") { "data" } else { "kms" };
            json!({"key": {field: source.trim(), "hashAlgorithm": hash}})
        }
        Proof::Certificate { leaf, chain } => {
            json!({"certificate": {"cert": {"value": leaf}, "certChain": {"value": chain}}})
        }
        Proof::Keyless { identities, .. } if identities.contains(&Identity::default()) => {
            return unsupported("an ImageValidatingPolicy must name who signs");
        }
        Proof::Keyless {
            identities,
            roots,
            extensions,
        } => {
            let identities: Vec<_> = identities.iter().map(identity).collect();
            json!({"keyless": {"identities": identities, "roots": roots, "additionalExtensions": extensions}})
        }
    };
    cosign.set(&["annotations"], json!(annotations));
    cosign.set(&["source", "repository"], repository);
    let logs = json!({
        "url": trust.log_url,
        "rekorPubKey": trust.log_keys,
        "ctLogPubKey": trust.ct_keys,
        "tsaCertChain": trust.timestamp_chain,
        "insecureIgnoreTlog": trust.ignore_log,
        "insecureIgnoreSCT": trust.ignore_sct,
    });
    cosign.set(&["ctlog"], logs);
    Ok(json!({"name": name, "cosign": without_empty(&cosign)}))
}

/// Only a classic rule takes wildcards in a subject or an issuer.
fn identity(identity: &Identity) -> Value {
    let mut written = json!({"subjectRegExp": identity.subject_regex, "issuerRegExp": identity.issuer_regex});
    for (field, text) in [("subject", &identity.subject), ("issuer", &identity.issuer)] {
        let regex_field = format!("{field}RegExp");
        if text.contains(['*', '?']) && written[regex_field.as_str()] == "" {
            written.set(&[&regex_field], crate::term::text::regex(text, false));
        } else {
            written.set(&[field], text);
        }
    }
    written
}

/// The value without what is empty or false, if anything is left.
fn without_empty(value: &Value) -> Option<Value> {
    let kept = match value {
        Value::Array(items) => Value::array(items.iter().filter_map(without_empty)),
        Value::Object(members) => Value::object(
            members
                .iter()
                .filter_map(|(key, member)| Some((key.clone(), without_empty(member)?))),
        ),
        other => other.clone(),
    };
    let is_filled =
        !kept.text().is_empty() || kept.as_bool() == Some(true) || kept.items().len() + kept.entries().len() > 0;
    if is_filled { Some(kept) } else { None }
}

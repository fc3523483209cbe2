//! Converts a whole policy. Each rule becomes policies of its own, so that results and exceptions stay apart.

use std::cell::RefCell;

use pintle_policy::{Detail, Exception, Family, Phase, Policy, Program, Rule};
use pintle_value::Value;

use crate::draft::Draft;
use crate::findings::{Caveat, Result, Unsupported, unsupported};
use crate::rule::RuleCompiler;
use crate::{Conversion, Converted, Options, Target, controllers, document, exception, names, native};

/// Converts each rule of a ClusterPolicy, Policy or cleanup policy. Any other document gives nothing.
pub fn convert(source: &Value, options: Options<'_>) -> Vec<Conversion> {
    let Some(policy) = Policy::compile_with(source, &[], Detail::Traced).filter(|it| it.id.kind.is_classic()) else {
        return Vec::new();
    };
    let exceptions = options
        .exceptions
        .iter()
        .filter(|exception| exception::names_policy(exception, source));
    let exceptions: Vec<_> = exceptions
        .filter_map(|it| Exception::compile_with(it, Detail::Lean))
        .collect();
    let written: Vec<&Rule> = policy
        .rules
        .iter()
        .filter(|rule| !rule.derived)
        .map(AsRef::as_ref)
        .collect();
    let conversions = written.iter().map(|rule| {
        let name = names::policy_name(rule, &written, &policy);
        let result = if policy.settings.first_rule_only && written.len() > 1 {
            unsupported("with `applyRules: One` a rule depends on the results of those before it")
        } else {
            convert_rule(rule, &name, &policy, &exceptions, options)
        };
        Conversion {
            rule: rule.name.clone(),
            path: policy.path_of(rule),
            result,
        }
    });
    conversions.collect()
}

fn convert_rule(
    rule: &Rule,
    name: &str,
    policy: &Policy,
    exceptions: &[Exception],
    options: Options<'_>,
) -> Result<Converted> {
    if options.target == Target::Native && rule.action.phase() != Phase::Validate {
        return unsupported("only `validate` rules can become ValidatingAdmissionPolicies");
    }
    let caveats = RefCell::default();
    let path = policy.path_of(rule);
    let derived = policy
        .rules
        .iter()
        .filter(|other| other.derived)
        .zip(policy.autogen["rules"].items());
    let derived = derived
        .filter(|(other, _)| is_derived_from(other, rule, policy))
        .map(|(other, source)| (&**other, source));
    let variants: Vec<_> = [(rule, path.find(&policy.source).unwrap_or(Value::NULL))]
        .into_iter()
        .chain(derived)
        .collect();
    let compilers = variants.iter().map(|(rule, source)| match &rule.program {
        Program::Classic(program) => Ok(RuleCompiler {
            policy,
            rule,
            program,
            source,
            options,
            caveats: &caveats,
            has_controllers: variants.len() > 1,
        }),
        Program::Broken(cause) => unsupported(format_args!("the rule has an error: {cause}")),
        Program::Cel(_) => unsupported("the rule is not a classic one"),
    });
    let compilers = compilers.collect::<Result<Vec<_>>>()?;
    let drafts = controllers::merge(compilers.iter().map(RuleCompiler::drafts).collect::<Result<_>>()?);
    let ([compiler, ..], [_, ..]) = (compilers.as_slice(), drafts.as_slice()) else {
        return unsupported("the rule matches no request that the API server sends");
    };

    let mut documents = Vec::new();
    let mut new_exceptions = Vec::new();
    for mut draft in drafts {
        let name = names::join(name, &draft.suffix);
        let mut exemptions = exception::conditions(exceptions, &draft, compiler)?;
        // A native policy has no exceptions, and an exception to a mutation of stored objects is asked about the
        // target and not about the trigger. Both get match conditions in their place.
        if options.target == Target::Native || rule.action.phase() == Phase::MutateExisting {
            for (exception, holds) in exemptions.drain(..) {
                draft
                    .selection
                    .push((exception::condition_name(exception), holds.not()));
            }
        }
        let converted = finish(&draft, &name, policy, options.target)?;
        let new_policy = converted.first().unwrap_or(Value::NULL);
        if options.target == Target::Native {
            caveats.borrow_mut().extend(native::check_dialect(new_policy)?);
        }
        for (exception, holds) in &exemptions {
            if exception::namespace(exception, new_policy) != exception.source.namespace() {
                caveats.borrow_mut().insert(Caveat::ExceptionMoved);
            }
            new_exceptions.push(exception::document(exception, holds, new_policy));
        }
        documents.extend(converted);
    }
    documents.extend(new_exceptions);
    let caveats = caveats.borrow().iter().cloned().collect();
    Ok(Converted { documents, caveats })
}

/// Compares where the two are written, since autogen shortens a name that its prefix makes too long.
fn is_derived_from(derived: &Rule, rule: &Rule, policy: &Policy) -> bool {
    match (&derived.program, &rule.program) {
        (Program::Classic(derived), Program::Classic(written)) if derived.at.path().is_some() => {
            derived.at.path() == written.at.path()
        }
        _ => policy.path_of(derived) == policy.path_of(rule),
    }
}

/// The documents of a draft, if they compile.
fn finish(draft: &Draft, name: &str, original: &Policy, target: Target) -> Result<Vec<Value>> {
    let draft = draft.with_repeats_named();
    let documents = match target {
        Target::Cel => vec![document::kyverno(&draft, name, original)],
        Target::Native => native::documents(&draft, name, original)?,
    };
    let (policy, bindings) = documents.split_first().unwrap_or((Value::NULL, &[]));
    let problems = Policy::compile_bound(policy, bindings)
        .map(|compiled| compiled.problems)
        .unwrap_or_default();
    let Some(problem) = problems.errors().next() else {
        return Ok(documents);
    };
    let first_line = problem.message.lines().next().unwrap_or_default();
    let cause = first_line
        .splitn(3, ": ")
        .last()
        .unwrap_or_default()
        .trim_end_matches(" (in container '')");
    let reason = match (target, draft.family) {
        (Target::Native, Family::Validating) => format!("it needs more than the API server's CEL has: {cause}"),
        _ => format!("its CEL form does not compile: {}: {}", problem.path, problem.message),
    };
    Err(Unsupported { path: None, reason })
}

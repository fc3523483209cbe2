//! A whole policy: each of its rules becomes policies of its own, so that results and exceptions stay apart.

use std::cell::RefCell;

use pintle_policy::{Detail, Exception, Family, Phase, Policy, Program, Rule};
use pintle_value::Value;

use crate::draft::Draft;
use crate::findings::{Result, Unsupported, unsupported};
use crate::rule::Unit;
use crate::{Conversion, Converted, Options, Target, controllers, document, exception};

/// Names end up in labels.
const MAX_NAME: usize = 63;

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
        let name = name_of(rule, &written, &policy);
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

fn name_of(rule: &Rule, written: &[&Rule], policy: &Policy) -> String {
    let name = &policy.id.name;
    if written.len() == 1 {
        return name.to_string();
    }
    // Mutating policies run in the order of their names.
    let mutations: Vec<_> = written
        .iter()
        .filter(|it| it.action.phase() == Phase::Mutate)
        .map(|it| slug(&it.name))
        .collect();
    let own = slug(&rule.name);
    let is_ambiguous = written.iter().filter(|other| slug(&other.name) == own).count() > 1;
    let is_out_of_order =
        rule.action.phase() == Phase::Mutate && (!mutations.is_sorted() || name.len() + own.len() >= MAX_NAME);
    let needs_number = is_ambiguous || (is_out_of_order && mutations.len() > 1);
    if !needs_number {
        return format!("{name}-{own}");
    }
    let position = written
        .iter()
        .position(|other| other.name == rule.name)
        .unwrap_or_default()
        + 1;
    let width = written.len().to_string().len();
    format!("{}-{position:0width$}-{own}", start_of(name, MAX_NAME - 16))
}

fn slug(name: &str) -> String {
    let words = name
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn start_of(name: &str, length: usize) -> &str {
    name.get(..length).unwrap_or(name).trim_end_matches(['-', '.'])
}

/// Joins the parts of a name. One that is too long ends in a hash of the whole.
pub(crate) fn joined(stem: &str, suffix: &str) -> String {
    let name = if suffix.is_empty() {
        stem.to_owned()
    } else {
        format!("{stem}-{suffix}")
    };
    if name.len() <= MAX_NAME {
        return name;
    }
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("{}-{hash:08x}", start_of(&name, MAX_NAME - 9))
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
    let units = variants.iter().map(|(rule, source)| match &rule.program {
        Program::Classic(program) => Ok(Unit {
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
    let units = units.collect::<Result<Vec<_>>>()?;
    let drafts = controllers::merge(units.iter().map(Unit::drafts).collect::<Result<_>>()?);
    let Some(unit) = units.first().filter(|_| !drafts.is_empty()) else {
        return unsupported("the rule matches no request that the API server sends");
    };

    let (mut documents, mut companions) = (Vec::new(), Vec::new());
    for mut draft in drafts {
        let name = joined(name, &draft.suffix);
        let exemptions = exception::conditions(exceptions, &draft, unit)?;
        // These have no exceptions, or ask them about the target and not about the trigger.
        if options.target == Target::Native || rule.action.phase() == Phase::MutateExisting {
            draft.selection.extend(
                exemptions
                    .iter()
                    .map(|(exception, holds)| (exception::condition_name(exception), holds.not())),
            );
            documents.extend(finish(&draft, &name, policy, options.target)?);
            continue;
        }
        let converted = finish(&draft, &name, policy, options.target)?;
        let own = converted.first().unwrap_or(Value::NULL);
        companions.extend(
            exemptions
                .iter()
                .map(|(exception, holds)| exception::document(exception, holds, own)),
        );
        documents.extend(converted);
    }
    documents.extend(companions);
    let caveats = caveats.borrow().iter().cloned().collect();
    Ok(Converted { documents, caveats })
}

/// Autogen shortens a name that its prefix makes too long.
fn is_derived_from(derived: &Rule, rule: &Rule, policy: &Policy) -> bool {
    let place = |rule: &Rule| {
        if let Program::Classic(program) = &rule.program {
            program.at.path().cloned()
        } else {
            None
        }
    };
    place(derived).map_or_else(
        || policy.path_of(derived) == policy.path_of(rule),
        |own| Some(own) == place(rule),
    )
}

/// The documents of a draft, if they compile.
fn finish(draft: &Draft, name: &str, original: &Policy, target: Target) -> Result<Vec<Value>> {
    let documents = match target {
        Target::Cel => vec![document::kyverno(draft, name, original)],
        Target::Native => document::native(draft, name, original)?.into(),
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

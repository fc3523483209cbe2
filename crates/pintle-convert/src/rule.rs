//! Compiles what all rules have (`match`, `exclude`, preconditions), and hands the body to the module for its kind.

use std::cell::RefCell;
use std::collections::BTreeSet;

use pintle_policy::classic::{Body, Program};
use pintle_policy::matcher::{ApiType, Matcher};
use pintle_policy::{Action, Actions, Enforcement, Family, Policy, Rule};
use pintle_schema::Type;
use pintle_value::{Str, Value};

use crate::cel::Expr;
use crate::draft::{Draft, DraftValue};
use crate::findings::{Caveat, Result, at, unsupported};
use crate::invocation::Invocations;
use crate::matching::{Matching, common_selector};
use crate::scope::is_same_resource;
use crate::scope::{RuleInfo, Scope, all_in_order, context, request};
use crate::triggers::{self, Triggers};
use crate::{Options, generate, mutate, validate, verify_images};

/// One rule, as it is written or as autogen has derived it, with all that compiling it needs.
#[derive(Clone, Copy)]
pub(crate) struct RuleCompiler<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) rule: &'a Rule,
    pub(crate) program: &'a Program,
    /// The rule as it is written, or as autogen has derived it.
    pub(crate) source: &'a Value,
    pub(crate) options: Options<'a>,
    pub(crate) caveats: &'a RefCell<BTreeSet<Caveat>>,
    /// Whether its expressions are to serve for Pod templates too.
    pub(crate) has_controllers: bool,
}

impl<'a> RuleCompiler<'a> {
    pub(crate) fn info(&self, triggers: &Triggers) -> RuleInfo<'a> {
        let mut types: Vec<ApiType> = triggers.iter().map(|(api, _)| api.clone()).collect();
        types.dedup();
        let mut object_type = types.iter().map(Type::of).reduce(Type::union).unwrap_or(Type::Unknown);
        // The same expressions will read a Pod template, in which fewer fields are required.
        if self.has_controllers && !self.rule.derived {
            object_type = object_type.union(Type::Struct(vec!["core.v1.PodTemplateSpec"]));
        }
        RuleInfo {
            known_types: self.options.types,
            policy_namespace: &self.policy.id.namespace,
            object_type,
            types,
            invocations: triggers.iter().map(|(_, invocation)| *invocation).collect(),
            has_targets: matches!(self.program.body, Body::MutateExisting(..)),
            has_extractors: !self.program.extractors.is_empty(),
            is_cleanup: matches!(self.program.body, Body::Delete),
            caveats: self.caveats,
            error_sources: RefCell::default(),
        }
    }

    /// The scope of the rule's preconditions and body.
    pub(crate) fn scope<'s>(&self, info: &'s RuleInfo<'s>) -> Scope<'s> {
        let scope = Scope::new(info);
        let scope = if info.is_cleanup {
            scope.with("target", request::object_or_old(&scope))
        } else {
            scope
        };
        context::define(&scope, &self.program.gate.context)
    }

    /// What a matcher asks of the triggers, besides their type and operation.
    pub(crate) fn condition(&self, matcher: &Matcher, triggers: &Triggers, matching: &Matching<'_>) -> Result<Expr> {
        let cases = triggers.iter().map(|(api, invocation)| {
            Ok((
                api,
                invocation.operation(),
                matching.remaining_condition(matcher, api, invocation.operation())?,
            ))
        });
        Ok(Matching::combine(&cases.collect::<Result<Vec<_>>>()?))
    }

    /// The policies that the rule becomes. There are none if it matches nothing.
    pub(crate) fn drafts(&self) -> Result<Vec<Draft>> {
        let triggers = triggers::of(self)?;
        if triggers.is_empty() {
            return Ok(Vec::new());
        }
        let info = self.info(&triggers);
        let scope = self.scope(&info);
        let is_known =
            |api: &ApiType| api.plural == "*" || self.options.types.iter().any(|it| is_same_resource(it, api));
        for api in info.types.iter().filter(|api| !is_known(api)) {
            scope.note(Caveat::UnknownKind(api.kind.clone()));
        }

        let namespace_selector = common_selector(&self.rule.matcher, &info.types, self.options.types);
        let matching = Matching {
            scope: &scope,
            assumed: namespace_selector.as_ref(),
        };
        let mut selection = vec![(
            "match".into(),
            self.condition(&self.rule.matcher, &triggers, &matching)?,
        )];
        let webhook = self.policy.settings.webhook_conditions.iter();
        selection.extend(webhook.map(|it| (it["name"].text().into(), Expr::source(it["expression"].text()))));
        let operations = |api: &ApiType| {
            triggers
                .iter()
                .filter(|(own, _)| own == api)
                .map(|(_, invocation)| *invocation)
                .collect::<Invocations>()
                .operations()
        };
        let draft = Draft {
            family: Family::Validating,
            suffix: Str::default(),
            settings: Value::Null,
            resources: info
                .types
                .iter()
                .map(|api| (api.clone(), operations(api), self.rule.name.clone()))
                .collect(),
            namespace_selector: namespace_selector.clone(),
            selection,
            conditions: Vec::new(),
            variables: Vec::new(),
            body: Vec::new(),
        };
        let preconditions = scope.clauses(&self.program.gate.preconditions)?;
        let drafts = match (&self.program.body, &self.rule.action) {
            (Body::Validate(rule), Action::Validate(enforcement)) => {
                let enforced = self.by_action(enforcement, draft, &triggers, &matching)?;
                enforced
                    .into_iter()
                    .map(|draft| validate::draft(rule, draft, &preconditions, self, &scope))
                    .collect()
            }
            (Body::VerifyImages(checks), Action::VerifyImages(enforcement)) => {
                let enforced = self.by_action(enforcement, draft, &triggers, &matching)?;
                verify_images::drafts(checks, enforced, &preconditions, &scope)
            }
            (Body::Mutate(mutation), _) => {
                mutate::draft(mutation, draft, &preconditions, self, &scope).map(|it| vec![it])
            }
            (Body::MutateExisting(targets, mutation), Action::MutateExisting(settings)) => mutate::targets::drafts(
                targets,
                mutation,
                settings,
                &mutate::with_preconditions(draft, &preconditions),
                &scope,
            ),
            (Body::Generate(rule), Action::Generate(generation)) => {
                generate::draft(rule, generation, draft, &preconditions, &scope).map(|it| vec![it])
            }
            (_, Action::Delete(_)) => Ok(vec![cleanup(draft, &preconditions, &self.policy.source["spec"])]),
            _ => unsupported("the rule's body is not of its kind"),
        };
        at(&self.program.at, drafts)
    }

    /// One draft for each action that the rule has somewhere, with the condition under which it does.
    fn by_action(
        &self,
        enforcement: &Enforcement,
        draft: Draft,
        triggers: &Triggers,
        matching: &Matching<'_>,
    ) -> Result<Vec<Draft>> {
        let overrides = enforcement
            .overrides
            .iter()
            .map(|(matcher, actions)| Ok((self.condition(matcher, triggers, matching)?, *actions)));
        let overrides = overrides.collect::<Result<Vec<_>>>()?;
        let audit: &[&str] = if self.policy.settings.emit_warning {
            &["Audit", "Warn"]
        } else {
            &["Audit"]
        };
        let mut drafts = Vec::new();
        for (action, suffix, names) in [(Actions::DENY, "deny", &["Deny"][..]), (Actions::AUDIT, "audit", audit)] {
            let is_own = |actions: Actions| Expr::literal(actions == action);
            let applies = overrides
                .iter()
                .rfold(is_own(enforcement.actions), |later, (holds, actions)| {
                    holds.choose(&is_own(*actions), &later)
                });
            if !applies.is(false) {
                let mut draft = Draft {
                    suffix: if applies.is(true) { "" } else { suffix }.into(),
                    ..draft.clone()
                };
                draft
                    .settings
                    .set(&["validationActions"], Value::array(names.iter().copied()));
                draft.selection.push(("namespaces".into(), applies));
                drafts.push(draft);
            }
        }
        Ok(drafts)
    }
}

fn cleanup(mut draft: Draft, conditions: &[Expr], spec: &Value) -> Draft {
    for field in ["schedule", "deletionPropagationPolicy"]
        .into_iter()
        .filter(|field| !spec[*field].is_null())
    {
        draft.settings.set(&[field], &spec[field]);
    }
    let mut all = std::mem::take(&mut draft.selection);
    all.push(("conditions".into(), all_in_order(conditions)));
    Draft {
        family: Family::Deleting,
        body: vec![("conditions", DraftValue::conditions(&all).map(&Expr::inlined))],
        ..draft
    }
}

//! One compiled rule, written or derived: where it applies, and the draft that its kind of work becomes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use pintle_policy::classic::{Body, Program};
use pintle_policy::matcher::{ApiType, Matcher, Operation, Operations};
use pintle_policy::{Action, Family, Policy, Rule};
use pintle_schema::{Type, operations_of, resolve};
use pintle_value::{Str, Value};

use crate::cel::{Expr, Op};
use crate::draft::{Draft, Tree};
use crate::findings::{Caveat, Result, at, unsupported};
use crate::matching::{Matching, common_selector};
use crate::occasions::{Occasion, Occasions};
use crate::request::is_same_resource;
use crate::scope::{Scope, Setting, in_turn};
use crate::{Options, generate, mutate, validate, verify_images};

#[derive(Clone, Copy)]
pub(crate) struct Unit<'a> {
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

/// A guard of up to so many nodes is clearer without a name.
const SHORT: usize = 12;

/// The types and occasions on which a rule can do something.
pub(crate) type Triggers = Vec<(ApiType, Occasion)>;

impl<'a> Unit<'a> {
    pub(crate) fn setting(&self, triggers: &Triggers) -> Setting<'a> {
        let mut types: Vec<ApiType> = triggers.iter().map(|(api, _)| api.clone()).collect();
        types.dedup();
        let template =
            (self.has_controllers && !self.rule.derived).then(|| Type::Struct(vec!["core.v1.PodTemplateSpec"]));
        Setting {
            known_types: self.options.types,
            home: &self.policy.id.namespace,
            object_type: types
                .iter()
                .map(Type::of)
                .chain(template)
                .reduce(Type::union)
                .unwrap_or(Type::Unknown),
            types,
            occasions: triggers.iter().map(|(_, occasion)| *occasion).collect(),
            has_targets: matches!(self.program.body, Body::MutateExisting(..)),
            has_extractors: !self.program.extractors.is_empty(),
            is_cleanup: matches!(self.program.body, Body::Delete),
            caveats: self.caveats,
            faults: RefCell::default(),
        }
    }

    /// The scope of the rule's preconditions and body.
    fn scope<'s>(&self, setting: &'s Setting<'s>) -> Scope<'s> {
        let scope = Scope::new(setting);
        let scope = if setting.is_cleanup {
            scope.with("target", scope.subject())
        } else {
            scope
        };
        scope.with_context(&self.program.gate.context)
    }

    /// What the rule's webhook, or its background work, would be given.
    fn candidates(&self) -> Result<Triggers> {
        let writes = Operations::CREATE | Operations::UPDATE;
        let (by_default, at_most, runs_on_existing) = match &self.rule.action {
            Action::Validate(_) => (Operations::all(), Operations::all(), false),
            Action::Mutate { .. } | Action::VerifyImages(_) => (writes, writes, false),
            Action::MutateExisting(retrofit) => (!Operations::DELETE, Operations::all(), retrofit.on_policy_update),
            Action::Generate(generation) => (!Operations::DELETE, Operations::all(), generation.existing),
            Action::Delete(_) => (Operations::CREATE, Operations::CREATE, false),
        };
        let mut candidates = Triggers::new();
        for coverage in self.rule.matcher.coverage() {
            for api in resolve(&coverage.types, self.options.types) {
                let parts = [&api.group, &api.version, &api.plural, &api.subresource];
                if parts.iter().any(|part| *part != "*" && part.contains(['*', '?'])) {
                    return unsupported(format_args!(
                        "a resource rule cannot have the wildcard in {}",
                        coverage.types
                    ));
                }
                let operations = coverage.operations.unwrap_or(by_default) & at_most & operations_of(&api);
                let existing = (runs_on_existing && operations.has(Operation::Create)).then_some(Occasion::Existing);
                for occasion in operations.members().map(Occasion::Request).chain(existing) {
                    if !candidates.contains(&(api.clone(), occasion)) {
                        candidates.push((api.clone(), occasion));
                    }
                }
            }
        }
        Ok(candidates)
    }

    /// Whether the rule surely does nothing on one occasion, whatever the object.
    fn is_inert(&self, triggers: &Triggers, occasion: Occasion) -> bool {
        let unheard = RefCell::default();
        let setting = Setting {
            occasions: [occasion].into_iter().collect(),
            caveats: &unheard,
            ..self.setting(triggers)
        };
        let scope = self.scope(&setting);
        let Ok(preconditions) = scope.conditions(&self.program.gate.preconditions) else {
            return false;
        };
        match &self.program.body {
            _ if preconditions.is(false) => true,
            // A pass is worth a result if there is an object to report on.
            Body::Validate(rule) if occasion.operation() == Operation::Delete && !preconditions.can_fail() => {
                validate::holds(&rule.check, &scope.object(), &scope).is_ok_and(|holds| holds.is(true))
            }
            _ => false,
        }
    }

    fn triggers(&self) -> Result<Triggers> {
        let candidates = self.candidates()?;
        let setting = self.setting(&candidates);
        let matching = Matching {
            scope: &Scope::new(&setting),
            assumed: None,
        };
        let mut matched = Triggers::new();
        for (api, occasion) in candidates {
            if !matching
                .residue(&self.rule.matcher, &api, occasion.operation())?
                .is(false)
            {
                matched.push((api, occasion));
            }
        }
        let inert: Vec<_> = setting
            .occasions
            .iter()
            .filter(|occasion| self.is_inert(&matched, *occasion))
            .collect();
        if !matched.iter().all(|(_, occasion)| inert.contains(occasion)) {
            matched.retain(|(_, occasion)| !inert.contains(occasion));
        }
        Ok(matched)
    }

    /// What a matcher asks of the triggers, besides their type and operation.
    pub(crate) fn condition(&self, matcher: &Matcher, triggers: &Triggers, matching: &Matching<'_>) -> Result<Expr> {
        let cases = triggers.iter().map(|(api, occasion)| {
            Ok((
                api,
                occasion.operation(),
                matching.residue(matcher, api, occasion.operation())?,
            ))
        });
        Ok(Matching::combine(&cases.collect::<Result<Vec<_>>>()?))
    }

    /// No draft if the rule matches nothing.
    pub(crate) fn drafts(&self) -> Result<Vec<Draft>> {
        let triggers = self.triggers()?;
        if triggers.is_empty() {
            return Ok(Vec::new());
        }
        let setting = self.setting(&triggers);
        let scope = self.scope(&setting);
        let is_known =
            |api: &ApiType| api.plural == "*" || self.options.types.iter().any(|it| is_same_resource(it, api));
        setting
            .types
            .iter()
            .filter(|api| !is_known(api))
            .for_each(|api| scope.note(Caveat::UnknownKind(api.kind.clone())));

        let namespace_selector = common_selector(&self.rule.matcher, &setting.types, self.options.types);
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
                .map(|(_, occasion)| *occasion)
                .collect::<Occasions>()
                .operations()
        };
        let draft = Draft {
            family: Family::Validating,
            suffix: Str::default(),
            settings: Value::Null,
            resources: setting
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
            (Body::MutateExisting(targets, mutation), Action::MutateExisting(retrofit)) => mutate::targets::drafts(
                targets,
                mutation,
                retrofit,
                &mutate::gated(draft, &preconditions),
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
        enforcement: &pintle_policy::Enforcement,
        draft: Draft,
        triggers: &Triggers,
        matching: &Matching<'_>,
    ) -> Result<Vec<Draft>> {
        use pintle_policy::Actions;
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

impl Draft {
    /// Makes match conditions of the preconditions that can be, and gives the rest as a guard for the body.
    ///
    /// The API server evaluates match conditions before it calls the webhook. It has no Namespace to give them, and
    /// refuses the request if one gives an error, which is right only if the rule would refuse it too.
    pub(crate) fn gate(&mut self, preconditions: &[Expr], errors_refuse: bool) -> Expr {
        let reads_namespace = |test: &Expr| test.any(&|node| *node == Expr::ident("namespaceObject"));
        let looks_up =
            |test: &Expr| test.any(&|node| matches!(node.parts(), (Op::Call(call), _) if call.name.contains('.')));
        let (kept, selection): (Vec<_>, Vec<_>) = self
            .selection
            .drain(..)
            .partition(|(_, test)| reads_namespace(test) || looks_up(test));
        self.selection = selection;
        let is_movable = |test: &&Expr| !test.can_fail() || (errors_refuse && kept.is_empty() && !looks_up(test));
        let (moved, rest) = preconditions.split_at(preconditions.iter().take_while(is_movable).count());
        self.conditions.push(("preconditions".into(), in_turn(moved)));
        let guard = in_turn(
            &kept
                .into_iter()
                .map(|(_, test)| test)
                .chain(rest.iter().cloned())
                .collect::<Vec<_>>(),
        );
        if guard.size() > SHORT {
            guard.named("applies")
        } else {
            guard
        }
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
    all.push(("conditions".into(), in_turn(conditions)));
    Draft {
        family: Family::Deleting,
        body: vec![("conditions", Tree::conditions(&all).map(&Expr::inlined))],
        ..draft
    }
}

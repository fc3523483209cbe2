//! `pintle plan`: what it prints for files, and that a real cluster then does what it said.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;

use pintle_sandbox::Sandbox;
use pintle_value::{Value, json, yaml};

use super::{Workspace, transcripts};
use crate::{EXAMPLES, PINTLE};

transcripts! {
    plan_shows_what_policies_would_write: "
        pintle plan plan/classic.yaml -r plan/objects.yaml
        pintle plan plan/cel.yaml -r plan/objects.yaml
        pintle plan plan/cel.yaml -r plan/objects.yaml -r plan/cel.yaml
        sed 's/level: low/level: high/' plan/cel.yaml | pintle plan - -r plan/objects.yaml -r plan/cel.yaml
        pintle plan --delete plan/cel.yaml -r plan/objects.yaml -r plan/cel.yaml
        pintle plan plan/cleanup.yaml -r plan/objects.yaml
    ";
    plan_follows_a_change_through_policies: "
        pintle plan --change plan/rotated.yaml -r plan/objects.yaml -r plan/classic.yaml
        pintle plan --delete plan/rotated.yaml -r plan/objects.yaml -r plan/classic.yaml -o json
        pintle plan plan/classic.yaml -r plan/objects.yaml -r plan/no-secrets.yaml | grep -A2 fail
    ";
    plan_shows_what_admission_would_say: "
        pintle plan plan/checks.yaml -r plan/objects.yaml
        pintle plan plan/exception.yaml -r plan/objects.yaml -r plan/checks.yaml
        pintle plan --delete plan/checks.yaml -r plan/objects.yaml -r plan/checks.yaml
        pintle plan --change plan/objects.yaml -r plan/checks.yaml
        sed 's/kinds: .Namespace./kinds: [Pod]/' plan/classic.yaml | pintle plan - -r plan/objects.yaml -r plan/classic.yaml
    ";
    plan_masks_what_rules_take_from_secrets: "
        pintle plan plan/leaks.yaml -r plan/objects.yaml
    ";
    plan_groups_what_is_alike: r#"
        for n in $(seq 12); do echo "---"; echo "{apiVersion: v1, kind: Namespace, metadata: {name: team-x$n, labels: {tenant: 'true'}}}"; done >more.yaml
        pintle plan plan/classic.yaml -r plan/objects.yaml -r more.yaml
        pintle plan plan/classic.yaml -r plan/objects.yaml -r more.yaml --all | grep -c '^  create Secret'
        sed 's,kyverno.io/v1$,kyverno.io/v1beta1,' plan/cel.yaml >stored.yaml; pintle plan plan/cel.yaml -r plan/objects.yaml -r stored.yaml
    "#;
    plan_refuses_bad_input: "
        pintle plan
        pintle plan plan/objects.yaml -r plan/objects.yaml
        pintle plan plan/absent.yaml -r plan/objects.yaml
        pintle plan plan/cel.yaml -r /dev/null
        pintle plan - -r -
        sed 's/request.namespace }}/request.namespace | }}/' plan/classic.yaml | pintle plan - -r plan/objects.yaml
        pintle plan --delete plan/exception.yaml -r plan/objects.yaml
        echo '{apiVersion: v1, kind: Secret}' | pintle plan --change - -r plan/objects.yaml
        pintle plan plan/cel.yaml --kubeconfig absent
    ";
}

fn workspace_with_examples() -> Workspace {
    let workspace = Workspace::new();
    symlink(EXAMPLES, workspace.0.path().join("examples")).unwrap();
    workspace
}

#[test]
fn the_examples_in_the_docs_print_what_they_show() {
    let workspace = workspace_with_examples();
    let examples: Vec<_> = include_str!("../../../../../docs/plan.md")
        .split("```console\n$ ")
        .skip(1)
        .collect();
    assert_eq!(examples.len(), 2);
    for example in examples {
        let (line, shown) = example.split_once("```").unwrap().0.split_once('\n').unwrap();
        assert_eq!(workspace.run(line).trim_end(), format!("{shown}[exit 2]"));
    }
}

#[test]
fn it_names_what_annotations_would_roll_and_when() {
    let change =
        "echo '{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: new}}'";
    let printed = Workspace::new().run(&format!("{change} | pintle plan --change - -r plan/annotated.yaml"));
    for expected in [
        "These workloads would roll:\n  Deployment shop/first\n\n",
        "StatefulSet shop/nightly: the restart waits for its window, which opens at 20",
        "-02-29T02:00:00Z\n  Deployment shop/second: the restart waits for its turn in the staged rollout of Secret shop/db\n",
        "name: STAKATER_DB_SECRET\n      +          value: '***'",
        "Plan: 1 to update, 1 to roll, 2 to roll later",
    ] {
        assert!(printed.contains(expected), "no {expected:?} in:\n{printed}");
    }
}

#[test]
fn a_rule_that_writes_the_time_rolls_its_target_again() {
    let workspace = workspace_with_examples();
    workspace.run(
        "mkdir timed; cp examples/restart/*.yaml timed; sed -i 's/random(.*)/time_now_utc()/; s/.UPDATE./[CREATE, UPDATE]/' timed/*",
    );
    assert_eq!(
        workspace.run("grep -c 'time_now_utc\\|CREATE' timed/policy.yaml"),
        "2\n"
    );
    let printed = workspace.run("pintle plan --change examples/plan/rotated.yaml -r timed -o json");
    let plan = json::parse(printed.trim_end_matches("[exit 2]\n")).unwrap();
    assert_eq!(plan["rollouts"][0]["name"], "checkout", "{plan:#}");
}

/// Objects by `Kind namespace/name`.
type State = BTreeMap<String, Value>;

struct Trial {
    sandbox: Sandbox,
    workspace: Workspace,
}

impl Trial {
    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.workspace.0.path().join("plan").join(name)).unwrap()
    }

    /// What the policies could write, without what Kubernetes' controllers do.
    fn state(&self) -> State {
        let lists = ["/api/v1/secrets", "/api/v1/configmaps", "/apis/apps/v1/deployments"].map(|path| {
            let list = self.sandbox.call("GET", path, None).unwrap();
            let kind = list.kind().trim_end_matches("List");
            let ours = list["items"]
                .items()
                .iter()
                .filter(|it| it.namespace().starts_with("team-"));
            let content = |it: &Value| json!({"labels": it.labels(), "data": it["data"], "spec": it["spec"]});
            let named = ours.filter(|it| it.name() != "kube-root-ca.crt");
            named
                .map(|it| (format!("{kind} {}/{}", it.namespace(), it.name()), content(it)))
                .collect::<Vec<_>>()
        });
        lists.into_iter().flatten().collect()
    }

    fn plan(&self, arguments: &str) -> Value {
        let before = self.state();
        let kubeconfig = self.sandbox.kubeconfig().display();
        let line = format!("cd plan; pintle plan {arguments} -o json --kubeconfig {kubeconfig}");
        let output = self.workspace.shell(&line).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(
            json::parse(&printed).is_ok() && !printed.contains("-token"),
            "{printed}"
        );
        let plan = json::parse(&printed).unwrap();
        assert_eq!(
            output.status.code(),
            Some(if plan["wouldChange"] == Value::Bool(true) { 2 } else { 0 })
        );
        assert_eq!(self.state(), before, "the plan wrote something");
        plan
    }

    /// Plans a step, adds the roles that the plan asks for, takes the step, and waits until the cluster has made the
    /// planned changes and no others. Gives the plan in brief.
    fn step(&self, flag: &str, file: &str) -> String {
        let before = self.state();
        let plan = self.plan(&format!("{flag} {file}"));
        plan["missingRights"]
            .items()
            .iter()
            .for_each(|role| _ = self.sandbox.load(&role.to_string()).unwrap());
        match flag {
            "--delete" => self
                .sandbox
                .run("kubectl", &["delete", "--filename=-"], &self.file(file))
                .unwrap(),
            _ => self.sandbox.load(&self.file(file)).unwrap(),
        };
        let changes = plan["changes"].items();
        let planned: BTreeSet<_> = changes
            .iter()
            .map(|it| format!("{} {}", it["action"].text(), name(it)))
            .collect();
        let is_done = || Ok(differences(&before, &self.state()) == planned);
        self.sandbox
            .wait(&format!("{planned:?} after {flag} {file}"), is_done)
            .unwrap();
        let requests = "/apis/kyverno.io/v2/namespaces/kyverno/updaterequests";
        self.sandbox
            .wait_for(requests, |list| list["items"].items().is_empty())
            .unwrap();

        let after = self.state();
        assert_eq!(differences(&before, &after), planned);
        for change in changes.iter().filter(|change| change["action"] == "update") {
            let [old, new] = [&before, &after].map(|state| yaml::to_string(&state[&name(change)]));
            for line in change["diff"]
                .text()
                .lines()
                .filter(|line| line.starts_with(['+', '-']))
            {
                let side = if line.starts_with('+') { &new } else { &old };
                let text = line.trim_start_matches(['+', '-']);
                let unmasked = text.split("***").next().unwrap().trim_matches([' ', '\'', '"']);
                assert!(side.contains(unmasked), "no {line:?} in:\n{side}");
            }
        }
        let is_rolled = |(name, now): &(&String, &Value)| {
            let is_paused = !now["spec"]["paused"].is_null();
            !is_paused
                && before
                    .get(*name)
                    .is_some_and(|was| was["spec"]["template"] != now["spec"]["template"])
        };
        let rolled: Vec<_> = after.iter().filter(is_rolled).map(|(name, _)| name.clone()).collect();
        let rollouts = plan["rollouts"].items().iter().map(|id| name(&json!({"object": id})));
        assert_eq!(rollouts.collect::<Vec<_>>(), rolled);
        let roles: Vec<_> = plan["missingRights"].items().iter().map(Value::name).collect();
        let command = format!("plan {flag} {file}").replace("  ", " ");
        format!("{command}\n  changes {planned:?}\n  rolls {rolled:?}\n  roles {roles:?}\n")
    }
}

fn name(entry: &Value) -> String {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|key| entry["object"][key].text());
    format!("{kind} {namespace}/{name}")
}

fn differences(before: &State, after: &State) -> BTreeSet<String> {
    let changed = before
        .keys()
        .chain(after.keys())
        .filter(|name| before.get(*name) != after.get(*name));
    let verb = |name| match (before.get(name), after.get(name)) {
        (None, _) => "create",
        (_, None) => "delete",
        _ => "update",
    };
    changed.map(|name| format!("{} {name}", verb(name))).collect()
}

#[test]
fn a_cluster_does_what_was_planned() {
    let trial = Trial {
        sandbox: Sandbox::start().unwrap(),
        workspace: Workspace::new(),
    };
    let _replica = trial.sandbox.replica(PINTLE, &[]).unwrap();
    trial.sandbox.load(&trial.file("objects.yaml")).unwrap();
    let edited = trial.file("cel.yaml").replace("level: low", "level: high");
    fs::write(trial.workspace.0.path().join("plan/edited.yaml"), edited).unwrap();

    let mut story = trial.step("", "classic.yaml");
    let again = trial.plan("classic.yaml --change objects.yaml");
    assert!(
        again["requested"].items().iter().all(|it| it["action"] == "keep"),
        "{again:#}"
    );
    assert_eq!(again["wouldChange"], Value::Bool(false), "{again:#}");
    story += &trial.step("--change", "rotated.yaml");
    story += &trial.step("", "cel.yaml");
    let again = trial.plan("cel.yaml");
    assert!(
        again["requested"].items().iter().all(|it| it["action"] == "keep"),
        "{again:#}"
    );
    story += &trial.step("", "edited.yaml");
    story += &trial.step("--delete", "edited.yaml");

    let refused: Vec<_> = trial.plan("checks.yaml")["refused"].items().iter().map(name).collect();
    trial.sandbox.load(&trial.file("checks.yaml")).unwrap();
    let objects = yaml::parse_all(&trial.file("objects.yaml")).unwrap();
    let is_refused = |it: &&Value| {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments?dryRun=All", it.namespace());
        it.kind() == "Deployment"
            && trial
                .sandbox
                .call("POST", &path, Some(it))
                .unwrap_err()
                .to_string()
                .contains("denied")
    };
    let denied = || {
        objects
            .iter()
            .filter(is_refused)
            .map(|it| format!("Deployment {}/{}", it.namespace(), it.name()))
    };
    trial
        .sandbox
        .wait("the planned refusals", || Ok(denied().eq(refused.iter().cloned())))
        .unwrap();
    story += &format!("checks.yaml\n  refuses {refused:?}\n");

    story += &trial.step("", "cleanup.yaml");
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(story);
    });
}

#[test]
fn a_full_quota_is_foreseen() {
    let trial = Trial {
        sandbox: Sandbox::start().unwrap(),
        workspace: Workspace::new(),
    };
    trial.sandbox.load(&trial.file("objects.yaml")).unwrap();
    let quota = "/api/v1/namespaces/team-b/resourcequotas";
    let limits = json!({"hard": {"secrets": "0"}, "used": {"secrets": "0"}});
    let full = json!({"metadata": {"name": "full"}, "spec": {"hard": limits["hard"]}});
    trial.sandbox.call("POST", quota, Some(&full)).unwrap();
    trial
        .sandbox
        .call(
            "PATCH",
            &format!("{quota}/full/status"),
            Some(&json!({"status": limits})),
        )
        .unwrap();
    trial
        .sandbox
        .wait("the refusal", || {
            Ok(!trial.plan("classic.yaml")["refused"].items().is_empty())
        })
        .unwrap();

    let plan = trial.plan("classic.yaml");
    let names = |list: &str| plan[list].items().iter().map(name).collect::<Vec<_>>();
    assert_eq!(names("refused"), ["Secret team-b/registry"]);
    assert!(
        plan["refused"][0]["message"]
            .text()
            .contains("exceeded quota: full, requested: secrets="),
        "{plan:#}"
    );
    assert!(
        names("changes").contains(&"Secret team-a/registry".into()) && !names("changes").contains(&names("refused")[0])
    );
}

//! Generated expressions give the same result, or an error, here and in a real kube-apiserver.

use std::collections::BTreeMap;

use pintle_cel::{Libraries, Offline};
use pintle_sandbox::ControlPlane;
use pintle_value::{Value, json};

const POLICIES: usize = 500;
/// The server cuts a request's warnings short past 4 KiB in all.
const CASES_PER_POLICY: usize = 6;
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

struct Grammar {
    rules: BTreeMap<&'static str, Vec<String>>,
    random: fastrand::Rng,
}

impl Grammar {
    fn new(seed: u64) -> Self {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        let lines = include_str!("fixtures/grammar.txt")
            .lines()
            .filter(|line| !line.starts_with("//"));
        for (sort, form) in lines.filter_map(|line| line.split_once(' ')) {
            match form.strip_prefix("in \"").and_then(|list| list.strip_suffix('"')) {
                // The server would refuse a whole policy for one invalid literal, but does not look into a sum.
                Some(list) => rules
                    .entry(sort)
                    .or_default()
                    .extend(list.split("\" \"").map(|text| format!("('{text}' + '')"))),
                None => rules.entry(sort).or_default().push(form.to_owned()),
            }
        }
        Self {
            rules,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// The first form of each sort is the simplest, and is taken once `depth` is used up.
    fn generate(&mut self, sort: &str, depth: i32) -> String {
        let forms = &self.rules[sort];
        let simplest = depth <= 0 && forms[0].contains('<');
        let leaves: Vec<_> = forms.iter().filter(|form| depth > 0 || !form.contains('<')).collect();
        let form = if simplest {
            forms[0].clone()
        } else {
            leaves[self.random.usize(..leaves.len())].clone()
        };
        let mut parts = form.split('<');
        let start = parts.next().unwrap().to_owned();
        parts.fold(start, |text, part| {
            match part.split_once('>').filter(|(sort, _)| self.rules.contains_key(sort)) {
                Some((sort, rest)) => {
                    let depth = depth - if depth > 2 { 1 } else { self.random.i32(1..=2) };
                    text + &self.generate(sort, depth) + rest
                }
                None => text + "<" + part,
            }
        })
    }
}

/// Makes the server warn of each case's value, or of its error, when the ConfigMap `name` is created.
fn install(cluster: &ControlPlane, name: &str, cases: &[String]) {
    let variables = cases
        .iter()
        .enumerate()
        .map(|(index, case)| json!({"name": format!("v{index}"), "expression": case}));
    let validations = (0..cases.len()).map(|index| {
        json!({"expression": format!("variables.v{index} == 'never'"), "messageExpression": format!("'v{index}=' + variables.v{index}")})
    });
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": [name]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "variables": Value::array(variables), "validations": Value::array(validations)});
    let binding = json!({"policyName": name, "validationActions": ["Warn"]});
    for (resource, spec) in [
        ("validatingadmissionpolicies", spec),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        cluster
            .call("POST", &format!("{ADMISSION}/{resource}"), Some(&object))
            .unwrap();
    }
}

fn warnings(cluster: &ControlPlane, names: &[String]) -> String {
    let path = cluster.folder().join("probes.json");
    let probe = |name| {
        format!(
            "{}\n",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
        )
    };
    std::fs::write(&path, names.iter().map(probe).collect::<String>()).unwrap();
    let mut kubectl = cluster.command("kubectl");
    let output = kubectl
        .args(["create", "--dry-run=server", "--validate=false", "--filename"])
        .arg(path)
        .output()
        .unwrap();
    String::from_utf8(output.stderr).unwrap()
}

/// Set `PINTLE_SEED` to try other expressions.
#[test]
#[ignore = "starts a control plane"]
fn agrees_with_the_api_server() {
    let mut grammar = Grammar::new(std::env::var("PINTLE_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let cases: Vec<_> = (0..POLICIES * CASES_PER_POLICY)
        .map(|_| format!("strings.quote({})", grammar.generate("Case", 3)))
        .collect();
    let names: Vec<_> = (0..POLICIES).map(|index| format!("p{index}")).collect();
    let cluster = ControlPlane::start().unwrap();
    for (name, cases) in names.iter().zip(cases.chunks(CASES_PER_POLICY)) {
        install(&cluster, name, cases);
    }
    cluster
        .wait("the last policy to take effect", || {
            Ok(warnings(&cluster, &names[POLICIES - 1..]).contains("v0"))
        })
        .unwrap();
    let warnings = warnings(&cluster, &names);

    let mut differences = Vec::new();
    let mut values = 0;
    for (number, case) in cases.iter().enumerate() {
        let policy = format!("binding 'p{}': ", number / CASES_PER_POLICY);
        let index = number % CASES_PER_POLICY;
        let mut of_policy = warnings.lines().filter_map(|line| Some(line.split_once(&policy)?.1));
        let value = format!("v{index}=");
        let error = format!("expression 'variables.v{index} ");
        let theirs = of_policy
            .find(|text| text.starts_with(&value) || text.starts_with(&error))
            .expect(case);
        let ours = crate::run(Libraries::empty(), &Offline, case);
        match (theirs.strip_prefix(&value), &ours) {
            (Some(theirs), Ok(ours)) if *ours == theirs => values += 1,
            (None, Err(error)) if !error.starts_with("ERROR") => {}
            _ => differences.push(format!(
                "{}\n  server: {theirs}\n  pintle: {ours:?}",
                case.replace(" + '')", ")")
            )),
        }
    }
    differences.sort_by_key(String::len);
    eprintln!("{} expressions, {values} with a value", cases.len());
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(values > cases.len() / 2);
}

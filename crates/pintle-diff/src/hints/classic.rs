//! Reads a classic rule, or the spec of a cleanup policy or of an exception, as it is written.

use pintle_jmespath::ast::{Kind, Node};
use pintle_policy::classic::written;
use pintle_value::{Str, Value, json, patch, yaml};

use super::{Hints, Origins};
use crate::case::DEFAULT_TEXT;

/// The Pod's fields that the Pod Security Standards are about, with values that some level allows.
const POD_SECURITY: &str = "hostNetwork hostPID hostIPC hostUsers os.name=windows volumes.hostPath volumes.nfs \
    volumes.emptyDir securityContext.sysctls.name=net.ipv4.tcp_rmem";
const CONTAINER_SECURITY: &str = "ports.hostPort=0 livenessProbe.httpGet.host lifecycle.preStop.tcpSocket.host \
    securityContext.privileged securityContext.procMount=Default securityContext.allowPrivilegeEscalation \
    securityContext.capabilities.drop=ALL securityContext.capabilities.add=NET_BIND_SERVICE \
    securityContext.capabilities.add=CHOWN";
const SHARED_SECURITY: &str = "runAsNonRoot runAsUser=0 seccompProfile.type=RuntimeDefault appArmorProfile.type=Localhost \
    seLinuxOptions.type=container_t seLinuxOptions.user seLinuxOptions.role windowsOptions.hostProcess";

pub(super) fn rule(hints: &mut Hints, source: &Value) {
    let names = [
        ("request", Origins::at(&["request"])),
        ("images", Origins::at(&["request", "images"])),
        ("target", Origins::at(&["object"])),
    ];
    let mut reader = Reader {
        hints,
        names: names.map(|(name, origins)| (name.into(), origins)).into(),
        depth: 0,
    };
    reader.body(source, &Origins::at(&["object"]), &Origins::at(&["object"]));
}

struct Reader<'a> {
    hints: &'a mut Hints,
    names: Vec<(Str, Origins)>,
    /// How many loops are around what is being read.
    depth: usize,
}

impl Reader<'_> {
    /// Reads a rule or a part of one. Patterns apply to `checked`, and patches to `patched`.
    fn body(&mut self, source: &Value, checked: &Origins, patched: &Origins) {
        source["context"].items().iter().for_each(|entry| self.entry(entry));
        for conditions in [
            &source["preconditions"],
            &source["conditions"],
            &source["deny"]["conditions"],
        ] {
            for condition in [conditions, &conditions["any"], &conditions["all"]]
                .iter()
                .flat_map(|list| list.items())
            {
                let sides = ["key", "value"].map(|side| self.document(&condition[side]));
                self.hints.link(sides);
            }
        }
        source["anyPattern"]
            .items()
            .iter()
            .chain(source.get("pattern"))
            .for_each(|pattern| self.shape(pattern, checked));
        self.shape(&source["patchStrategicMerge"], patched);
        self.json_patch(source["patchesJson6902"].text(), patched);
        for field in ["name", "namespace", "data", "clone", "cloneList"] {
            self.document(&source[field]);
        }
        if let Some(standard) = source.get("podSecurity").filter(|it| it.as_object().is_some()) {
            self.pod_security(standard);
        }
        for each in source["foreach"].items() {
            let list = self.query(each["list"].text(), None);
            let element = self.hints.items(list);
            let outer = self.names.len();
            self.names.extend(
                ["element".into(), format!("element{}", self.depth).into()].map(|name| (name, element.clone())),
            );
            self.depth += 1;
            let is_element_scope = each["elementScope"].as_bool() != Some(false);
            self.body(each, if is_element_scope { &element } else { checked }, patched);
            self.depth -= 1;
            self.names.truncate(outer);
        }
        for inner in ["validate", "generate", "mutate"]
            .into_iter()
            .filter_map(|field| source.get(field))
        {
            for target in inner["targets"].items() {
                let stored = Origins::at(&["stored", &pintle_schema::plural(target.kind())]);
                self.names.push(("target".into(), stored.clone()));
                let labels = &target["selector"]["matchLabels"];
                let metadata = json!({"name": target["name"], "namespace": target["namespace"], "labels": labels});
                self.shape(&json!({"metadata": metadata}), &stored);
                self.body(target, checked, &stored);
                self.body(inner, checked, &stored);
            }
            if inner["targets"].items().is_empty() {
                self.body(inner, checked, patched);
            }
        }
    }

    fn entry(&mut self, entry: &Value) {
        let Some((kind, source)) = entry.entries().find(|(key, _)| *key != "name") else {
            return;
        };
        let own = self.document(&source["value"]);
        for field in ["urlPath", "name", "namespace", "reference", "data"] {
            self.document(&source[field]);
        }
        let loaded = match kind.as_str() {
            "configMap" => Some(Origins::at(&["stored", "configmaps"])),
            "imageRegistry" => Some(Origins::at(&["image"])),
            "globalReference" => Some(Origins::at(&["global"])),
            "apiCall" if source["method"] == "POST" || !source["service"].is_null() => Some(Origins::at(&["response"])),
            "apiCall" => Some(Origins::at(&[
                "stored",
                plural_in(&written::mask(source["urlPath"].text())),
            ])),
            _ => source.get("value").map(|_| own),
        };
        let value = match source["jmesPath"].text() {
            "" => loaded.unwrap_or_default(),
            query => self.query(query, loaded.as_ref()),
        };
        self.names.push((entry["name"].text().into(), value));
    }

    /// A pattern or an overlay for some fields.
    fn shape(&mut self, shape: &Value, fields: &Origins) {
        match shape {
            Value::Null => {}
            Value::Array(items) => {
                let fields = self.hints.items(fields.clone());
                items.iter().for_each(|item| self.shape(item, &fields));
            }
            Value::Object(members) => {
                for (key, member) in members.iter().filter(|(key, _)| *key != "$patch") {
                    let key = if key.contains("{{") {
                        DEFAULT_TEXT.into()
                    } else {
                        written::field(key).replace(['*', '?'], "x")
                    };
                    let fields = self.hints.member(fields, &key);
                    self.shape(member, &fields);
                }
            }
            leaf => {
                let wanted = self.document(leaf);
                self.hints.link([fields.clone(), wanted]);
            }
        }
    }

    fn json_patch(&mut self, text: &str, patched: &Origins) {
        self.document(&text.into());
        for operation in yaml::parse(&written::mask(text)).unwrap_or_default().items() {
            let mut fields = patched.clone();
            for token in operation["path"].text().split('/').skip(1) {
                let is_index = token == "-" || token.parse::<i64>().is_ok() || token.bytes().all(|it| it == b'_');
                fields = if is_index {
                    self.hints.items(fields)
                } else {
                    self.hints.member(&fields, &patch::unescape(token))
                };
            }
        }
    }

    fn pod_security(&mut self, standard: &Value) {
        let mut note = |start: &str, entries: &str| {
            for entry in entries.split_whitespace() {
                let (path, value) = entry.split_once('=').unwrap_or((entry, ""));
                let keys: Vec<_> = start.split('.').chain(path.split('.')).collect();
                self.hints.note(&super::field(&keys), &[value.into()]);
            }
        };
        note("object.spec", POD_SECURITY);
        note("object.spec.securityContext", SHARED_SECURITY);
        for list in ["containers", "initContainers", "ephemeralContainers"] {
            note(&format!("object.spec.{list}"), CONTAINER_SECURITY);
            note(&format!("object.spec.{list}.securityContext"), SHARED_SECURITY);
        }
        let annotations = super::field(&["object", "metadata", "annotations"]);
        self.hints.entry(
            &annotations,
            "container.apparmor.security.beta.kubernetes.io/*",
            &["localhost/*".into()],
        );
        for exclusion in standard["exclude"].items() {
            self.hints.note(
                &super::field(&["object", "spec", "containers", "image"]),
                exclusion["images"].items(),
            );
        }
    }

    /// A value with variables in its strings.
    fn document(&mut self, value: &Value) -> Origins {
        match value {
            Value::String(text) if text.contains("{{") => Origins::join(
                written::variables(text)
                    .iter()
                    .map(|(_, it)| self.node(it.ast(), None))
                    .collect::<Vec<_>>(),
            ),
            Value::Array(_) | Value::Object(_) => {
                let members = value.items().iter().chain(value.entries().map(|(_, member)| member));
                Origins::join(members.map(|member| self.document(member)).collect::<Vec<_>>()).collected(true)
            }
            Value::Null => Origins::default(),
            scalar => Origins::constant(scalar),
        }
    }

    fn query(&mut self, text: &str, current: Option<&Origins>) -> Origins {
        self.document(&text.into());
        written::expression(text)
            .map(|expression| self.node(expression.ast(), current))
            .unwrap_or_default()
    }

    fn node(&mut self, node: &Node, current: Option<&Origins>) -> Origins {
        let here = || current.cloned().unwrap_or_default();
        match &node.kind {
            // Policies write these for null.
            Kind::Field(name) if ["", "null", "true", "false"].contains(&name.as_str()) => Origins::default(),
            Kind::Field(name) if current.is_some() => self
                .hints
                .member(&here(), if written::is_masked(name) { DEFAULT_TEXT } else { name }),
            Kind::Field(name) if name.starts_with("serviceAccountName") => {
                self.hints.note(
                    &super::field(&["userInfo", "username"]),
                    &[format!("system:serviceaccount:{DEFAULT_TEXT}:{DEFAULT_TEXT}").into()],
                );
                Origins::default()
            }
            Kind::Field(name) => self
                .names
                .iter()
                .rfind(|(own, _)| own == name)
                .map(|(_, it)| it.clone())
                .unwrap_or_default(),
            Kind::Current | Kind::Identity => here(),
            Kind::Literal(value) if written::is_masked(value.text()) => Origins::default(),
            Kind::Literal(value) => Origins::constant(value),
            Kind::Index(_) | Kind::Slice(_) => self.hints.items(here()),
            Kind::Child(pair) | Kind::Pipe(pair) => {
                let left = self.node(pair.left(), current);
                self.node(pair.right(), Some(&left))
            }
            Kind::Flatten(list) => {
                let list = self.node(list, current);
                self.hints.items(list.collected(false)).collected(true)
            }
            Kind::ValueProjection(pair) => {
                let map = self.node(pair.left(), current);
                let value = self.hints.member(&map, DEFAULT_TEXT);
                self.node(pair.right(), Some(&value)).collected(true)
            }
            Kind::Projection(_) | Kind::Filter(_) => {
                let [list, each, condition @ ..] = node.kind.children() else {
                    return Origins::default();
                };
                let list = self.node(list, current);
                let item = self.hints.items(list);
                for condition in condition {
                    self.node(condition, Some(&item));
                }
                self.node(each, Some(&item)).collected(true)
            }
            kind => {
                let operands: Vec<_> = kind.children().iter().map(|child| self.node(child, current)).collect();
                match kind {
                    Kind::Call(call) => self.call(call.function.name, operands),
                    Kind::Compare(..) => {
                        self.hints.link(operands);
                        Origins::default()
                    }
                    Kind::List(_) => Origins::join(operands).collected(true),
                    _ => Origins::join(operands),
                }
            }
        }
    }

    fn call(&mut self, name: &str, arguments: Vec<Origins>) -> Origins {
        let joined = Origins::join(arguments);
        match name {
            "keys" => self.hints.link([joined.keys()]),
            "values" | "label_match" | "merge" => self.hints.member(&joined, DEFAULT_TEXT).collected(true),
            "length" => Origins::default(),
            "sum" => {
                self.hints.link([joined, Origins::constant(&1.into())]);
                Origins::default()
            }
            "regex_match" => {
                let examples = joined
                    .constants
                    .iter()
                    .flat_map(|regex| crate::values::matching(regex.text()));
                self.hints.link([Origins {
                    constants: examples.collect(),
                    ..joined
                }]);
                Origins::default()
            }
            _ => self.hints.link([joined]),
        }
    }
}

/// The resource that a path of the API server reads.
fn plural_in(path: &str) -> &str {
    let segments: Vec<_> = path
        .split('?')
        .next()
        .unwrap_or_default()
        .split('/')
        .filter(|it| !it.is_empty())
        .collect();
    match segments.as_slice() {
        ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => match rest {
            ["namespaces", _, plural, ..] | [plural, ..] => plural,
            [] => "",
        },
        _ => "",
    }
}

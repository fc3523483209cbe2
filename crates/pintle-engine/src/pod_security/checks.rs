//! The checks of the [Pod Security Standards](https://kubernetes.io/docs/concepts/security/pod-security-standards/).
//!
//! A value of the wrong type is not an allowed one, so it is a violation.

use pintle_policy::pod_security::{Control, FieldScope, Level};
use pintle_value::Value;

use super::pod::{Cause, Finding, Part, Pod};

type Findings<'a> = Vec<Finding<'a>>;

pub(super) struct Check {
    /// Kubernetes' name for it.
    pub(super) id: &'static str,
    pub(super) control: Control,
    pub(super) level: Level,
    /// The minor version of the standards that introduced it.
    pub(super) since: u32,
    pub(super) reason: &'static str,
    /// Allocates nothing unless it finds something.
    pub(super) run: fn(Pod) -> Findings,
}

/// A check of the baseline level.
const fn check(
    id: &'static str,
    control: Control,
    since: u32,
    reason: &'static str,
    run: fn(Pod) -> Findings,
) -> Check {
    Check {
        id,
        control,
        level: Level::Baseline,
        since,
        reason,
        run,
    }
}

const fn restricted(check: Check) -> Check {
    Check {
        level: Level::Restricted,
        ..check
    }
}

/// In the order of Kyverno's messages.
pub(super) static CHECKS: [Check; 19] = [
    restricted(check(
        "allowPrivilegeEscalation",
        Control::ESCALATION,
        8,
        "allowPrivilegeEscalation != false",
        escalation,
    )),
    check(
        "appArmorProfile",
        Control::APP_ARMOR,
        0,
        "forbidden AppArmor profile",
        app_armor,
    ),
    check(
        "capabilities_baseline",
        Control::CAPABILITIES,
        0,
        "non-default capabilities",
        |pod| added(pod, &DEFAULT_CAPABILITIES),
    ),
    restricted(check(
        "capabilities_restricted",
        Control::CAPABILITIES,
        22,
        "unrestricted capabilities",
        capabilities,
    )),
    check(
        "hostNamespaces",
        Control::HOST_NAMESPACES,
        0,
        "host namespaces",
        host_namespaces,
    ),
    check("hostPathVolumes", Control::HOST_PATH, 0, "hostPath volumes", host_paths),
    check("hostPorts", Control::HOST_PORTS, 0, "hostPort", host_ports),
    check(
        "hostProbesAndHostLifecycle",
        Control::HOST_PROBES,
        34,
        "probe or lifecycle host",
        host_probes,
    ),
    check("privileged", Control::PRIVILEGED, 0, "privileged", |pod| {
        pod.settings(FieldScope::Containers, &["privileged"], is_false)
    }),
    check("procMount", Control::PROC_MOUNT, 0, "procMount", |pod| {
        unless(pod.has_user_namespace(), || proc_mount(pod))
    }),
    restricted(check(
        "procMount_restricted",
        Control::PROC_MOUNT,
        35,
        "procMount",
        |pod| unless(!pod.has_user_namespace(), || proc_mount(pod)),
    )),
    restricted(check(
        "restrictedVolumes",
        Control::VOLUME_TYPES,
        0,
        "restricted volume types",
        volume_types,
    )),
    restricted(check(
        "runAsNonRoot",
        Control::NON_ROOT,
        0,
        "runAsNonRoot != true",
        non_root,
    )),
    restricted(check(
        "runAsUser",
        Control::NON_ROOT_USER,
        23,
        "runAsUser=0",
        non_root_user,
    )),
    check("seLinuxOptions", Control::SE_LINUX, 0, "seLinuxOptions", se_linux),
    check(
        "seccompProfile_baseline",
        Control::SECCOMP,
        0,
        "seccompProfile",
        seccomp,
    ),
    restricted(check(
        "seccompProfile_restricted",
        Control::SECCOMP,
        19,
        "seccompProfile",
        |pod| unless(pod.is_windows(), || inherited(pod, SECCOMP, is_confined)),
    )),
    check("sysctls", Control::SYSCTLS, 0, "forbidden sysctls", sysctls),
    check("windowsHostProcess", Control::HOST_PROCESS, 0, "hostProcess", |pod| {
        pod.settings(FieldScope::Both, &["windowsOptions", "hostProcess"], is_false)
    }),
];

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
/// Each with the minor version that first allows it.
const SAFE_SYSCTLS: [(&str, u32); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];
const SE_LINUX_TYPES: [(&str, u32); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];
const SAFE_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
const HANDLERS: [&[&str]; 5] = [
    &["livenessProbe"],
    &["readinessProbe"],
    &["startupProbe"],
    &["lifecycle", "postStart"],
    &["lifecycle", "preStop"],
];
const SECCOMP: &[&str] = &["seccompProfile", "type"];

fn unless<'a>(is_exempt: bool, check: impl FnOnce() -> Findings<'a>) -> Findings<'a> {
    if is_exempt { Vec::new() } else { check() }
}

fn is_false(value: &Value) -> bool {
    value.is_null() || value.as_bool() == Some(false)
}

fn is_confined(profile: &Value) -> bool {
    *profile == "RuntimeDefault" || *profile == "Localhost"
}

fn is_listed(pod: Pod, allowed: &[(&str, u32)], value: &Value) -> bool {
    allowed.iter().any(|(name, since)| value == name && pod.minor >= *since)
}

/// A setting that each container needs, or else the Pod. Containers that lack it are reported beside those that set it
/// wrongly, or an exclusion for one of those would let the others through.
fn inherited<'a>(pod: Pod<'a>, keys: &[&str], is_allowed: fn(&Value) -> bool) -> Findings<'a> {
    let wrong = pod.settings(FieldScope::Both, keys, is_allowed);
    if !pod.spec().setting(keys).is_null() {
        return wrong;
    }
    let lacking = pod
        .parts(FieldScope::Containers)
        .filter(|container| container.setting(keys).is_null());
    wrong
        .into_iter()
        .chain(lacking.map(|container| container.bad_setting(keys, Cause::Required)))
        .collect()
}

/// Annotations that name a profile other than a local one or one of `allowed`.
fn annotations<'a>(pod: Pod<'a>, prefix: &str, allowed: &[&str]) -> Findings<'a> {
    let is_allowed = |profile: &str| allowed.contains(&profile) || profile.starts_with("localhost/");
    let entries = pod.object["metadata"]["annotations"].entries();
    let wrong = entries.filter(|(key, profile)| key.starts_with(prefix) && !is_allowed(profile.text()));
    let field = |key| format!("metadata.annotations[{key}]");
    wrong
        .map(|(key, profile)| Finding {
            field: field(key),
            container: None,
            cause: Cause::Value(profile.clone()),
        })
        .collect()
}

fn escalation(pod: Pod) -> Findings {
    const KEYS: &[&str] = &["allowPrivilegeEscalation"];
    let faults = pod
        .parts(FieldScope::Containers)
        .filter_map(|container| match container.setting(KEYS) {
            Value::Bool(false) => None,
            Value::Null if container.setting(&[]).is_null() => Some(container.bad_setting(KEYS, Cause::Required)),
            Value::Null => Some(container.bad_setting(KEYS, Cause::Value("nil".into()))),
            value => Some(container.bad_setting(KEYS, Cause::Value(value.clone()))),
        });
    unless(pod.is_windows(), || faults.collect())
}

fn app_armor(pod: Pod) -> Findings {
    let mut found = pod.settings(FieldScope::Both, &["appArmorProfile", "type"], is_confined);
    found.extend(annotations(
        pod,
        "container.apparmor.security.beta.kubernetes.io/",
        &["", "runtime/default"],
    ));
    found
}

/// Finds a container's capabilities under `list` that are not in `allowed`.
fn disallowed_capabilities<'a>(container: Part<'a>, list: &str, allowed: &[&str]) -> Option<Finding<'a>> {
    let keys = ["capabilities", list];
    let mut names: Vec<_> = container
        .setting(&keys)
        .items()
        .iter()
        .map(Value::text)
        .filter(|name| !allowed.contains(name))
        .collect();
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| container.bad_setting(&keys, Cause::Value(Value::array(names))))
}

fn added<'a>(pod: Pod<'a>, allowed: &[&str]) -> Findings<'a> {
    pod.parts(FieldScope::Containers)
        .filter_map(|container| disallowed_capabilities(container, "add", allowed))
        .collect()
}

fn capabilities(pod: Pod) -> Findings {
    const DROP: &[&str] = &["capabilities", "drop"];
    let keeping = pod
        .parts(FieldScope::Containers)
        .filter(|container| !container.setting(DROP).items().iter().any(|name| *name == "ALL"));
    let kept = keeping.map(|container| {
        disallowed_capabilities(container, "drop", &[]).unwrap_or_else(|| container.bad_setting(DROP, Cause::Required))
    });
    unless(pod.is_windows(), || {
        kept.chain(added(pod, &["NET_BIND_SERVICE"])).collect()
    })
}

fn host_namespaces(pod: Pod) -> Findings {
    let spec = pod.spec();
    let shared = ["hostNetwork", "hostPID", "hostIPC"]
        .into_iter()
        .filter(|key| !is_false(&spec.value[*key]));
    shared
        .map(|key| spec.finding(key, Cause::Value(spec.value[key].clone())))
        .collect()
}

fn host_paths(pod: Pod) -> Findings {
    let volumes = pod.spec().value["volumes"]
        .items()
        .iter()
        .map(|volume| &volume["hostPath"])
        .enumerate();
    let finding = |(index, source): (usize, &Value)| {
        pod.spec().finding(
            format_args!("volumes[{index}].hostPath"),
            Cause::Value(source["path"].text().into()),
        )
    };
    volumes.filter(|(_, source)| !source.is_null()).map(finding).collect()
}

fn host_ports(pod: Pod) -> Findings {
    let mut found = Vec::new();
    for container in pod.parts(FieldScope::Containers) {
        for (index, port) in container.value["ports"]
            .items()
            .iter()
            .map(|port| &port["hostPort"])
            .enumerate()
        {
            if !port.is_null() && *port != Value::Int(0) {
                found.push(container.finding(format_args!("ports[{index}].hostPort"), Cause::Value(port.clone())));
            }
        }
    }
    found
}

fn host_probes(pod: Pod) -> Findings {
    let mut found = Vec::new();
    for container in pod.parts(FieldScope::Containers) {
        for (keys, handler) in HANDLERS
            .into_iter()
            .filter_map(|keys| Some((keys, container.value.at(keys)?)))
        {
            for (action, host) in ["httpGet", "tcpSocket"].map(|action| (action, &handler[action]["host"])) {
                if !host.is_null() && *host != "" {
                    found.push(container.finding(
                        format_args!("{}.{action}.host", keys.join(".")),
                        Cause::Value(host.clone()),
                    ));
                }
            }
        }
    }
    found
}

fn proc_mount(pod: Pod) -> Findings {
    pod.settings(FieldScope::Containers, &["procMount"], |mount| *mount == "Default")
}

fn volume_types(pod: Pod) -> Findings {
    let faults = pod.spec().value["volumes"]
        .items()
        .iter()
        .enumerate()
        .filter_map(|(index, volume)| {
            let mut sources = volume
                .entries()
                .filter(|(key, source)| *key != "name" && !source.is_null())
                .map(|(key, _)| key.as_str());
            // A volume without a source is an emptyDir.
            let source = sources.find(|source| !SAFE_VOLUMES.contains(source))?;
            Some(
                pod.spec()
                    .finding(format_args!("volumes[{index}].{source}"), Cause::Forbidden),
            )
        });
    faults.collect()
}

fn non_root(pod: Pod) -> Findings {
    unless(pod.has_user_namespace(), || {
        inherited(pod, &["runAsNonRoot"], |value| value.as_bool() == Some(true))
    })
}

fn non_root_user(pod: Pod) -> Findings {
    unless(pod.has_user_namespace(), || {
        pod.settings(FieldScope::Both, &["runAsUser"], |user| {
            user.as_f64().is_some_and(|id| id != 0.0)
        })
    })
}

fn se_linux(pod: Pod) -> Findings {
    let options = [
        ("type", &SE_LINUX_TYPES[..]),
        ("user", &[("", 0)]),
        ("role", &[("", 0)]),
    ];
    let check = |(key, allowed)| {
        pod.settings(FieldScope::Both, &["seLinuxOptions", key], |value| {
            is_listed(pod, allowed, value)
        })
    };
    options.into_iter().flat_map(check).collect()
}

fn seccomp(pod: Pod) -> Findings {
    if pod.minor >= 19 {
        return pod.settings(FieldScope::Both, SECCOMP, is_confined);
    }
    let prefixes = [
        "seccomp.security.alpha.kubernetes.io/pod",
        "container.seccomp.security.alpha.kubernetes.io/",
    ];
    prefixes
        .into_iter()
        .flat_map(|prefix| annotations(pod, prefix, &["runtime/default", "docker/default"]))
        .collect()
}

fn sysctls(pod: Pod) -> Findings {
    let names = pod
        .spec()
        .setting(&["sysctls"])
        .items()
        .iter()
        .map(|sysctl| &sysctl["name"])
        .enumerate();
    let finding = |(index, name): (usize, &Value)| {
        pod.spec().finding(
            format_args!("securityContext.sysctls[{index}].name"),
            Cause::Value(name.clone()),
        )
    };
    names
        .filter(|(_, name)| !is_listed(pod, &SAFE_SYSCTLS, name))
        .map(finding)
        .collect()
}

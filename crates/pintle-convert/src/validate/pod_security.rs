//! `validate.podSecurity`: one validation for each control of the standard, as it is in the rule's version.

use pintle_policy::pod_security::{Control, Level, PodSecurity};
use pintle_value::Value;

use crate::cel::Expr;
use crate::draft::DraftValue;
use crate::findings::{Result, unsupported};
use crate::scope::{Scope, request};
use crate::term::Term;

const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID \
    SETPCAP SETUID SYS_CHROOT";
const VOLUMES: &str = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// Each group with the minor version that first allows it.
const SYSCTLS: [(u32, &str); 4] = [
    (
        0,
        "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start \
         net.ipv4.ping_group_range net.ipv4.tcp_syncookies",
    ),
    (27, "net.ipv4.ip_local_reserved_ports"),
    (
        29,
        "net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time",
    ),
    (32, "net.ipv4.tcp_rmem net.ipv4.tcp_wmem"),
];
const SE_LINUX: [(u32, &str); 2] = [
    (0, "container_t container_init_t container_kvm_t"),
    (31, "container_engine_t"),
];
const CONFINED: &str = "RuntimeDefault Localhost";

type Validation = (Expr, Vec<(&'static str, DraftValue)>);

pub(crate) fn checks(rule: &PodSecurity, scope: &Scope<'_>) -> Result<Vec<Validation>> {
    if rule.minor < 19 {
        return unsupported("versions of the standards before v1.19 are not converted");
    }
    if rule.exclusions.iter().any(|exclusion| !exclusion.field.is_empty()) {
        return unsupported("an exclusion with `restrictedField` is not converted");
    }
    let object = request::object(scope);
    let pod = request::pod_path(scope)?
        .iter()
        .fold(object.assume_present(), |term, key| term.field(key));
    let spec = pod.field("spec");
    let lists = ["containers", "initContainers", "ephemeralContainers"].map(|list| spec.field(list).items());
    let containers = Term::new(Expr::concat(lists).named("containers"), spec.field("containers").ty);
    let standard = Standard {
        rule,
        pod,
        spec,
        containers,
    };
    let mut controls = standard.baseline();
    if rule.level == Level::Restricted {
        controls.extend(standard.restricted()?);
    }
    let level = if rule.level == Level::Restricted {
        "restricted"
    } else {
        "baseline"
    };
    let validation = |(control, holds): (Control, Expr)| {
        let message = format!(
            "The Pod violates the control \"{}\" of the {level} Pod Security Standard.",
            control.name
        );
        (
            Expr::or([object.present().not(), holds]),
            vec![("message", DraftValue::fixed(message))],
        )
    };
    Ok(controls
        .into_iter()
        .filter(|(_, holds)| !holds.is(true))
        .map(validation)
        .collect())
}

fn words(text: &str) -> Expr {
    Expr::literal(Value::array(text.split(' ')))
}

fn at(term: &Term, path: &str) -> Term {
    path.split('.').fold(term.clone(), |term, key| term.field(key))
}

/// Whether a field is unset or passes a test.
fn unset_or(term: &Term, path: &str, test: impl Fn(&Expr) -> Expr) -> Expr {
    at(term, path)
        .test(&Expr::literal(true), &|term| Ok(test(&term.value)))
        .unwrap_or_else(|_| Expr::literal(false))
}

fn each(term: &Term, path: &str, test: impl Fn(&Term) -> Expr) -> Expr {
    let list = at(term, path);
    list.items().every(|item| test(&Term::new(item, list.ty.item())))
}

struct Standard<'a> {
    rule: &'a PodSecurity,
    pod: Term,
    spec: Term,
    containers: Term,
}

impl Standard<'_> {
    fn since(&self, groups: &[(u32, &str)]) -> Expr {
        Expr::concat(
            groups
                .iter()
                .filter(|(minor, _)| self.rule.minor >= *minor)
                .map(|(_, names)| words(names)),
        )
    }

    fn is_pod_excluded(&self, control: Control) -> bool {
        self.rule
            .exclusions
            .iter()
            .any(|exclusion| exclusion.control == control && exclusion.images.is_empty())
    }

    fn in_pod(&self, control: Control, holds: Expr) -> (Control, Expr) {
        (control, Expr::or([Expr::literal(self.is_pod_excluded(control)), holds]))
    }

    fn in_containers(&self, control: Control, test: impl Fn(&Term) -> Expr) -> (Control, Expr) {
        let images = self
            .rule
            .exclusions
            .iter()
            .filter(|it| it.control == control)
            .flat_map(|it| &it.images);
        let holds = self.containers.value.every(|container| {
            let container = Term::new(container, self.containers.ty.item());
            let is_excluded = images
                .clone()
                .map(|image| container.field("image").is_like_constant(image.as_str()));
            Expr::or(is_excluded.chain([test(&container)]))
        });
        (control, holds)
    }

    fn in_both(&self, control: Control, test: impl Fn(&Term) -> Expr) -> (Control, Expr) {
        (
            control,
            Expr::and([
                self.in_pod(control, test(&self.spec)).1,
                self.in_containers(control, test).1,
            ]),
        )
    }

    fn has_user_namespace(&self) -> Expr {
        Expr::and([
            Expr::literal(self.rule.minor >= 35),
            unset_or(&self.spec, "hostUsers", Expr::clone).not(),
        ])
    }

    fn baseline(&self) -> Vec<(Control, Expr)> {
        let is_confined = |part: &Term, profile: &str| {
            unset_or(part, &format!("securityContext.{profile}.type"), |name| {
                name.is_in(&words(CONFINED))
            })
        };
        let annotations = at(&self.pod, "metadata.annotations");
        let annotations_hold = annotations.or_value(&Expr::map([])).keys().every(|key| {
            let profile = annotations.member(key.clone()).assume_present();
            let is_other = key
                .method(
                    "startsWith",
                    [Expr::literal("container.apparmor.security.beta.kubernetes.io/")],
                )
                .not();
            Expr::or(
                [is_other]
                    .into_iter()
                    .chain(["", "runtime/default", "localhost/*"].map(|it| profile.is_like_constant(it))),
            )
        });
        let app_armor = self
            .in_both(Control::APP_ARMOR, |part| is_confined(part, "appArmorProfile"))
            .1;
        let namespaces = ["hostNetwork", "hostPID", "hostIPC"].map(|field| unset_or(&self.spec, field, Expr::not));
        let se_linux = |part: &Term| {
            let types = Expr::concat([words(""), self.since(&SE_LINUX)]);
            let allowed = [("type", types), ("user", words("")), ("role", words(""))];
            Expr::and(allowed.map(|(key, names)| {
                unset_or(part, &format!("securityContext.seLinuxOptions.{key}"), |it| {
                    it.is_in(&names)
                })
            }))
        };
        let probes = |container: &Term| {
            let handlers = [
                "livenessProbe",
                "readinessProbe",
                "startupProbe",
                "lifecycle.postStart",
                "lifecycle.preStop",
            ];
            let hosts = handlers
                .iter()
                .flat_map(|handler| ["httpGet", "tcpSocket"].map(|it| format!("{handler}.{it}.host")));
            Expr::or([
                Expr::literal(self.rule.minor < 34),
                Expr::and(hosts.map(|host| unset_or(container, &host, |it| it.equals("")))),
            ])
        };
        let proc_mount = self.in_containers(Control::PROC_MOUNT, |it| {
            unset_or(it, "securityContext.procMount", |mount| mount.equals("Default"))
        });
        let is_skipped = Expr::and([
            Expr::literal(self.rule.level == Level::Baseline),
            self.has_user_namespace(),
        ]);
        vec![
            (
                Control::APP_ARMOR,
                Expr::and([app_armor, self.in_pod(Control::APP_ARMOR, annotations_hold).1]),
            ),
            self.in_containers(Control::CAPABILITIES, |it| {
                each(it, "securityContext.capabilities.add", |name| {
                    name.value.is_in(&words(CAPABILITIES))
                })
            }),
            self.in_pod(Control::HOST_NAMESPACES, Expr::and(namespaces)),
            self.in_pod(
                Control::HOST_PATH,
                each(&self.spec, "volumes", |volume| volume.field("hostPath").present().not()),
            ),
            self.in_containers(Control::HOST_PORTS, |it| {
                each(it, "ports", |port| {
                    unset_or(port, "hostPort", |number| number.equals(0))
                })
            }),
            self.in_containers(Control::HOST_PROBES, probes),
            self.in_containers(Control::PRIVILEGED, |it| {
                unset_or(it, "securityContext.privileged", Expr::not)
            }),
            (Control::PROC_MOUNT, Expr::or([is_skipped, proc_mount.1])),
            self.in_both(Control::SE_LINUX, se_linux),
            self.in_both(Control::SECCOMP, |part| is_confined(part, "seccompProfile")),
            self.in_pod(
                Control::SYSCTLS,
                each(&self.spec, "securityContext.sysctls", |it| {
                    it.field("name").value.is_in(&self.since(&SYSCTLS))
                }),
            ),
            self.in_both(Control::HOST_PROCESS, |part| {
                unset_or(part, "securityContext.windowsOptions.hostProcess", Expr::not)
            }),
        ]
    }

    /// A setting that each container needs, or else the Pod.
    fn inherited(&self, control: Control, path: &str) -> Result<Expr> {
        let in_containers = self.in_containers(control, |container| at(container, path).present()).1;
        if self.is_pod_excluded(control) && !in_containers.is(true) {
            return unsupported(format_args!(
                "an exclusion of \"{}\" without images covers one container, whichever it is",
                control.name
            ));
        }
        Ok(Expr::or([at(&self.spec, path).present(), in_containers]))
    }

    fn restricted(&self) -> Result<Vec<(Control, Expr)>> {
        let is_windows = unset_or(&self.spec, "os.name", |name| name.equals("windows").not()).not();
        let on_linux = |(control, holds): (Control, Expr)| {
            (
                control,
                Expr::or([
                    Expr::and([Expr::literal(self.rule.minor >= 25), is_windows.clone()]),
                    holds,
                ]),
            )
        };
        let as_host_user = |(control, holds): (Control, Expr)| (control, Expr::or([self.has_user_namespace(), holds]));
        let capabilities = |container: &Term| {
            let drops_all = Expr::literal("ALL").is_in(&at(container, "securityContext.capabilities.drop").items());
            let adds_little = each(container, "securityContext.capabilities.add", |name| {
                name.value.equals("NET_BIND_SERVICE")
            });
            Expr::or([Expr::literal(self.rule.minor < 22), Expr::and([drops_all, adds_little])])
        };
        let non_root = self
            .in_both(Control::NON_ROOT, |part| {
                unset_or(part, "securityContext.runAsNonRoot", Expr::clone)
            })
            .1;
        let non_root = Expr::and([
            non_root,
            self.inherited(Control::NON_ROOT, "securityContext.runAsNonRoot")?,
        ]);
        let user = |part: &Term| {
            Expr::or([
                Expr::literal(self.rule.minor < 23),
                unset_or(part, "securityContext.runAsUser", |id| id.equals(0).not()),
            ])
        };
        Ok(vec![
            on_linux(self.in_containers(Control::ESCALATION, |it| {
                unset_or(it, "securityContext.allowPrivilegeEscalation", Expr::clone).not()
            })),
            on_linux(self.in_containers(Control::CAPABILITIES, capabilities)),
            self.in_pod(
                Control::VOLUME_TYPES,
                each(&self.spec, "volumes", |it| {
                    it.value.keys().every(|key| key.is_in(&words(VOLUMES)))
                }),
            ),
            as_host_user((Control::NON_ROOT, non_root)),
            as_host_user(self.in_both(Control::NON_ROOT_USER, user)),
            on_linux((
                Control::SECCOMP,
                self.inherited(Control::SECCOMP, "securityContext.seccompProfile")?,
            )),
        ])
    }
}

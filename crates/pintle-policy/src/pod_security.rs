//! `validate.podSecurity`: a level and a version of the Pod Security Standards, and what is excluded from them.

pub use pintle_api::classic::PodSecurityLevel as Level;
use pintle_api::classic::{self as api, PodSecurityExclusion};
use pintle_api::{Problems, near_miss};
use pintle_value::{Path, Str, Wildcard, format_str};

#[derive(Clone, Debug)]
pub struct PodSecurity {
    pub level: Level,
    /// The `N` of `v1.N`; the greatest for `latest`.
    pub minor: u32,
    /// The version as it was written, for messages.
    pub version: Str,
    pub exclusions: Vec<Exclusion>,
    /// The message of a pass.
    pub passed: Str,
}

/// A control, or part of one, that a rule or an exception does not enforce.
#[derive(Clone, Debug)]
pub struct Exclusion {
    pub control: Control,
    /// The containers concerned. If there are none, it concerns the Pod's own fields.
    pub images: Vec<Wildcard>,
    /// The one field concerned, from the Pod and with `*` for indexes. Empty for all of the control's fields.
    pub field: Str,
    pub values: Vec<Wildcard>,
}

/// A control of the standards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    pub name: &'static str,
    pub scope: FieldScope,
    /// Whether the baseline level has it too.
    in_baseline: bool,
}

/// Where the fields of a control are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldScope {
    Pod,
    Containers,
    Both,
}

impl Control {
    pub const APP_ARMOR: Self = Self::baseline("AppArmor", FieldScope::Both);
    pub const CAPABILITIES: Self = Self::baseline("Capabilities", FieldScope::Containers);
    pub const HOST_NAMESPACES: Self = Self::baseline("Host Namespaces", FieldScope::Pod);
    pub const HOST_PATH: Self = Self::baseline("HostPath Volumes", FieldScope::Pod);
    pub const HOST_PORTS: Self = Self::baseline("Host Ports", FieldScope::Containers);
    pub const HOST_PROBES: Self = Self::baseline("Host Probes / Lifecycle Hooks", FieldScope::Containers);
    pub const HOST_PROCESS: Self = Self::baseline("HostProcess", FieldScope::Both);
    pub const PRIVILEGED: Self = Self::baseline("Privileged Containers", FieldScope::Containers);
    pub const PROC_MOUNT: Self = Self::baseline("/proc Mount Type", FieldScope::Containers);
    pub const SECCOMP: Self = Self::baseline("Seccomp", FieldScope::Both);
    pub const SE_LINUX: Self = Self::baseline("SELinux", FieldScope::Both);
    pub const SYSCTLS: Self = Self::baseline("Sysctls", FieldScope::Pod);
    pub const ESCALATION: Self = Self::restricted("Privilege Escalation", FieldScope::Containers);
    pub const NON_ROOT: Self = Self::restricted("Running as Non-root", FieldScope::Both);
    pub const NON_ROOT_USER: Self = Self::restricted("Running as Non-root user", FieldScope::Both);
    pub const VOLUME_TYPES: Self = Self::restricted("Volume Types", FieldScope::Pod);

    const ALL: [Self; 16] = [
        Self::APP_ARMOR,
        Self::CAPABILITIES,
        Self::HOST_NAMESPACES,
        Self::HOST_PATH,
        Self::HOST_PORTS,
        Self::HOST_PROBES,
        Self::HOST_PROCESS,
        Self::PRIVILEGED,
        Self::PROC_MOUNT,
        Self::SECCOMP,
        Self::SE_LINUX,
        Self::SYSCTLS,
        Self::ESCALATION,
        Self::NON_ROOT,
        Self::NON_ROOT_USER,
        Self::VOLUME_TYPES,
    ];

    const fn baseline(name: &'static str, scope: FieldScope) -> Self {
        Self {
            name,
            scope,
            in_baseline: true,
        }
    }

    const fn restricted(name: &'static str, scope: FieldScope) -> Self {
        Self {
            name,
            scope,
            in_baseline: false,
        }
    }
}

impl PodSecurity {
    /// Compiles the check of the rule named `rule`, whose `validate` stands at `path`.
    pub(crate) fn compile(source: &api::PodSecurity, rule: &str, path: &Path, problems: &mut Problems) -> Self {
        // Kyverno runs every check unless it is told to run only the baseline's.
        let level = source.level.unwrap_or(Level::Restricted);
        let minor = match source.version.as_str() {
            "" | "latest" => Some(u32::MAX),
            version => version.strip_prefix("v1.").and_then(|minor| minor.parse().ok()),
        };
        if minor.is_none() {
            problems.error(
                &path.key("podSecurity").key("version"),
                r#"expected "latest" or a version such as "v1.30""#,
            );
        }
        // Kyverno's messages leave `validate` out of this path, and users' tests compare them.
        let rule_path: Path = path.steps().iter().rev().skip(1).rev().cloned().collect();
        let exclusions = Exclusion::compile(
            &source.exclude,
            level,
            &rule_path.key("podSecurity").key("exclude"),
            problems,
        );
        let passed = format_str!("Validation rule '{rule}' passed.");
        Self {
            level,
            minor: minor.unwrap_or_default(),
            version: source.version.clone(),
            exclusions,
            passed,
        }
    }
}

impl Exclusion {
    /// Compiles the list at `path`, for a rule of at most `level`.
    pub(crate) fn compile(
        list: &[PodSecurityExclusion],
        level: Level,
        path: &Path,
        problems: &mut Problems,
    ) -> Vec<Self> {
        list.iter()
            .enumerate()
            .filter_map(|(index, source)| Self::new(source, level, &path.index(index), problems))
            .collect()
    }

    fn new(source: &PodSecurityExclusion, level: Level, path: &Path, problems: &mut Problems) -> Option<Self> {
        let PodSecurityExclusion {
            control_name,
            images,
            restricted_field,
            values,
        } = source;
        let control = Control::ALL.into_iter().find(|control| control.name == control_name);
        let fault = match control {
            None => Some("there is no such control"),
            Some(Control {
                scope: FieldScope::Containers,
                ..
            }) if images.is_empty() => Some("exclude.images must be specified for the container level control"),
            Some(Control {
                scope: FieldScope::Pod, ..
            }) if !images.is_empty() => Some("exclude.images must not be specified for the pod level control"),
            Some(Control { in_baseline: false, .. }) if level == Level::Baseline => {
                Some("Invalid control name defined at the given level")
            }
            Some(_) => None,
        };
        if let Some(fault) = fault {
            let problem = problems.error(
                &path.key("controlName"),
                format_args!("Invalid value: {control_name:?}: {fault}"),
            );
            problem.hint = control
                .map_or_else(
                    || near_miss(control_name, Control::ALL.map(|control| control.name)),
                    |_| None,
                )
                .map(|name| format!("did you mean {name:?}?"));
        }
        if restricted_field.is_empty() != values.is_empty() {
            let missing = if values.is_empty() { "values" } else { "restrictedField" };
            problems.error(&path.key(missing), format_args!("Forbidden: {missing} is required"));
        }
        let field = restricted_field
            .trim_start_matches("spec.jobTemplate.")
            .trim_start_matches("spec.template.");
        let wildcards = |patterns: &[Str]| patterns.iter().cloned().map(Wildcard::new).collect();
        Some(Self {
            control: control?,
            images: wildcards(images),
            field: field.into(),
            values: wildcards(values),
        })
    }
}

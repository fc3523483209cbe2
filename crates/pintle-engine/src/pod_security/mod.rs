//! Checks a Pod, or a controller's Pod template, against the Pod Security Standards.

mod checks;
mod pod;

use pintle_policy::pod_security::{Control, Exclusion, Level, PodSecurity};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

use self::checks::{CHECKS, Check};
use self::pod::{Finding, Pod, any_matches};
use crate::{Verdict, Violation};

#[derive(Debug, thiserror::Error)]
#[error("podSecurity applies to Pods and their controllers, and not to a {0}")]
pub(crate) struct NotAPod(String);

/// The checks that a Pod fails.
pub(crate) struct Violations<'a> {
    rule: &'a PodSecurity,
    pod: Pod<'a>,
    /// The keys from the resource to the Pod.
    keys: &'static [&'static str],
    failures: Vec<Failure<'a>>,
}

struct Failure<'a> {
    check: &'static Check,
    /// What no exclusion has covered; never empty.
    findings: Vec<Finding<'a>>,
    /// The images that reports name, which exclusions do not change.
    images: Vec<&'a str>,
}

impl<'a> Violations<'a> {
    /// Runs the rule's checks and applies its own exclusions.
    pub(crate) fn find(rule: &'a PodSecurity, resource: &'a Value) -> Result<Self, NotAPod> {
        let keys: &[&str] = match resource["kind"].text() {
            "Pod" => &[],
            "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
                &["spec", "template"]
            }
            "CronJob" => &["spec", "jobTemplate", "spec", "template"],
            other => return Err(NotAPod(other.into())),
        };
        let pod = Pod {
            object: resource.at(keys).unwrap_or(Value::NULL),
            minor: rule.minor,
        };
        let applies = |check: &&Check| {
            check.since <= rule.minor && (check.level == rule.level || rule.level == Level::Restricted)
        };
        let failures = CHECKS
            .iter()
            .filter(applies)
            .filter_map(|check| Failure::new(check, (check.run)(pod)))
            .collect();
        let mut violations = Self {
            rule,
            pod,
            keys,
            failures,
        };
        rule.exclusions
            .iter()
            .for_each(|exclusion| violations.exclude(exclusion));
        Ok(violations)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.failures.is_empty()
    }

    /// Each field at fault, as a path from the resource, after the name of its control.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.failures.iter().flat_map(|failure| {
            let path = |finding: &Finding<'_>| [self.keys, &[finding.field.as_str()]].concat().join(".");
            failure
                .findings
                .iter()
                .map(move |finding| (failure.check.control.name, path(finding)))
        })
    }

    /// For each of the [`fields`](Self::fields), why none of these exclusions has covered it.
    pub(crate) fn gaps(&self, exclusions: &[Exclusion]) -> Vec<&'static str> {
        let mut gaps = Vec::new();
        for failure in &self.failures {
            let named = || {
                exclusions
                    .iter()
                    .filter(|exclusion| exclusion.control == failure.check.control)
            };
            gaps.extend(
                failure
                    .findings
                    .iter()
                    .map(|finding| match named().find(|it| finding.fits(it)) {
                        _ if named().next().is_none() => "its podSecurity does not list this control",
                        None => "its restrictedField or its values do not take this in",
                        Some(_) if finding.container.is_none() => {
                            "this is a field of the Pod, and the entry has images"
                        }
                        Some(exclusion) if exclusion.images.is_empty() => {
                            "this is a field of a container, and the entry has no images"
                        }
                        Some(_) => "its images do not match this container's",
                    }),
            );
        }
        gaps
    }

    /// Each violation, in words that do not depend on its position: the check, the container, the field and one value.
    pub(crate) fn identities(&self) -> impl Iterator<Item = String> {
        self.failures.iter().flat_map(|failure| {
            let identities = failure.findings.iter().flat_map(Finding::identities);
            identities.map(|identity| format!("{} {identity}", failure.check.id))
        })
    }

    pub(crate) fn exclude(&mut self, exclusion: &Exclusion) {
        for failure in self
            .failures
            .iter_mut()
            .filter(|failure| failure.check.control == exclusion.control)
        {
            let mut covers_one_container = exclusion.images.is_empty() && leaves_to_containers(self.pod, failure.check);
            failure.findings.retain(|finding| {
                let is_covered = finding.fits(exclusion)
                    && match finding.container {
                        Some(_)
                            if finding.field.starts_with("spec.containers")
                                && std::mem::take(&mut covers_one_container) =>
                        {
                            true
                        }
                        Some(container) => any_matches(&exclusion.images, container["image"].text()),
                        None => exclusion.images.is_empty(),
                    };
                !is_covered
            });
        }
        self.failures.retain(|failure| !failure.findings.is_empty());
    }

    /// The failure of the rule named `name`, with Kyverno's message and report properties.
    pub(crate) fn verdict(&self, name: &str, default_registry: &str) -> Verdict {
        let level = if self.rule.level == Level::Baseline {
            "baseline"
        } else {
            "restricted"
        };
        let version = &self.rule.version;
        let prefix: String = self.keys.iter().flat_map(|key| [key, "."]).collect();
        let reasons: String = self.failures.iter().map(|failure| failure.describe(&prefix)).collect();
        let ids: Vec<_> = self.failures.iter().map(|failure| failure.check.id).collect();
        let controls = Value::array(self.failures.iter().map(|failure| failure.summary(default_registry)));
        let properties: [(_, Str); 4] = [
            ("controls", ids.join(",").into()),
            ("controlsJSON", controls.to_string().into()),
            ("standard", level.into()),
            ("version", version.clone()),
        ];
        let at_fault = self.failures.iter().flat_map(|failure| {
            let image = |finding: &Finding<'_>| finding.container.map(|container| container["image"].text().into());
            failure
                .findings
                .iter()
                .map(move |finding| (failure.check.control.name, image(finding)))
        });
        Verdict {
            violation: Some(Box::new(Violation {
                controls: at_fault.collect(),
                ..Violation::default()
            })),
            properties: properties.map(|(key, value)| (key.into(), value)).into(),
            ..Verdict::fail(format!(
                "Validation rule '{name}' failed. It violates PodSecurity \"{level}:{version}\": {reasons}"
            ))
        }
    }
}

/// Whether `check` wants a setting that the Pod could give all its containers, and the Pod does not. Kyverno then lets
/// an exclusion without images cover one container, and policies for Pods of one container rely on that.
fn leaves_to_containers(pod: Pod, check: &Check) -> bool {
    match (check.control, check.level) {
        (Control::NON_ROOT, _) => pod.spec().setting(&["runAsNonRoot"]).is_null(),
        (Control::SECCOMP, Level::Restricted) => pod.spec().setting(&["seccompProfile"]).is_null(),
        _ => false,
    }
}

impl<'a> Failure<'a> {
    fn new(check: &'static Check, findings: Vec<Finding<'a>>) -> Option<Self> {
        // Kyverno names the containers that share the first one's fault, and none for these controls.
        let names_images = ![Control::HOST_PORTS, Control::SE_LINUX].contains(&check.control);
        let containers = findings
            .iter()
            .filter_map(|finding| Some((finding.field.rsplit('.').next(), finding.container?)));
        let first = containers.clone().next().map(|(key, _)| key);
        let images = containers
            .filter(|(key, _)| names_images && Some(*key) == first)
            .map(|(_, container)| container["image"].text())
            .collect();
        (!findings.is_empty()).then_some(Self {
            check,
            findings,
            images,
        })
    }

    fn describe(&self, prefix: &str) -> String {
        let fields: Vec<_> = self
            .findings
            .iter()
            .map(|finding| format!("{prefix}{finding}"))
            .collect();
        let plural = if self.check.control == Control::APP_ARMOR && fields.len() > 1 {
            "s"
        } else {
            ""
        };
        format!(
            "(Forbidden reason: {}{plural}, field error list: [{}])",
            self.check.reason,
            fields.join(", ")
        )
    }

    fn summary(&self, default_registry: &str) -> Value {
        let normalize = |image: &&str| {
            Reference::parse(image, default_registry).map_or(image.to_string(), |image| image.to_string())
        };
        let images = (!self.images.is_empty()).then(|| Value::array(self.images.iter().map(normalize)));
        Value::object([
            ("ID", Value::from(self.check.id)),
            ("Name", self.check.control.name.into()),
            ("Images", images.into()),
        ])
    }
}

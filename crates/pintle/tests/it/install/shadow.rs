//! Shadow mode. A Pintle that honours exceptions stands in for Kyverno, so that the shadow, which does not, differs.

use std::path::Path;

use pintle_sandbox::{Result, Sandbox};
use pintle_value::json;

use super::{CHART, FIXTURES, PINTLE, helm, hook, webhooks};

const RELEASE: [&str; 4] = [
    "shadow",
    CHART,
    "--namespace=shadow",
    "--set=pintle.shadow.enabled=true,nameOverride=kyverno",
];

#[test]
fn it_admits_everything_and_tells_where_the_verdicts_differ() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let _kyverno = sandbox.replica(PINTLE, &["--enablePolicyException", "--exceptionNamespace=*"])?;
    sandbox.load(&std::fs::read_to_string(format!("{FIXTURES}/shadow.yaml"))?)?;
    helm(&sandbox, &[&["install", "--create-namespace"], &RELEASE[..]].concat())?;
    let shadow = sandbox.replica_of(
        "shadow",
        "pintle-shadow-admission-controller",
        Path::new(PINTLE),
        |_| (),
    )?;

    let create = |name: &str| {
        let object = json!({"metadata": {"name": name}});
        sandbox.call(
            "POST",
            "/api/v1/namespaces/default/configmaps?dryRun=All",
            Some(&object),
        )
    };
    let counted = |result: &str| -> Result<bool> {
        let metrics = shadow.metrics(&sandbox)?;
        let label = format!("result=\"{result}\"");
        Ok(metrics
            .lines()
            .any(|line| line.starts_with("kyverno_shadow_comparisons_total") && line.contains(&label)))
    };
    sandbox.wait("a verdict that both share", || {
        let refusal = create("forbidden").unwrap_err().to_string();
        assert!(
            refusal.contains("webhook \"validate.kyverno.svc-fail\" denied"),
            "{refusal}"
        );
        counted("same")
    })?;
    assert!(!counted("different")?, "{}", shadow.log());
    sandbox.wait("both verdicts that differ", || {
        assert!(create("excepted")?.labels().is_null());
        let log = shadow.log();
        Ok(log.contains("denies: resource ConfigMap/default/excepted") && log.contains("would: add /metadata/labels"))
    })?;
    assert!(counted("different")? && !counted("error")?, "{}", shadow.log());
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let copy = sandbox.call("GET", &format!("{configurations}/a-pintle-shadow-validate"), None)?;
    assert_eq!(copy.annotations()["admissions.enforcer/disabled"].text(), "true");

    assert!(shadow.stop(&sandbox)?.success());
    let (succeeded, printed) = hook(&sandbox, "pre-delete", &RELEASE)?;
    assert!(succeeded, "{printed}");
    let left = webhooks(&sandbox)?;
    assert!(
        left.contains("kyverno-resource-validating-webhook-cfg") && !left.contains("shadow"),
        "{left}"
    );
    Ok(())
}

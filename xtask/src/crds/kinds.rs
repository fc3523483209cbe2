//! Every kind, with the names, versions and columns that Kyverno serves it under. Our own columns come last, so that
//! scripts find the others where they were.

use pintle_api::{cel, classic, global_context, report, update_request};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::schema::{of, put, resource, with_header, without_descriptions, without_old_spellings};
use VersionStatus::{Deprecated, Retired, Served, Stored};

/// Kinds that have one schema.
pub(super) struct SchemaGroup {
    pub(super) file: &'static str,
    pub(super) group: &'static str,
    pub(super) schema: Value,
    pub(super) selectable: Option<&'static str>,
    pub(super) kinds: Vec<Kind>,
}

pub(super) struct Kind {
    pub(super) name: String,
    pub(super) short: Option<&'static str>,
    pub(super) namespaced: bool,
    pub(super) versions: Versions,
    pub(super) columns: Vec<Column>,
}

type Versions = &'static [(&'static str, VersionStatus)];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum VersionStatus {
    Stored,
    Served,
    Deprecated,
    Retired,
}

impl VersionStatus {
    pub(super) fn is_stored(self) -> bool {
        self == Stored
    }

    pub(super) fn is_served(self) -> bool {
        self != Retired
    }

    pub(super) fn is_deprecated(self) -> bool {
        matches!(self, Deprecated | Retired)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) name: &'static str,
    pub(super) r#type: &'static str,
    pub(super) path: &'static str,
    /// Shown only with `-o wide`.
    pub(super) wide: bool,
}

const fn column(name: &'static str, r#type: &'static str, path: &'static str) -> Column {
    Column {
        name,
        r#type,
        path,
        wide: false,
    }
}

const fn wide(name: &'static str, r#type: &'static str, path: &'static str) -> Column {
    Column {
        name,
        r#type,
        path,
        wide: true,
    }
}

const AGE: Column = column("AGE", "date", ".metadata.creationTimestamp");
const LOWER_AGE: Column = Column { name: "Age", ..AGE };
const READY: Column = column("READY", "string", ".status.conditionStatus.ready");
const SYNC: [Column; 6] = [
    column("SYNC", "string", ".status.sync.state"),
    column("WANTED", "integer", ".status.sync.wanted"),
    column("IN SYNC", "integer", ".status.sync.inSync"),
    column("PENDING", "integer", ".status.sync.pending"),
    column("FAILING", "integer", ".status.sync.failing"),
    column("CONFLICTS", "integer", ".status.sync.conflicts"),
];
const RUNS: [Column; 5] = [
    column("SYNC", "string", ".status.sync.state"),
    column("LAST RUN", "date", ".status.lastExecutionTime"),
    // kubectl prints a date in the future as invalid.
    column("NEXT RUN", "string", ".status.nextExecutionTime"),
    column("DELETED", "integer", ".status.lastDeleted"),
    column("FAILING", "integer", ".status.sync.failing"),
];

const CEL_VERSIONS: Versions = &[("v1", Served), ("v1alpha1", Deprecated), ("v1beta1", Stored)];
const V2_VERSIONS: Versions = &[("v2", Stored), ("v2beta1", Deprecated)];

fn namespaced(name: &str, short: &'static str, versions: Versions, columns: &[Column]) -> Kind {
    Kind {
        name: name.to_owned(),
        short: Some(short),
        namespaced: true,
        versions,
        columns: columns.to_vec(),
    }
}

fn cluster(name: &str, short: &'static str, versions: Versions, columns: &[Column]) -> Kind {
    Kind {
        namespaced: false,
        ..namespaced(name, short, versions, columns)
    }
}

/// A namespaced kind, and its twin with `Cluster` before the name.
fn namespaced_and_cluster(name: &str, short: [&'static str; 2], versions: Versions, columns: &[Column]) -> Vec<Kind> {
    let [local, global] = short;
    vec![
        namespaced(name, local, versions, columns),
        cluster(&format!("Cluster{name}"), global, versions, columns),
    ]
}

fn family(file: &'static str, group: &'static str, schema: Value, kinds: Vec<Kind>) -> SchemaGroup {
    SchemaGroup {
        file,
        group,
        schema,
        selectable: None,
        kinds,
    }
}

pub(super) fn families() -> Vec<SchemaGroup> {
    let by_mode = |family| SchemaGroup {
        selectable: Some(".spec.evaluation.mode"),
        ..family
    };
    let exception = |versions, short| Kind {
        short,
        ..namespaced("PolicyException", Default::default(), versions, &[])
    };
    let classic_exception = resource(without_old_spellings(of::<classic::ExceptionSpec>()), None);
    let cel_exception = resource(of::<cel::ExceptionSpec>(), None);
    vec![
        policies(),
        cleanup_policies(),
        family(
            "classic-exception",
            "kyverno.io",
            classic_exception,
            vec![exception(V2_VERSIONS, Some("polex"))],
        ),
        global_context_entries(),
        update_requests(),
        by_mode(cel_policies::<cel::ValidatingSpec>(
            "validating",
            "ValidatingPolicy",
            ["vpol", "nvpol"],
        )),
        by_mode(cel_policies::<cel::MutatingSpec>(
            "mutating",
            "MutatingPolicy",
            ["mpol", "nmpol"],
        )),
        cel_policies::<cel::GeneratingSpec>("generating", "GeneratingPolicy", ["gpol", "ngpol"]),
        cel_policies::<cel::DeletingSpec>("deleting", "DeletingPolicy", ["dpol", "ndpol"]),
        cel_policies::<cel::ImageValidatingSpec>("image-validating", "ImageValidatingPolicy", ["ivpol", "nivpol"]),
        family(
            "cel-exception",
            "policies.kyverno.io",
            cel_exception,
            vec![exception(CEL_VERSIONS, None)],
        ),
        policy_reports(),
        open_reports(),
        ephemeral_reports(),
    ]
}

fn policies() -> SchemaGroup {
    let columns = [
        column("ADMISSION", "boolean", ".spec.admission"),
        column("BACKGROUND", "boolean", ".spec.background"),
        column("READY", "string", r#".status.conditions[?(@.type == "Ready")].status"#),
        AGE,
        wide("FAILURE POLICY", "string", ".spec.failurePolicy"),
        wide("VALIDATE", "integer", ".status.rulecount.validate"),
        wide("MUTATE", "integer", ".status.rulecount.mutate"),
        wide("GENERATE", "integer", ".status.rulecount.generate"),
        wide("VERIFY IMAGES", "integer", ".status.rulecount.verifyimages"),
        column(
            "MESSAGE",
            "string",
            r#".status.conditions[?(@.type == "Ready")].message"#,
        ),
    ];
    let mut status = of::<classic::Status>();
    put(
        &mut status,
        "/properties/autogen/properties/rules",
        "items",
        without_descriptions(of::<classic::Rule>()),
    );
    let kinds = namespaced_and_cluster(
        "Policy",
        ["pol", "cpol"],
        &[("v1", Stored), ("v2beta1", Served)],
        &[&columns[..], &SYNC].concat(),
    );
    family(
        "policy",
        "kyverno.io",
        resource(of::<classic::Spec>(), Some(status)),
        kinds,
    )
}

fn cleanup_policies() -> SchemaGroup {
    let columns = [&[column("Schedule", "string", ".spec.schedule"), LOWER_AGE][..], &RUNS].concat();
    let schema = resource(
        without_old_spellings(of::<classic::CleanupSpec>()),
        Some(of::<classic::CleanupStatus>()),
    );
    family(
        "cleanup",
        "kyverno.io",
        schema,
        namespaced_and_cluster("CleanupPolicy", ["cleanpol", "ccleanpol"], V2_VERSIONS, &columns),
    )
}

fn global_context_entries() -> SchemaGroup {
    let columns = [
        AGE,
        column("REFRESH INTERVAL", "string", ".spec.apiCall.refreshInterval"),
        column("LAST REFRESH", "date", ".status.lastRefreshTime"),
    ];
    let versions = &[("v2", Served), ("v2alpha1", Deprecated), ("v2beta1", Stored)];
    let schema = resource(of::<global_context::Spec>(), Some(of::<global_context::Status>()));
    family(
        "global-context",
        "kyverno.io",
        schema,
        vec![cluster("GlobalContextEntry", "gctxentry", versions, &columns)],
    )
}

fn update_requests() -> SchemaGroup {
    let columns = [
        column("Policy", "string", ".spec.policy"),
        column("RuleType", "string", ".spec.requestType"),
        column("ResourceKind", "string", ".spec.resource.kind"),
        column("ResourceName", "string", ".spec.resource.name"),
        column("ResourceNamespace", "string", ".spec.resource.namespace"),
        column("status", "string", ".status.state"),
        LOWER_AGE,
    ];
    let mut schema = resource(of::<update_request::Spec>(), Some(of::<update_request::Status>()));
    put(&mut schema, "", "required", json!([]));
    let kind = namespaced("UpdateRequest", "ur", &[("v1beta1", Retired), ("v2", Stored)], &columns);
    family("update-request", "kyverno.io", schema, vec![kind])
}

fn cel_policies<Spec: JsonSchema>(file: &'static str, name: &str, short: [&'static str; 2]) -> SchemaGroup {
    let [global, local] = short;
    let columns = &match name {
        "GeneratingPolicy" => [&[AGE][..], &SYNC].concat(),
        "MutatingPolicy" => [&[AGE, READY][..], &SYNC].concat(),
        "DeletingPolicy" => [&[AGE, READY][..], &RUNS].concat(),
        _ => vec![AGE, READY],
    };
    let mut status = of::<cel::Status>();
    let config = "/properties/autogen/properties/configs/additionalProperties/properties";
    put(&mut status, config, "spec", without_descriptions(of::<Spec>()));
    let kinds = vec![
        cluster(name, global, CEL_VERSIONS, columns),
        namespaced(
            &format!("Namespaced{name}"),
            local,
            &[("v1", Served), ("v1beta1", Stored)],
            columns,
        ),
    ];
    family(file, "policies.kyverno.io", resource(of::<Spec>(), Some(status)), kinds)
}

const REPORT_COLUMNS: &[Column] = &[
    column("Kind", "string", ".scope.kind"),
    column("Name", "string", ".scope.name"),
    column("Pass", "integer", ".summary.pass"),
    column("Fail", "integer", ".summary.fail"),
    column("Warn", "integer", ".summary.warn"),
    column("Error", "integer", ".summary.error"),
    column("Skip", "integer", ".summary.skip"),
    LOWER_AGE,
];

fn policy_reports() -> SchemaGroup {
    let kinds = namespaced_and_cluster(
        "PolicyReport",
        ["polr", "cpolr"],
        &[("v1alpha2", Stored)],
        REPORT_COLUMNS,
    );
    family(
        "policy-report",
        "wgpolicyk8s.io",
        with_header(of::<report::Report>()),
        kinds,
    )
}

/// Other engines write these too, so the fields that we do not know are kept.
fn open_reports() -> SchemaGroup {
    let mut schema = with_header(of::<report::Report>());
    put(&mut schema, "", "x-kubernetes-preserve-unknown-fields", true.into());
    let kinds = namespaced_and_cluster("Report", ["reps", "creps"], &[("v1alpha1", Stored)], REPORT_COLUMNS);
    family("open-report", "openreports.io", schema, kinds)
}

fn ephemeral_reports() -> SchemaGroup {
    let columns = |uid_is_wide| {
        let uid = column("Uid", "string", r".metadata.labels['audit\.kyverno\.io/resource\.uid']");
        [
            column("Source", "string", r".metadata.labels['audit\.kyverno\.io/source']"),
            column(
                "Group",
                "string",
                r".metadata.labels['audit\.kyverno\.io/resource\.group']",
            ),
            column(
                "Kind",
                "string",
                r".metadata.labels['audit\.kyverno\.io/resource\.kind']",
            ),
            column(
                "Owner",
                "string",
                r".metadata.annotations['audit\.kyverno\.io/resource\.name']",
            ),
            column("Pass", "integer", ".spec.summary.pass"),
            column("Fail", "integer", ".spec.summary.fail"),
            column("Warn", "integer", ".spec.summary.warn"),
            column("Error", "integer", ".spec.summary.error"),
            column("Skip", "integer", ".spec.summary.skip"),
            LOWER_AGE,
            Column {
                wide: uid_is_wide,
                ..uid
            },
            wide(
                "Hash",
                "string",
                r".metadata.labels['audit\.kyverno\.io/resource\.hash']",
            ),
        ]
    };
    let kinds = vec![
        namespaced("EphemeralReport", "ephr", &[("v1", Stored)], &columns(true)),
        cluster("ClusterEphemeralReport", "cephr", &[("v1", Stored)], &columns(false)),
    ];
    family(
        "ephemeral-report",
        "reports.kyverno.io",
        resource(of::<report::EphemeralSpec>(), None),
        kinds,
    )
}

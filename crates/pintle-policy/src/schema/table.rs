//! Generated from Kubernetes 1.34 by `cargo xtask schema`. Do not edit.

use super::Merge::{self, AtomicMap, Keyed, Plain, Set};
use super::{Field, Schema};

const fn field(apply: Merge, patch: Merge, schema: &'static Schema) -> Field { Field { apply, patch, schema } }

pub(super) static KINDS: &[((&str, &str), &Schema)] = &[
    (("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"), &ADMISSIONREGISTRATION_V1_MUTATINGWEBHOOKCONFIGURATION),
    (("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"), &ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICY),
    (("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"), &ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYBINDING),
    (("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"), &ADMISSIONREGISTRATION_V1_VALIDATINGWEBHOOKCONFIGURATION),
    (("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"), &ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICY),
    (("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicyBinding"), &ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYBINDING),
    (("apiextensions.k8s.io/v1", "CustomResourceDefinition"), &APIEXTENSIONS_V1_CUSTOMRESOURCEDEFINITION),
    (("apiregistration.k8s.io/v1", "APIService"), &APIREGISTRATION_V1_APISERVICE),
    (("apps/v1", "ControllerRevision"), &APPS_V1_CONTROLLERREVISION),
    (("apps/v1", "DaemonSet"), &APPS_V1_DAEMONSET),
    (("apps/v1", "Deployment"), &APPS_V1_DEPLOYMENT),
    (("apps/v1", "ReplicaSet"), &APPS_V1_REPLICASET),
    (("apps/v1", "StatefulSet"), &APPS_V1_STATEFULSET),
    (("authentication.k8s.io/v1", "SelfSubjectReview"), &AUTHENTICATION_V1_SELFSUBJECTREVIEW),
    (("authentication.k8s.io/v1", "TokenRequest"), &AUTHENTICATION_V1_TOKENREQUEST),
    (("authentication.k8s.io/v1", "TokenReview"), &AUTHENTICATION_V1_TOKENREVIEW),
    (("authorization.k8s.io/v1", "LocalSubjectAccessReview"), &AUTHORIZATION_V1_LOCALSUBJECTACCESSREVIEW),
    (("authorization.k8s.io/v1", "SelfSubjectAccessReview"), &AUTHORIZATION_V1_SELFSUBJECTACCESSREVIEW),
    (("authorization.k8s.io/v1", "SelfSubjectRulesReview"), &AUTHORIZATION_V1_SELFSUBJECTRULESREVIEW),
    (("authorization.k8s.io/v1", "SubjectAccessReview"), &AUTHORIZATION_V1_SUBJECTACCESSREVIEW),
    (("autoscaling/v1", "HorizontalPodAutoscaler"), &AUTOSCALING_V1_HORIZONTALPODAUTOSCALER),
    (("autoscaling/v1", "Scale"), &AUTOSCALING_V1_SCALE),
    (("autoscaling/v2", "HorizontalPodAutoscaler"), &AUTOSCALING_V2_HORIZONTALPODAUTOSCALER),
    (("batch/v1", "CronJob"), &BATCH_V1_CRONJOB),
    (("batch/v1", "Job"), &BATCH_V1_JOB),
    (("certificates.k8s.io/v1", "CertificateSigningRequest"), &CERTIFICATES_V1_CERTIFICATESIGNINGREQUEST),
    (("certificates.k8s.io/v1beta1", "ClusterTrustBundle"), &CERTIFICATES_V1BETA1_CLUSTERTRUSTBUNDLE),
    (("coordination.k8s.io/v1", "Lease"), &COORDINATION_V1_LEASE),
    (("coordination.k8s.io/v1beta1", "LeaseCandidate"), &COORDINATION_V1BETA1_LEASECANDIDATE),
    (("discovery.k8s.io/v1", "EndpointSlice"), &DISCOVERY_V1_ENDPOINTSLICE),
    (("events.k8s.io/v1", "Event"), &EVENTS_V1_EVENT),
    (("flowcontrol.apiserver.k8s.io/v1", "FlowSchema"), &FLOWCONTROL_V1_FLOWSCHEMA),
    (("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration"), &FLOWCONTROL_V1_PRIORITYLEVELCONFIGURATION),
    (("networking.k8s.io/v1", "IPAddress"), &NETWORKING_V1_IPADDRESS),
    (("networking.k8s.io/v1", "Ingress"), &NETWORKING_V1_INGRESS),
    (("networking.k8s.io/v1", "IngressClass"), &NETWORKING_V1_INGRESSCLASS),
    (("networking.k8s.io/v1", "NetworkPolicy"), &NETWORKING_V1_NETWORKPOLICY),
    (("networking.k8s.io/v1", "ServiceCIDR"), &NETWORKING_V1_SERVICECIDR),
    (("networking.k8s.io/v1beta1", "IPAddress"), &NETWORKING_V1BETA1_IPADDRESS),
    (("networking.k8s.io/v1beta1", "ServiceCIDR"), &NETWORKING_V1BETA1_SERVICECIDR),
    (("node.k8s.io/v1", "RuntimeClass"), &NODE_V1_RUNTIMECLASS),
    (("policy/v1", "Eviction"), &POLICY_V1_EVICTION),
    (("policy/v1", "PodDisruptionBudget"), &POLICY_V1_PODDISRUPTIONBUDGET),
    (("rbac.authorization.k8s.io/v1", "ClusterRole"), &RBAC_V1_CLUSTERROLE),
    (("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), &RBAC_V1_CLUSTERROLEBINDING),
    (("rbac.authorization.k8s.io/v1", "Role"), &RBAC_V1_ROLE),
    (("rbac.authorization.k8s.io/v1", "RoleBinding"), &RBAC_V1_ROLEBINDING),
    (("resource.k8s.io/v1", "DeviceClass"), &RESOURCE_V1_DEVICECLASS),
    (("resource.k8s.io/v1", "ResourceClaim"), &RESOURCE_V1_RESOURCECLAIM),
    (("resource.k8s.io/v1", "ResourceClaimTemplate"), &RESOURCE_V1_RESOURCECLAIMTEMPLATE),
    (("resource.k8s.io/v1", "ResourceSlice"), &RESOURCE_V1_RESOURCESLICE),
    (("resource.k8s.io/v1beta1", "DeviceClass"), &RESOURCE_V1BETA1_DEVICECLASS),
    (("resource.k8s.io/v1beta1", "ResourceClaim"), &RESOURCE_V1BETA1_RESOURCECLAIM),
    (("resource.k8s.io/v1beta1", "ResourceClaimTemplate"), &RESOURCE_V1BETA1_RESOURCECLAIMTEMPLATE),
    (("resource.k8s.io/v1beta1", "ResourceSlice"), &RESOURCE_V1BETA1_RESOURCESLICE),
    (("resource.k8s.io/v1beta2", "DeviceClass"), &RESOURCE_V1BETA2_DEVICECLASS),
    (("resource.k8s.io/v1beta2", "ResourceClaim"), &RESOURCE_V1BETA2_RESOURCECLAIM),
    (("resource.k8s.io/v1beta2", "ResourceClaimTemplate"), &RESOURCE_V1BETA2_RESOURCECLAIMTEMPLATE),
    (("resource.k8s.io/v1beta2", "ResourceSlice"), &RESOURCE_V1BETA2_RESOURCESLICE),
    (("scheduling.k8s.io/v1", "PriorityClass"), &SCHEDULING_V1_PRIORITYCLASS),
    (("storage.k8s.io/v1", "CSIDriver"), &STORAGE_V1_CSIDRIVER),
    (("storage.k8s.io/v1", "CSINode"), &STORAGE_V1_CSINODE),
    (("storage.k8s.io/v1", "CSIStorageCapacity"), &STORAGE_V1_CSISTORAGECAPACITY),
    (("storage.k8s.io/v1", "StorageClass"), &STORAGE_V1_STORAGECLASS),
    (("storage.k8s.io/v1", "VolumeAttachment"), &STORAGE_V1_VOLUMEATTACHMENT),
    (("storage.k8s.io/v1", "VolumeAttributesClass"), &STORAGE_V1_VOLUMEATTRIBUTESCLASS),
    (("storage.k8s.io/v1beta1", "VolumeAttributesClass"), &STORAGE_V1BETA1_VOLUMEATTRIBUTESCLASS),
    (("v1", "Binding"), &CORE_V1_BINDING),
    (("v1", "ComponentStatus"), &CORE_V1_COMPONENTSTATUS),
    (("v1", "ConfigMap"), &CORE_V1_CONFIGMAP),
    (("v1", "Endpoints"), &CORE_V1_ENDPOINTS),
    (("v1", "Event"), &CORE_V1_EVENT),
    (("v1", "LimitRange"), &CORE_V1_LIMITRANGE),
    (("v1", "Namespace"), &CORE_V1_NAMESPACE),
    (("v1", "Node"), &CORE_V1_NODE),
    (("v1", "PersistentVolume"), &CORE_V1_PERSISTENTVOLUME),
    (("v1", "PersistentVolumeClaim"), &CORE_V1_PERSISTENTVOLUMECLAIM),
    (("v1", "Pod"), &CORE_V1_POD),
    (("v1", "PodTemplate"), &CORE_V1_PODTEMPLATE),
    (("v1", "ReplicationController"), &CORE_V1_REPLICATIONCONTROLLER),
    (("v1", "ResourceQuota"), &CORE_V1_RESOURCEQUOTA),
    (("v1", "Secret"), &CORE_V1_SECRET),
    (("v1", "Service"), &CORE_V1_SERVICE),
    (("v1", "ServiceAccount"), &CORE_V1_SERVICEACCOUNT),
];

pub(super) static ADMISSIONREGISTRATION_V1_MATCHRESOURCES: Schema = Schema { fields: &[("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("objectSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_MUTATINGWEBHOOK: Schema = Schema { fields: &[("matchConditions", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("objectSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_MUTATINGWEBHOOKCONFIGURATION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("webhooks", field(Keyed(&["name"]), Keyed(&["name"]), &ADMISSIONREGISTRATION_V1_MUTATINGWEBHOOK))] };
pub(super) static ADMISSIONREGISTRATION_V1_PARAMREF: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICY: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYSPEC)), ("status", field(Plain, Plain, &ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYSTATUS))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYBINDING: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYBINDINGSPEC))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYBINDINGSPEC: Schema = Schema { fields: &[("matchResources", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1_MATCHRESOURCES)), ("paramRef", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1_PARAMREF)), ("validationActions", field(Set, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYSPEC: Schema = Schema { fields: &[("matchConditions", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("matchConstraints", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1_MATCHRESOURCES)), ("paramKind", field(AtomicMap, Plain, Schema::PLAIN)), ("variables", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGADMISSIONPOLICYSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGWEBHOOK: Schema = Schema { fields: &[("matchConditions", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("objectSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1_VALIDATINGWEBHOOKCONFIGURATION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("webhooks", field(Keyed(&["name"]), Keyed(&["name"]), &ADMISSIONREGISTRATION_V1_VALIDATINGWEBHOOK))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_MATCHRESOURCES: Schema = Schema { fields: &[("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("objectSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICY: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYSPEC))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYBINDING: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYBINDINGSPEC))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYBINDINGSPEC: Schema = Schema { fields: &[("matchResources", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1BETA1_MATCHRESOURCES)), ("paramRef", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1BETA1_PARAMREF))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_MUTATINGADMISSIONPOLICYSPEC: Schema = Schema { fields: &[("matchConditions", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("matchConstraints", field(AtomicMap, Plain, &ADMISSIONREGISTRATION_V1BETA1_MATCHRESOURCES)), ("paramKind", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static ADMISSIONREGISTRATION_V1BETA1_PARAMREF: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static APPS_V1_CONTROLLERREVISION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static APPS_V1_DAEMONSET: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &APPS_V1_DAEMONSETSPEC)), ("status", field(Plain, Plain, &APPS_V1_DAEMONSETSTATUS))] };
pub(super) static APPS_V1_DAEMONSETSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static APPS_V1_DAEMONSETSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static APPS_V1_DEPLOYMENT: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &APPS_V1_DEPLOYMENTSPEC)), ("status", field(Plain, Plain, &APPS_V1_DEPLOYMENTSTATUS))] };
pub(super) static APPS_V1_DEPLOYMENTSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static APPS_V1_DEPLOYMENTSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static APPS_V1_REPLICASET: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &APPS_V1_REPLICASETSPEC)), ("status", field(Plain, Plain, &APPS_V1_REPLICASETSTATUS))] };
pub(super) static APPS_V1_REPLICASETSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static APPS_V1_REPLICASETSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static APPS_V1_STATEFULSET: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &APPS_V1_STATEFULSETSPEC)), ("status", field(Plain, Plain, &APPS_V1_STATEFULSETSTATUS))] };
pub(super) static APPS_V1_STATEFULSETSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC)), ("volumeClaimTemplates", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMECLAIM))] };
pub(super) static APPS_V1_STATEFULSETSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static AUTHENTICATION_V1_SELFSUBJECTREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHENTICATION_V1_TOKENREQUEST: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHENTICATION_V1_TOKENREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHORIZATION_V1_LOCALSUBJECTACCESSREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHORIZATION_V1_SELFSUBJECTACCESSREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHORIZATION_V1_SELFSUBJECTRULESREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTHORIZATION_V1_SUBJECTACCESSREVIEW: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTOSCALING_V1_HORIZONTALPODAUTOSCALER: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &AUTOSCALING_V1_HORIZONTALPODAUTOSCALERSPEC))] };
pub(super) static AUTOSCALING_V1_HORIZONTALPODAUTOSCALERSPEC: Schema = Schema { fields: &[("scaleTargetRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static AUTOSCALING_V1_SCALE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static AUTOSCALING_V2_EXTERNALMETRICSOURCE: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static AUTOSCALING_V2_EXTERNALMETRICSTATUS: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static AUTOSCALING_V2_HORIZONTALPODAUTOSCALER: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &AUTOSCALING_V2_HORIZONTALPODAUTOSCALERSPEC)), ("status", field(Plain, Plain, &AUTOSCALING_V2_HORIZONTALPODAUTOSCALERSTATUS))] };
pub(super) static AUTOSCALING_V2_HORIZONTALPODAUTOSCALERSPEC: Schema = Schema { fields: &[("metrics", field(Plain, Plain, &AUTOSCALING_V2_METRICSPEC))] };
pub(super) static AUTOSCALING_V2_HORIZONTALPODAUTOSCALERSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN)), ("currentMetrics", field(Plain, Plain, &AUTOSCALING_V2_METRICSTATUS))] };
pub(super) static AUTOSCALING_V2_METRICIDENTIFIER: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static AUTOSCALING_V2_METRICSPEC: Schema = Schema { fields: &[("external", field(Plain, Plain, &AUTOSCALING_V2_EXTERNALMETRICSOURCE)), ("object", field(Plain, Plain, &AUTOSCALING_V2_OBJECTMETRICSOURCE)), ("pods", field(Plain, Plain, &AUTOSCALING_V2_PODSMETRICSOURCE))] };
pub(super) static AUTOSCALING_V2_METRICSTATUS: Schema = Schema { fields: &[("external", field(Plain, Plain, &AUTOSCALING_V2_EXTERNALMETRICSTATUS)), ("object", field(Plain, Plain, &AUTOSCALING_V2_OBJECTMETRICSTATUS)), ("pods", field(Plain, Plain, &AUTOSCALING_V2_PODSMETRICSTATUS))] };
pub(super) static AUTOSCALING_V2_OBJECTMETRICSOURCE: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static AUTOSCALING_V2_OBJECTMETRICSTATUS: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static AUTOSCALING_V2_PODSMETRICSOURCE: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static AUTOSCALING_V2_PODSMETRICSTATUS: Schema = Schema { fields: &[("metric", field(Plain, Plain, &AUTOSCALING_V2_METRICIDENTIFIER))] };
pub(super) static BATCH_V1_CRONJOB: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &BATCH_V1_CRONJOBSPEC))] };
pub(super) static BATCH_V1_CRONJOBSPEC: Schema = Schema { fields: &[("jobTemplate", field(Plain, Plain, &BATCH_V1_JOBTEMPLATESPEC))] };
pub(super) static BATCH_V1_JOB: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &BATCH_V1_JOBSPEC)), ("status", field(Plain, Plain, &BATCH_V1_JOBSTATUS))] };
pub(super) static BATCH_V1_JOBSPEC: Schema = Schema { fields: &[("podFailurePolicy", field(Plain, Plain, &BATCH_V1_PODFAILUREPOLICY)), ("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static BATCH_V1_JOBSTATUS: Schema = Schema { fields: &[("conditions", field(Plain, Keyed(&["type"]), Schema::PLAIN)), ("uncountedTerminatedPods", field(Plain, Plain, &BATCH_V1_UNCOUNTEDTERMINATEDPODS))] };
pub(super) static BATCH_V1_JOBTEMPLATESPEC: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &BATCH_V1_JOBSPEC))] };
pub(super) static BATCH_V1_PODFAILUREPOLICY: Schema = Schema { fields: &[("rules", field(Plain, Plain, &BATCH_V1_PODFAILUREPOLICYRULE))] };
pub(super) static BATCH_V1_PODFAILUREPOLICYONEXITCODESREQUIREMENT: Schema = Schema { fields: &[("values", field(Set, Plain, Schema::PLAIN))] };
pub(super) static BATCH_V1_PODFAILUREPOLICYRULE: Schema = Schema { fields: &[("onExitCodes", field(Plain, Plain, &BATCH_V1_PODFAILUREPOLICYONEXITCODESREQUIREMENT))] };
pub(super) static BATCH_V1_UNCOUNTEDTERMINATEDPODS: Schema = Schema { fields: &[("failed", field(Set, Plain, Schema::PLAIN)), ("succeeded", field(Set, Plain, Schema::PLAIN))] };
pub(super) static CERTIFICATES_V1_CERTIFICATESIGNINGREQUEST: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &CERTIFICATES_V1_CERTIFICATESIGNINGREQUESTSTATUS))] };
pub(super) static CERTIFICATES_V1_CERTIFICATESIGNINGREQUESTSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static CERTIFICATES_V1BETA1_CLUSTERTRUSTBUNDLE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static COORDINATION_V1_LEASE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static COORDINATION_V1BETA1_LEASECANDIDATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static CORE_V1_AFFINITY: Schema = Schema { fields: &[("nodeAffinity", field(Plain, Plain, &CORE_V1_NODEAFFINITY)), ("podAffinity", field(Plain, Plain, &CORE_V1_PODAFFINITY)), ("podAntiAffinity", field(Plain, Plain, &CORE_V1_PODANTIAFFINITY))] };
pub(super) static CORE_V1_BINDING: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("target", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CSIPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("controllerExpandSecretRef", field(AtomicMap, Plain, Schema::PLAIN)), ("controllerPublishSecretRef", field(AtomicMap, Plain, Schema::PLAIN)), ("nodeExpandSecretRef", field(AtomicMap, Plain, Schema::PLAIN)), ("nodePublishSecretRef", field(AtomicMap, Plain, Schema::PLAIN)), ("nodeStageSecretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CSIVOLUMESOURCE: Schema = Schema { fields: &[("nodePublishSecretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CEPHFSPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CEPHFSVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CINDERPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CINDERVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CLUSTERTRUSTBUNDLEPROJECTION: Schema = Schema { fields: &[("labelSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_COMPONENTSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN)), ("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static CORE_V1_CONFIGMAP: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static CORE_V1_CONTAINER: Schema = Schema { fields: &[("env", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_ENVVAR)), ("ports", field(Keyed(&["containerPort","protocol"]), Keyed(&["containerPort","protocol"]), Schema::PLAIN)), ("resources", field(Plain, Plain, &CORE_V1_RESOURCEREQUIREMENTS)), ("restartPolicyRules", field(Plain, Plain, &CORE_V1_CONTAINERRESTARTRULE)), ("volumeDevices", field(Keyed(&["devicePath"]), Keyed(&["devicePath"]), Schema::PLAIN)), ("volumeMounts", field(Keyed(&["mountPath"]), Keyed(&["mountPath"]), Schema::PLAIN))] };
pub(super) static CORE_V1_CONTAINERRESTARTRULE: Schema = Schema { fields: &[("exitCodes", field(Plain, Plain, &CORE_V1_CONTAINERRESTARTRULEONEXITCODES))] };
pub(super) static CORE_V1_CONTAINERRESTARTRULEONEXITCODES: Schema = Schema { fields: &[("values", field(Set, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_CONTAINERSTATUS: Schema = Schema { fields: &[("allocatedResourcesStatus", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_RESOURCESTATUS)), ("resources", field(Plain, Plain, &CORE_V1_RESOURCEREQUIREMENTS)), ("volumeMounts", field(Keyed(&["mountPath"]), Keyed(&["mountPath"]), Schema::PLAIN))] };
pub(super) static CORE_V1_DOWNWARDAPIPROJECTION: Schema = Schema { fields: &[("items", field(Plain, Plain, &CORE_V1_DOWNWARDAPIVOLUMEFILE))] };
pub(super) static CORE_V1_DOWNWARDAPIVOLUMEFILE: Schema = Schema { fields: &[("fieldRef", field(AtomicMap, Plain, Schema::PLAIN)), ("resourceFieldRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_DOWNWARDAPIVOLUMESOURCE: Schema = Schema { fields: &[("items", field(Plain, Plain, &CORE_V1_DOWNWARDAPIVOLUMEFILE))] };
pub(super) static CORE_V1_ENDPOINTADDRESS: Schema = Schema { fields: &[("targetRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_ENDPOINTSUBSET: Schema = Schema { fields: &[("addresses", field(Plain, Plain, &CORE_V1_ENDPOINTADDRESS)), ("notReadyAddresses", field(Plain, Plain, &CORE_V1_ENDPOINTADDRESS))] };
pub(super) static CORE_V1_ENDPOINTS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("subsets", field(Plain, Plain, &CORE_V1_ENDPOINTSUBSET))] };
pub(super) static CORE_V1_ENVVAR: Schema = Schema { fields: &[("valueFrom", field(Plain, Plain, &CORE_V1_ENVVARSOURCE))] };
pub(super) static CORE_V1_ENVVARSOURCE: Schema = Schema { fields: &[("configMapKeyRef", field(AtomicMap, Plain, Schema::PLAIN)), ("fieldRef", field(AtomicMap, Plain, Schema::PLAIN)), ("fileKeyRef", field(AtomicMap, Plain, Schema::PLAIN)), ("resourceFieldRef", field(AtomicMap, Plain, Schema::PLAIN)), ("secretKeyRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_EPHEMERALCONTAINER: Schema = Schema { fields: &[("env", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_ENVVAR)), ("ports", field(Keyed(&["containerPort","protocol"]), Keyed(&["containerPort","protocol"]), Schema::PLAIN)), ("resources", field(Plain, Plain, &CORE_V1_RESOURCEREQUIREMENTS)), ("restartPolicyRules", field(Plain, Plain, &CORE_V1_CONTAINERRESTARTRULE)), ("volumeDevices", field(Keyed(&["devicePath"]), Keyed(&["devicePath"]), Schema::PLAIN)), ("volumeMounts", field(Keyed(&["mountPath"]), Keyed(&["mountPath"]), Schema::PLAIN))] };
pub(super) static CORE_V1_EPHEMERALVOLUMESOURCE: Schema = Schema { fields: &[("volumeClaimTemplate", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMECLAIMTEMPLATE))] };
pub(super) static CORE_V1_EVENT: Schema = Schema { fields: &[("involvedObject", field(AtomicMap, Plain, Schema::PLAIN)), ("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("related", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_FLEXPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_FLEXVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_ISCSIPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_ISCSIVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_LIMITRANGE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static CORE_V1_NAMESPACE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &CORE_V1_NAMESPACESTATUS))] };
pub(super) static CORE_V1_NAMESPACESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static CORE_V1_NODE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_NODESPEC)), ("status", field(Plain, Plain, &CORE_V1_NODESTATUS))] };
pub(super) static CORE_V1_NODEAFFINITY: Schema = Schema { fields: &[("preferredDuringSchedulingIgnoredDuringExecution", field(Plain, Plain, &CORE_V1_PREFERREDSCHEDULINGTERM)), ("requiredDuringSchedulingIgnoredDuringExecution", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_NODESPEC: Schema = Schema { fields: &[("podCIDRs", field(Set, Set, Schema::PLAIN))] };
pub(super) static CORE_V1_NODESTATUS: Schema = Schema { fields: &[("addresses", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN)), ("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static CORE_V1_PERSISTENTVOLUME: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMESPEC))] };
pub(super) static CORE_V1_PERSISTENTVOLUMECLAIM: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMECLAIMSPEC)), ("status", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMECLAIMSTATUS))] };
pub(super) static CORE_V1_PERSISTENTVOLUMECLAIMSPEC: Schema = Schema { fields: &[("dataSource", field(AtomicMap, Plain, Schema::PLAIN)), ("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_PERSISTENTVOLUMECLAIMSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static CORE_V1_PERSISTENTVOLUMECLAIMTEMPLATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMECLAIMSPEC))] };
pub(super) static CORE_V1_PERSISTENTVOLUMESPEC: Schema = Schema { fields: &[("cephfs", field(Plain, Plain, &CORE_V1_CEPHFSPERSISTENTVOLUMESOURCE)), ("cinder", field(Plain, Plain, &CORE_V1_CINDERPERSISTENTVOLUMESOURCE)), ("claimRef", field(AtomicMap, Plain, Schema::PLAIN)), ("csi", field(Plain, Plain, &CORE_V1_CSIPERSISTENTVOLUMESOURCE)), ("flexVolume", field(Plain, Plain, &CORE_V1_FLEXPERSISTENTVOLUMESOURCE)), ("iscsi", field(Plain, Plain, &CORE_V1_ISCSIPERSISTENTVOLUMESOURCE)), ("nodeAffinity", field(Plain, Plain, &CORE_V1_VOLUMENODEAFFINITY)), ("rbd", field(Plain, Plain, &CORE_V1_RBDPERSISTENTVOLUMESOURCE)), ("scaleIO", field(Plain, Plain, &CORE_V1_SCALEIOPERSISTENTVOLUMESOURCE)), ("storageos", field(Plain, Plain, &CORE_V1_STORAGEOSPERSISTENTVOLUMESOURCE))] };
pub(super) static CORE_V1_POD: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_PODSPEC)), ("status", field(Plain, Plain, &CORE_V1_PODSTATUS))] };
pub(super) static CORE_V1_PODAFFINITY: Schema = Schema { fields: &[("preferredDuringSchedulingIgnoredDuringExecution", field(Plain, Plain, &CORE_V1_WEIGHTEDPODAFFINITYTERM)), ("requiredDuringSchedulingIgnoredDuringExecution", field(Plain, Plain, &CORE_V1_PODAFFINITYTERM))] };
pub(super) static CORE_V1_PODAFFINITYTERM: Schema = Schema { fields: &[("labelSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_PODANTIAFFINITY: Schema = Schema { fields: &[("preferredDuringSchedulingIgnoredDuringExecution", field(Plain, Plain, &CORE_V1_WEIGHTEDPODAFFINITYTERM)), ("requiredDuringSchedulingIgnoredDuringExecution", field(Plain, Plain, &CORE_V1_PODAFFINITYTERM))] };
pub(super) static CORE_V1_PODSPEC: Schema = Schema { fields: &[("affinity", field(Plain, Plain, &CORE_V1_AFFINITY)), ("containers", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_CONTAINER)), ("ephemeralContainers", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_EPHEMERALCONTAINER)), ("hostAliases", field(Keyed(&["ip"]), Keyed(&["ip"]), Schema::PLAIN)), ("imagePullSecrets", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("initContainers", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_CONTAINER)), ("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("resourceClaims", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("resources", field(Plain, Plain, &CORE_V1_RESOURCEREQUIREMENTS)), ("schedulingGates", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN)), ("topologySpreadConstraints", field(Keyed(&["topologyKey","whenUnsatisfiable"]), Keyed(&["topologyKey","whenUnsatisfiable"]), &CORE_V1_TOPOLOGYSPREADCONSTRAINT)), ("volumes", field(Keyed(&["name"]), Keyed(&["name"]), &CORE_V1_VOLUME))] };
pub(super) static CORE_V1_PODSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN)), ("containerStatuses", field(Plain, Plain, &CORE_V1_CONTAINERSTATUS)), ("ephemeralContainerStatuses", field(Plain, Plain, &CORE_V1_CONTAINERSTATUS)), ("hostIPs", field(Plain, Keyed(&["ip"]), Schema::PLAIN)), ("initContainerStatuses", field(Plain, Plain, &CORE_V1_CONTAINERSTATUS)), ("podIPs", field(Keyed(&["ip"]), Keyed(&["ip"]), Schema::PLAIN)), ("resourceClaimStatuses", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN))] };
pub(super) static CORE_V1_PODTEMPLATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static CORE_V1_PODTEMPLATESPEC: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_PODSPEC))] };
pub(super) static CORE_V1_PREFERREDSCHEDULINGTERM: Schema = Schema { fields: &[("preference", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_PROJECTEDVOLUMESOURCE: Schema = Schema { fields: &[("sources", field(Plain, Plain, &CORE_V1_VOLUMEPROJECTION))] };
pub(super) static CORE_V1_RBDPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_RBDVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_REPLICATIONCONTROLLER: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_REPLICATIONCONTROLLERSPEC)), ("status", field(Plain, Plain, &CORE_V1_REPLICATIONCONTROLLERSTATUS))] };
pub(super) static CORE_V1_REPLICATIONCONTROLLERSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN)), ("template", field(Plain, Plain, &CORE_V1_PODTEMPLATESPEC))] };
pub(super) static CORE_V1_REPLICATIONCONTROLLERSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static CORE_V1_RESOURCEQUOTA: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_RESOURCEQUOTASPEC))] };
pub(super) static CORE_V1_RESOURCEQUOTASPEC: Schema = Schema { fields: &[("scopeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_RESOURCEREQUIREMENTS: Schema = Schema { fields: &[("claims", field(Keyed(&["name"]), Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_RESOURCESTATUS: Schema = Schema { fields: &[("resources", field(Keyed(&["resourceID"]), Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_SCALEIOPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_SCALEIOVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_SECRET: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static CORE_V1_SERVICE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &CORE_V1_SERVICESPEC)), ("status", field(Plain, Plain, &CORE_V1_SERVICESTATUS))] };
pub(super) static CORE_V1_SERVICEACCOUNT: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("secrets", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN))] };
pub(super) static CORE_V1_SERVICESPEC: Schema = Schema { fields: &[("ports", field(Keyed(&["port","protocol"]), Keyed(&["port","protocol"]), Schema::PLAIN)), ("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_SERVICESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static CORE_V1_STORAGEOSPERSISTENTVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_STORAGEOSVOLUMESOURCE: Schema = Schema { fields: &[("secretRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_TOPOLOGYSPREADCONSTRAINT: Schema = Schema { fields: &[("labelSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_VOLUME: Schema = Schema { fields: &[("cephfs", field(Plain, Plain, &CORE_V1_CEPHFSVOLUMESOURCE)), ("cinder", field(Plain, Plain, &CORE_V1_CINDERVOLUMESOURCE)), ("csi", field(Plain, Plain, &CORE_V1_CSIVOLUMESOURCE)), ("downwardAPI", field(Plain, Plain, &CORE_V1_DOWNWARDAPIVOLUMESOURCE)), ("ephemeral", field(Plain, Plain, &CORE_V1_EPHEMERALVOLUMESOURCE)), ("flexVolume", field(Plain, Plain, &CORE_V1_FLEXVOLUMESOURCE)), ("iscsi", field(Plain, Plain, &CORE_V1_ISCSIVOLUMESOURCE)), ("projected", field(Plain, Plain, &CORE_V1_PROJECTEDVOLUMESOURCE)), ("rbd", field(Plain, Plain, &CORE_V1_RBDVOLUMESOURCE)), ("scaleIO", field(Plain, Plain, &CORE_V1_SCALEIOVOLUMESOURCE)), ("storageos", field(Plain, Plain, &CORE_V1_STORAGEOSVOLUMESOURCE))] };
pub(super) static CORE_V1_VOLUMENODEAFFINITY: Schema = Schema { fields: &[("required", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static CORE_V1_VOLUMEPROJECTION: Schema = Schema { fields: &[("clusterTrustBundle", field(Plain, Plain, &CORE_V1_CLUSTERTRUSTBUNDLEPROJECTION)), ("downwardAPI", field(Plain, Plain, &CORE_V1_DOWNWARDAPIPROJECTION))] };
pub(super) static CORE_V1_WEIGHTEDPODAFFINITYTERM: Schema = Schema { fields: &[("podAffinityTerm", field(Plain, Plain, &CORE_V1_PODAFFINITYTERM))] };
pub(super) static DISCOVERY_V1_ENDPOINT: Schema = Schema { fields: &[("addresses", field(Set, Plain, Schema::PLAIN)), ("targetRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static DISCOVERY_V1_ENDPOINTSLICE: Schema = Schema { fields: &[("endpoints", field(Plain, Plain, &DISCOVERY_V1_ENDPOINT)), ("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static EVENTS_V1_EVENT: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("regarding", field(AtomicMap, Plain, Schema::PLAIN)), ("related", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static FLOWCONTROL_V1_FLOWSCHEMA: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &FLOWCONTROL_V1_FLOWSCHEMASPEC)), ("status", field(Plain, Plain, &FLOWCONTROL_V1_FLOWSCHEMASTATUS))] };
pub(super) static FLOWCONTROL_V1_FLOWSCHEMASPEC: Schema = Schema { fields: &[("rules", field(Plain, Plain, &FLOWCONTROL_V1_POLICYRULESWITHSUBJECTS))] };
pub(super) static FLOWCONTROL_V1_FLOWSCHEMASTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static FLOWCONTROL_V1_NONRESOURCEPOLICYRULE: Schema = Schema { fields: &[("nonResourceURLs", field(Set, Plain, Schema::PLAIN)), ("verbs", field(Set, Plain, Schema::PLAIN))] };
pub(super) static FLOWCONTROL_V1_POLICYRULESWITHSUBJECTS: Schema = Schema { fields: &[("nonResourceRules", field(Plain, Plain, &FLOWCONTROL_V1_NONRESOURCEPOLICYRULE)), ("resourceRules", field(Plain, Plain, &FLOWCONTROL_V1_RESOURCEPOLICYRULE))] };
pub(super) static FLOWCONTROL_V1_PRIORITYLEVELCONFIGURATION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &FLOWCONTROL_V1_PRIORITYLEVELCONFIGURATIONSTATUS))] };
pub(super) static FLOWCONTROL_V1_PRIORITYLEVELCONFIGURATIONSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static FLOWCONTROL_V1_RESOURCEPOLICYRULE: Schema = Schema { fields: &[("apiGroups", field(Set, Plain, Schema::PLAIN)), ("namespaces", field(Set, Plain, Schema::PLAIN)), ("resources", field(Set, Plain, Schema::PLAIN)), ("verbs", field(Set, Plain, Schema::PLAIN))] };
pub(super) static NETWORKING_V1_HTTPINGRESSPATH: Schema = Schema { fields: &[("backend", field(Plain, Plain, &NETWORKING_V1_INGRESSBACKEND))] };
pub(super) static NETWORKING_V1_HTTPINGRESSRULEVALUE: Schema = Schema { fields: &[("paths", field(Plain, Plain, &NETWORKING_V1_HTTPINGRESSPATH))] };
pub(super) static NETWORKING_V1_IPADDRESS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static NETWORKING_V1_INGRESS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &NETWORKING_V1_INGRESSSPEC))] };
pub(super) static NETWORKING_V1_INGRESSBACKEND: Schema = Schema { fields: &[("resource", field(AtomicMap, Plain, Schema::PLAIN)), ("service", field(Plain, Plain, &NETWORKING_V1_INGRESSSERVICEBACKEND))] };
pub(super) static NETWORKING_V1_INGRESSCLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static NETWORKING_V1_INGRESSRULE: Schema = Schema { fields: &[("http", field(Plain, Plain, &NETWORKING_V1_HTTPINGRESSRULEVALUE))] };
pub(super) static NETWORKING_V1_INGRESSSERVICEBACKEND: Schema = Schema { fields: &[("port", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static NETWORKING_V1_INGRESSSPEC: Schema = Schema { fields: &[("defaultBackend", field(Plain, Plain, &NETWORKING_V1_INGRESSBACKEND)), ("rules", field(Plain, Plain, &NETWORKING_V1_INGRESSRULE))] };
pub(super) static NETWORKING_V1_NETWORKPOLICY: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &NETWORKING_V1_NETWORKPOLICYSPEC))] };
pub(super) static NETWORKING_V1_NETWORKPOLICYEGRESSRULE: Schema = Schema { fields: &[("to", field(Plain, Plain, &NETWORKING_V1_NETWORKPOLICYPEER))] };
pub(super) static NETWORKING_V1_NETWORKPOLICYINGRESSRULE: Schema = Schema { fields: &[("from", field(Plain, Plain, &NETWORKING_V1_NETWORKPOLICYPEER))] };
pub(super) static NETWORKING_V1_NETWORKPOLICYPEER: Schema = Schema { fields: &[("namespaceSelector", field(AtomicMap, Plain, Schema::PLAIN)), ("podSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static NETWORKING_V1_NETWORKPOLICYSPEC: Schema = Schema { fields: &[("egress", field(Plain, Plain, &NETWORKING_V1_NETWORKPOLICYEGRESSRULE)), ("ingress", field(Plain, Plain, &NETWORKING_V1_NETWORKPOLICYINGRESSRULE)), ("podSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static NETWORKING_V1_SERVICECIDR: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &NETWORKING_V1_SERVICECIDRSTATUS))] };
pub(super) static NETWORKING_V1_SERVICECIDRSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static NETWORKING_V1BETA1_IPADDRESS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static NETWORKING_V1BETA1_SERVICECIDR: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &NETWORKING_V1BETA1_SERVICECIDRSTATUS))] };
pub(super) static NETWORKING_V1BETA1_SERVICECIDRSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static NODE_V1_RUNTIMECLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("scheduling", field(Plain, Plain, &NODE_V1_SCHEDULING))] };
pub(super) static NODE_V1_SCHEDULING: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static POLICY_V1_EVICTION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static POLICY_V1_PODDISRUPTIONBUDGET: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &POLICY_V1_PODDISRUPTIONBUDGETSPEC)), ("status", field(Plain, Plain, &POLICY_V1_PODDISRUPTIONBUDGETSTATUS))] };
pub(super) static POLICY_V1_PODDISRUPTIONBUDGETSPEC: Schema = Schema { fields: &[("selector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static POLICY_V1_PODDISRUPTIONBUDGETSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };
pub(super) static RBAC_V1_CLUSTERROLE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RBAC_V1_CLUSTERROLEBINDING: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("roleRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RBAC_V1_ROLE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RBAC_V1_ROLEBINDING: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("roleRef", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1_ALLOCATEDDEVICESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1_ALLOCATIONRESULT: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1_DEVICE: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1_DEVICECLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1_RESOURCECLAIM: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &RESOURCE_V1_RESOURCECLAIMSTATUS))] };
pub(super) static RESOURCE_V1_RESOURCECLAIMSTATUS: Schema = Schema { fields: &[("allocation", field(Plain, Plain, &RESOURCE_V1_ALLOCATIONRESULT)), ("devices", field(Keyed(&["driver","device","pool","shareID"]), Plain, &RESOURCE_V1_ALLOCATEDDEVICESTATUS)), ("reservedFor", field(Keyed(&["uid"]), Keyed(&["uid"]), Schema::PLAIN))] };
pub(super) static RESOURCE_V1_RESOURCECLAIMTEMPLATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1_RESOURCECLAIMTEMPLATESPEC))] };
pub(super) static RESOURCE_V1_RESOURCECLAIMTEMPLATESPEC: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1_RESOURCESLICE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1_RESOURCESLICESPEC))] };
pub(super) static RESOURCE_V1_RESOURCESLICESPEC: Schema = Schema { fields: &[("devices", field(Plain, Plain, &RESOURCE_V1_DEVICE)), ("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA1_ALLOCATEDDEVICESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA1_ALLOCATIONRESULT: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA1_BASICDEVICE: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA1_DEVICE: Schema = Schema { fields: &[("basic", field(Plain, Plain, &RESOURCE_V1BETA1_BASICDEVICE))] };
pub(super) static RESOURCE_V1BETA1_DEVICECLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1BETA1_RESOURCECLAIM: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &RESOURCE_V1BETA1_RESOURCECLAIMSTATUS))] };
pub(super) static RESOURCE_V1BETA1_RESOURCECLAIMSTATUS: Schema = Schema { fields: &[("allocation", field(Plain, Plain, &RESOURCE_V1BETA1_ALLOCATIONRESULT)), ("devices", field(Keyed(&["driver","device","pool","shareID"]), Plain, &RESOURCE_V1BETA1_ALLOCATEDDEVICESTATUS)), ("reservedFor", field(Keyed(&["uid"]), Keyed(&["uid"]), Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA1_RESOURCECLAIMTEMPLATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1BETA1_RESOURCECLAIMTEMPLATESPEC))] };
pub(super) static RESOURCE_V1BETA1_RESOURCECLAIMTEMPLATESPEC: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1BETA1_RESOURCESLICE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1BETA1_RESOURCESLICESPEC))] };
pub(super) static RESOURCE_V1BETA1_RESOURCESLICESPEC: Schema = Schema { fields: &[("devices", field(Plain, Plain, &RESOURCE_V1BETA1_DEVICE)), ("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA2_ALLOCATEDDEVICESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA2_ALLOCATIONRESULT: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA2_DEVICE: Schema = Schema { fields: &[("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA2_DEVICECLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1BETA2_RESOURCECLAIM: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &RESOURCE_V1BETA2_RESOURCECLAIMSTATUS))] };
pub(super) static RESOURCE_V1BETA2_RESOURCECLAIMSTATUS: Schema = Schema { fields: &[("allocation", field(Plain, Plain, &RESOURCE_V1BETA2_ALLOCATIONRESULT)), ("devices", field(Keyed(&["driver","device","pool","shareID"]), Plain, &RESOURCE_V1BETA2_ALLOCATEDDEVICESTATUS)), ("reservedFor", field(Keyed(&["uid"]), Keyed(&["uid"]), Schema::PLAIN))] };
pub(super) static RESOURCE_V1BETA2_RESOURCECLAIMTEMPLATE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1BETA2_RESOURCECLAIMTEMPLATESPEC))] };
pub(super) static RESOURCE_V1BETA2_RESOURCECLAIMTEMPLATESPEC: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static RESOURCE_V1BETA2_RESOURCESLICE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &RESOURCE_V1BETA2_RESOURCESLICESPEC))] };
pub(super) static RESOURCE_V1BETA2_RESOURCESLICESPEC: Schema = Schema { fields: &[("devices", field(Plain, Plain, &RESOURCE_V1BETA2_DEVICE)), ("nodeSelector", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static SCHEDULING_V1_PRIORITYCLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static STORAGE_V1_CSIDRIVER: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &STORAGE_V1_CSIDRIVERSPEC))] };
pub(super) static STORAGE_V1_CSIDRIVERSPEC: Schema = Schema { fields: &[("volumeLifecycleModes", field(Set, Plain, Schema::PLAIN))] };
pub(super) static STORAGE_V1_CSINODE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &STORAGE_V1_CSINODESPEC))] };
pub(super) static STORAGE_V1_CSINODESPEC: Schema = Schema { fields: &[("drivers", field(Keyed(&["name"]), Keyed(&["name"]), Schema::PLAIN))] };
pub(super) static STORAGE_V1_CSISTORAGECAPACITY: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("nodeTopology", field(AtomicMap, Plain, Schema::PLAIN))] };
pub(super) static STORAGE_V1_STORAGECLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static STORAGE_V1_VOLUMEATTACHMENT: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("spec", field(Plain, Plain, &STORAGE_V1_VOLUMEATTACHMENTSPEC))] };
pub(super) static STORAGE_V1_VOLUMEATTACHMENTSOURCE: Schema = Schema { fields: &[("inlineVolumeSpec", field(Plain, Plain, &CORE_V1_PERSISTENTVOLUMESPEC))] };
pub(super) static STORAGE_V1_VOLUMEATTACHMENTSPEC: Schema = Schema { fields: &[("source", field(Plain, Plain, &STORAGE_V1_VOLUMEATTACHMENTSOURCE))] };
pub(super) static STORAGE_V1_VOLUMEATTRIBUTESCLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static STORAGE_V1BETA1_VOLUMEATTRIBUTESCLASS: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA))] };
pub(super) static APIEXTENSIONS_V1_CUSTOMRESOURCEDEFINITION: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &APIEXTENSIONS_V1_CUSTOMRESOURCEDEFINITIONSTATUS))] };
pub(super) static APIEXTENSIONS_V1_CUSTOMRESOURCEDEFINITIONSTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Plain, Schema::PLAIN))] };
pub(super) static META_V1_OBJECTMETA: Schema = Schema { fields: &[("finalizers", field(Set, Set, Schema::PLAIN)), ("ownerReferences", field(Keyed(&["uid"]), Keyed(&["uid"]), Schema::PLAIN))] };
pub(super) static APIREGISTRATION_V1_APISERVICE: Schema = Schema { fields: &[("metadata", field(Plain, Plain, &META_V1_OBJECTMETA)), ("status", field(Plain, Plain, &APIREGISTRATION_V1_APISERVICESTATUS))] };
pub(super) static APIREGISTRATION_V1_APISERVICESTATUS: Schema = Schema { fields: &[("conditions", field(Keyed(&["type"]), Keyed(&["type"]), Schema::PLAIN))] };

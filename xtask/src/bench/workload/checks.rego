# OPA answers a POST to / with system.main.
package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": response,
}

response := {"uid": input.request.uid, "allowed": true} if {
	count(faults) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"message": concat("; ", faults)}}

pod := input.request.object if input.request.kind.kind == "Pod"

containers := array.concat(pod.spec.containers, object.get(pod.spec, "initContainers", []))

faults contains "name the app and its team in labels" if {
	some label in ["app", "team"]
	object.get(pod.metadata, ["labels", label], "") == ""
}

faults contains "stay out of the namespaces of the host" if {
	some field in ["hostNetwork", "hostPID", "hostIPC"]
	pod.spec[field]
}

faults contains "mount no path of the host" if pod.spec.volumes[_].hostPath

faults contains "bind no port of the host" if containers[_].ports[_].hostPort != 0

faults contains "run no privileged container" if containers[_].securityContext.privileged

faults contains "run as a user other than root" if {
	inherited := object.get(pod.spec, ["securityContext", "runAsNonRoot"], false)
	some container in containers
	object.get(container, ["securityContext", "runAsNonRoot"], inherited) == false
}

faults contains "make the root file system read-only" if {
	some container in containers
	not container.securityContext.readOnlyRootFilesystem
}

faults contains "drop all capabilities" if {
	some container in containers
	not "ALL" in object.get(container, ["securityContext", "capabilities", "drop"], [])
}

faults contains "pull from one of our registries" if {
	some container in containers
	not strings.any_prefix_match(container.image, ["images.example.com/", "mirror.example.com/"])
}

faults contains "tag each image with a version" if {
	some container in containers
	not regex.match(`:v[0-9]+[.][0-9]+[.][0-9]+$`, container.image)
}

faults contains "limit memory to 2Gi or less" if {
	some container in containers
	not limits_memory(container)
}

faults contains "keep passwords out of the environment" if endswith(containers[_].env[_].name, "_PASSWORD")

limits_memory(container) if units.parse_bytes(container.resources.limits.memory) <= 2147483648

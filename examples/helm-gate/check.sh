#!/bin/sh
# Usage: sh check.sh NAMESPACE CHART [FLAGS FOR HELM...]
#
# Renders a chart, and exits with 1 if Helm fails, if it renders nothing, or if a policy beside this script fails.
# Set FORMAT to github or sarif to get each finding beside its template.
set -eu
namespace=$1
shift

# Helm runs by itself first, because a pipeline in sh hides the failure of its first command.
manifests=$(helm template --namespace "$namespace" "$@")
printf '%s\n' "$manifests" |
  pintle apply "$(dirname "$0")/policy.yaml" --resource - --namespace "$namespace" --output-format "${FORMAT:-yaml}"

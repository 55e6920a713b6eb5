#!/bin/sh
# Prints the alerts as a PrometheusRule. kustomize cannot wrap a file, and a copy would go stale.
set -eu
cat <<HEAD
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: timerd
spec:
HEAD
sed 's/^./  &/' "$(dirname "$0")/../../prometheus/alerts.yml"

# The dashboard as a ConfigMap, with the label that Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: timerd-dashboard
    files:
      - dashboards/timerd.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"

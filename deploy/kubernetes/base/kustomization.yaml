# One timerd on SQLite. It needs the Secret timerd-tokens: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: timerd
    includeSelectors: true
resources:
  - services.yaml
  - statefulset.yaml
configMapGenerator:
  # Its name gets a hash of these, so that a change restarts the pod.
  - name: timerd-settings
    literals:
      - TIMERD_TOKENS_FILE=/etc/timerd/tokens/tokens
      - TIMERD_GRACE=25s

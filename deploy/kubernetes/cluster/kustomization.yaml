# Three nodes on your PostgreSQL. It needs the Secrets timerd-tokens and timerd-store: see
# docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - budget.yaml
patches:
  - path: nodes.yaml

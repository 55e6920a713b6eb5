# An overlay to edit or copy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: timerd
resources:
  - ../base
# Leave this out if the cluster has no Prometheus Operator.
components:
  - ../monitoring
images:
  - name: timerd
    newName: registry.example/timerd
configMapGenerator:
  - name: timerd-settings
    behavior: merge
    literals:
      - TIMERD_LOG_LEVEL=info

apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: timerd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: timerd
  # Gives job="timerd", which the alerts and the dashboard expect.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      interval: 15s
      # Keeps timerd's own namespace label, which the pod's namespace would push aside.
      honorLabels: true
      authorization:
        credentials:
          name: timerd-tokens
          key: metrics-token

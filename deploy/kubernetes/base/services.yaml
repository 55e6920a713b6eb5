# For clients.
apiVersion: v1
kind: Service
metadata:
  name: timerd
spec:
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    - name: http
      port: 8051
      targetPort: http
---
# Gives each pod a name of its own, also while it starts and stops.
apiVersion: v1
kind: Service
metadata:
  name: timerd-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc

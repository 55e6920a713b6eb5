apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: timerd
spec:
  replicas: 3
  # Time for a new pod to load its share before an update stops the next.
  minReadySeconds: 15
  volumeClaimTemplates: null
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: timerd
      containers:
        - name: timerd
          env:
            - name: TIMERD_STORE
              valueFrom:
                secretKeyRef:
                  name: timerd-store
                  key: url
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Not the pod's name, which DNS caches would still point at the pod before it.
            - name: TIMERD_ADVERTISE
              value: "[$(POD_IP)]:50051"
          volumeMounts:
            - mountPath: /data
              $patch: delete

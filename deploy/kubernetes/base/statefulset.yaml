apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: timerd
spec:
  # On SQLite a second replica would be a separate daemon with timers of its own.
  replicas: 1
  serviceName: timerd-nodes
  # With the default policy, a pod that never gets ready blocks the update that would fix it.
  podManagementPolicy: Parallel
  template:
    spec:
      # Kubernetes would add TIMERD_PORT and its kin for each Service, among timerd's own variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # TIMERD_GRACE, and time for the last commit.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the private data folder to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: timerd
          image: timerd:0.2.0
          envFrom:
            - configMapRef:
                name: timerd-settings
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 8051
          # Not /readyz: a restart helps neither a long migration nor a full disk.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            # timerd keeps within 70% of the memory. A CPU limit would make events late.
            limits:
              memory: 2Gi
              ephemeral-storage: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            # The whole folder: a file mounted by subPath would never see a change to the Secret.
            - name: tokens
              mountPath: /etc/timerd/tokens
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tokens
          secret:
            secretName: timerd-tokens
            defaultMode: 0440
            items:
              - key: tokens
                path: tokens
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # This limits the number of timers, and memory does not: see docs/operating.md.
            storage: 10Gi

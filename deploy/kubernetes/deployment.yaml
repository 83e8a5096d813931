apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamctl-orders
spec:
  replicas: 3
  # A worker with an edited pipeline is refused while old ones run, so a rolling update would stall.
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: streamctl
      app.kubernetes.io/instance: orders
  template:
    metadata:
      labels: *labels
    spec:
      # SIGTERM commits what the worker has read. A kill after this time loses nothing, but the work is redone.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: streamctl
          image: streamctl:dev # Your own image, with the binary on its PATH and the system's CA certificates.
          command: [streamctl]
          args: [run, /etc/streamctl/orders.yaml, --http, "0.0.0.0:9464", --log-format, json]
          env:
            - {name: AWS_REGION, value: us-east-1}
            - {name: AWS_SHARED_CREDENTIALS_FILE, value: /run/secrets/streamctl/aws-credentials}
          ports:
            - {name: http, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/streamctl, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/streamctl, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: pipeline
          configMap: {name: streamctl-orders}
        - name: secrets
          secret:
            secretName: streamctl-orders
            defaultMode: 0440
            items:
              - {key: kafka-password, path: kafka-password}
              - {key: search-key, path: search-key}
              - {key: aws-credentials, path: aws-credentials}
        - name: scratch
          emptyDir: {}

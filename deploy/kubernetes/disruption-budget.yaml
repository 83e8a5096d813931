apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamctl-orders
spec:
  maxUnavailable: 1
  # Every worker is unready while a sink's server is down. That must not keep a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: streamctl
      app.kubernetes.io/instance: orders

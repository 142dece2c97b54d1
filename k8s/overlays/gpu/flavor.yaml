# To hold the quota to one model of GPU, add `spec.nodeLabels` with that model's node label.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: worldloom-gpu

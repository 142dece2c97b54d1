# For recipes with `cluster: {queue: worldloom}`. Set the quotas to what your cluster can give.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: worldloom-cpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: worldloom
spec:
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: worldloom}
  resourceGroups:
    - coveredResources: [cpu, memory, ephemeral-storage]
      flavors:
        - name: worldloom-cpu
          resources:
            - {name: cpu, nominalQuota: 320}
            - {name: memory, nominalQuota: 640Gi}
            - {name: ephemeral-storage, nominalQuota: 2Ti}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: worldloom
  namespace: worldloom
spec:
  clusterQueue: worldloom

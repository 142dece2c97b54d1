# Whoever reaches a Ray port can run code, so only this namespace and KubeRay may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worldloom-jobs
  namespace: worldloom
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: worldloom}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/component: kuberay-operator}
    # The metrics of the driver, of Ray and of vLLM.
    - from:
        - namespaceSelector:
            matchLabels: {worldloom/monitoring: "true"}
      ports: [{port: 9464}, {port: 8080}, {port: 8000}]

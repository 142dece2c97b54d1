# What jobs run as. It has no role: KubeRay lends it the autoscaler's while a cluster needs one.
# Annotate it to give pods a cloud identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: worldloom
  namespace: worldloom
automountServiceAccountToken: false
---
# What `worldloom submit` and `worldloom jobs` need.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worldloom-user
  namespace: worldloom
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create, list, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log, serviceaccounts, persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worldloom-users
  namespace: worldloom
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worldloom-user}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: worldloom-users}

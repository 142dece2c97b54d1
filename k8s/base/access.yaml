# What jobs run as. Annotate it to give pods a cloud identity. Only a driver's pod gets its token,
# and only where it starts servers or a trainer, or holds Ray's autoscaler.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: worldloom
  namespace: worldloom
automountServiceAccountToken: false
---
# What a driver needs to start vLLM servers and a trainer. Leave it out if no recipe has either.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worldloom-driver
  namespace: worldloom
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps, pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worldloom-driver
  namespace: worldloom
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worldloom-driver}
subjects:
  - {kind: ServiceAccount, name: worldloom, namespace: worldloom}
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
    resources: [configmaps, services]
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

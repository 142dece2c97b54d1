# KubeRay deletes a finished job's cluster but keeps the RayJob, and so its ConfigMap.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: worldloom-prune
  namespace: worldloom
spec:
  schedule: "@hourly"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      ttlSecondsAfterFinished: 3600
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: worldloom-prune
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: prune
              image: worldloom
              command: [worldloom, jobs, prune, --namespace, $(NAMESPACE)]
              env:
                - name: NAMESPACE
                  valueFrom:
                    fieldRef: {fieldPath: metadata.namespace}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: worldloom-prune
  namespace: worldloom
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: worldloom-prune
  namespace: worldloom
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: worldloom-prune
  namespace: worldloom
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: worldloom-prune}
subjects:
  - {kind: ServiceAccount, name: worldloom-prune, namespace: worldloom}

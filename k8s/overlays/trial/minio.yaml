# One MinIO server with the bucket `runs`. Its keys are those of the Secret `s3`, which you create.
# The image is a frozen copy that gets no security fixes, so it is only for a trial.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: minio
  namespace: worldloom
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: minio}
  template:
    metadata:
      labels: {app.kubernetes.io/name: minio}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: minio
          image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
          command: [sh, -c, "mkdir -p /data/objects/runs && exec minio server /data/objects"]
          env:
            - name: MINIO_ROOT_USER
              valueFrom:
                secretKeyRef: {name: s3, key: AWS_ACCESS_KEY_ID}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: s3, key: AWS_SECRET_ACCESS_KEY}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: HOME, value: /data}
          ports:
            - {name: s3, containerPort: 9000}
          readinessProbe:
            httpGet: {path: /minio/health/cluster, port: s3}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: minio}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: minio
  namespace: worldloom
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: minio
  namespace: worldloom
spec:
  selector: {app.kubernetes.io/name: minio}
  ports:
    - {name: s3, port: 9000, targetPort: s3}

# A trial on a bare cluster: MinIO in place of a cloud's bucket, and no Kueue.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - minio.yaml
patches:
  - target: {group: kueue.x-k8s.io}
    patch: |
      $patch: delete
      apiVersion: kueue.x-k8s.io/v1beta2
      kind: Any
      metadata: {name: any}

# What Worldloom's jobs need in a cluster that already runs KubeRay and Kueue.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - access.yaml
  - network.yaml
  - queue.yaml
  - prune.yaml
images:
  - name: worldloom
    newName: lab/worldloom  # your build of the Dockerfile
    newTag: "0.1"

# Adds GPUs to the queue. The cluster needs NVIDIA's device plug-in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - flavor.yaml
patches:
  - target: {kind: ClusterQueue, name: worldloom}
    patch: |
      - op: add
        path: /spec/resourceGroups/-
        value:
          coveredResources: [nvidia.com/gpu]
          flavors:
            - name: worldloom-gpu
              resources:
                - {name: nvidia.com/gpu, nominalQuota: 8}
      # The pods that hold the GPUs need cores and memory too.
      - {op: replace, path: /spec/resourceGroups/0/flavors/0/resources/0/nominalQuota, value: 384}
      - {op: replace, path: /spec/resourceGroups/0/flavors/0/resources/1/nominalQuota, value: 1Ti}

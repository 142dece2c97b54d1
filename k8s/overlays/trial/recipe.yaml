# A small job for the trial cluster: worldloom submit k8s/overlays/trial/recipe.yaml
name: trial
output: s3://runs/trial

environments:
  rooms: {kind: views, scenes: {procedural: 10}, instances_per_scene: 8}
curriculum: {rounds: 2, episodes: 100, horizon: 10}
datasets:
  - {kind: path_to_view, samples: 100}

engine: {kind: local, workers: 2}
cluster:
  image: lab/worldloom:0.1
  secrets: [s3]
  env: {AWS_ENDPOINT_URL: "http://minio:9000"}

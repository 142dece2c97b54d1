# A short check of a new cluster: storage, Ray, a GPU, vLLM, a trainer, and weights that reach the servers.
#   worldloom submit k8s/smoke.yaml --output s3://BUCKET/smoke
name: smoke
environments:
  lakes: {kind: frozenlake, scenes: {procedural: 20}, observation: text}
agent:
  kind: openai
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  serve: {arguments: [--max-model-len=2048, --enforce-eager], start_minutes: 15}
  max_tokens: 16
curriculum: {episodes: 16, group: 4, horizon: 2}
datasets: [rl_groups]
train: {kind: huggingface, update: grpo, batch_size: 8, gpus: 1, image: lab/worldloom:0.1-gpu, retries: 0}
evaluate: {horizon: 2, instances: 4}
engine: {kind: ray}
cluster:
  image: lab/worldloom:0.1
  workers:
    cpu: {min: 2, max: 2, cpus: 1}
  deadline_hours: 1
  retries: 0

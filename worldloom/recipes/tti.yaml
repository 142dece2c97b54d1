# TTI at its published size: a web agent clones its own successes as the horizon grows. 8 GPUs.
#   worldloom submit tti --output s3://BUCKET/tti
# The settings are those of the released WebArena script (arXiv 2506.07976). Ours differ in that:
# - The sites are generated, and a program checks each task. For WebArena's or WebVoyager's task
#   files, use `kind: web_tasks`.
# - Replay weighs an episode by its round, and balances scenes. The original goes by the order in
#   which tasks were first solved.
# - The window keeps the text of its last 4 observations, and the first; the original keeps 4
#   screenshots and 1 page of text.
# - Evaluation plays held-out sites, and a fault is no failure.
# - The batch size and the number of GPUs are our choice.
version: 1
name: tti
output: runs/tti

environments:
  sites:
    kind: web
    scenes: {procedural: 1200}
    instances_per_scene: 10

agent:
  kind: openai
  model: google/gemma-3-12b-it    # gated, so the pods need HF_TOKEN
  serve: {replicas: 8, arguments: [--max-model-len=65536]}
  temperature: 1
  max_tokens: 1024
  window: 4
  concurrency: 128
  rules: {replies: free_think, format_reward: 0}

curriculum:
  rounds: 10                      # WebVoyager's script has 15
  episodes: 512
  horizon: {kind: list, turns: [10, 20, 20, 30]}  # the paper's is {kind: multiplicative, min: 10, max: 30}

datasets:
  - {kind: filtered_bc, episodes: 512, replay: {recency: 0.5, balance: scene}}

train:
  kind: huggingface
  update: supervised
  lora: null
  learning_rate: 1e-6             # 4e-6 on WebVoyager
  average: row
  batch_size: 32
  gradient_checkpointing: true
  gpus: 8
  fsdp: true
  keep_checkpoints: 3
  image: lab/worldloom:0.1-gpu

evaluate: {horizon: 30, instances: 812}

engine: {kind: ray}
cluster:
  image: lab/worldloom:0.1-web
  deadline_hours: 168
  env:
    HF_TOKEN: {secret: hub, key: token}
  workers:
    browsers: {max: 16, cpus: 4, memory: 24Gi, spot: true}

# RAGEN-2 at its published size: PPO on Sokoban with SNR-aware filtering and collapse diagnostics.
#   worldloom submit ragen-2 --output s3://BUCKET/ragen-2
# The settings are the released defaults, with the recommended filter. Ours differ in that:
# - Rooms come from our generator, and validation rooms are held out by their terrain.
# - A board is shown as a grid of characters, with no list of coordinates, and `,` parts actions.
# - Mutual information is not measured in round 1, and validation is at temperature 1, not 0.5.
# - A round is one step of theirs, and stores a checkpoint. Without `train.resident` and GPUs
#   for both, the servers and the trainer restart in each round.
# - The number of GPUs, 4, is our choice.
version: 1
name: ragen-2
output: runs/ragen-2

environments:
  sokoban:
    kind: sokoban
    scenes: {procedural: 1000}
    size: 6
    boxes: 1
    solution: {min: 1, max: 10}   # all that 5 turns of 2 actions allow
    observation: text
    actions_per_turn: 2
    format_rewards: {malformed: -0.1}

agent:
  kind: openai
  model: Qwen/Qwen2.5-3B-Instruct
  serve: {replicas: 4, arguments: [--max-model-len=3600]}
  temperature: 1
  max_tokens: 400
  token_budget: 3600
  concurrency: 128
  rules: {replies: free_think, format_reward: 0}

curriculum:
  rounds: 200
  episodes: 128                   # 8 groups
  group: 16
  horizon: 5
  filter: {kind: top_p, p: 0.9, weighting: linear, statistic: std, slack: 0.01, zeros: false}
  stop:
    - {metric: kept_groups, below: 0.001, times: 5}
    - {metric: reward_std, below: 0.1, baseline: 10, times: 10}
    - {metric: validation_success, below: 0.01, times: 5}

datasets: [{kind: rl_groups, credit: episode}]

diagnostics: {every: 5, samples: 64, fields: [reasoning]}

train:
  kind: huggingface
  update: ppo                     # or grpo, without the four keys after it
  advantages: token
  gamma_token: 1
  lam: 1
  critic_learning_rate: 1e-5
  clip: 0.2
  clip_high: 0.28
  entropy: 0.001
  lora: null
  learning_rate: 1e-6
  batch_size: 32
  micro_batch_size: 4
  gradient_checkpointing: true
  gpus: 4
  fsdp: true
  keep_checkpoints: 3
  image: lab/worldloom:0.1-gpu

evaluate: {every: 10, horizon: 5, instances: 512}

cluster:
  image: lab/worldloom:0.1
  deadline_hours: 168
  head: {cpus: 8}

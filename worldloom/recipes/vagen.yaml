# VAGEN at its published size: PPO with world-model rewards and bi-level GAE on Sokoban. 8 GPUs.
#   worldloom submit vagen --output s3://BUCKET/vagen
# The settings are those of the released VAGEN-Full script for the 7B model. Ours differ in that:
# - Descriptions are checked against the simulator's facts. For the published judge and its
#   repetition penalty, give `rewards: [{kind: judge, model: {kind: openai, ...}}]`.
# - Rooms come from our generator, and validation rooms are held out by their terrain.
# - A round is one step of theirs, and stores a checkpoint. Without `train.resident` and GPUs
#   for both, the servers and the trainer restart in each round.
# - The number of GPUs is our choice.
version: 1
name: vagen
output: runs/vagen

environments:
  sokoban:
    kind: sokoban
    scenes: {procedural: 1000}
    size: 6
    boxes: 1
    solution: {min: 1, max: 5}
    observation: image
    actions_per_turn: 3
    format_rewards: {malformed: 0}

agent:
  kind: openai
  model: Qwen/Qwen2.5-VL-7B-Instruct
  serve: {replicas: 8, arguments: [--max-model-len=4096]}
  temperature: 0.7
  top_p: 0.95
  max_tokens: 200
  token_budget: 2400
  concurrency: 128
  rules:
    replies: {format: world_modelling, representation: natural}
    format_reward: 0.5
    rewards: [{kind: exact, state_estimation: 0.5, prediction: 0.5}]

curriculum:
  rounds: 300
  episodes: 128
  horizon: 3

datasets: [{kind: rl_groups, credit: episode}]

train:
  kind: huggingface
  update: ppo
  advantages: bilevel
  gamma_turn: 0.95
  gamma_token: 1
  lam: 1
  kl: 0.001
  lora: null
  learning_rate: 1e-6
  critic_learning_rate: 1e-5
  batch_size: 32
  gradient_checkpointing: true
  gpus: 8
  fsdp: true
  keep_checkpoints: 3
  image: lab/worldloom:0.1-gpu

evaluate: {every: 20, horizon: 3}

cluster:
  image: lab/worldloom:0.1
  deadline_hours: 168
  head: {cpus: 8}

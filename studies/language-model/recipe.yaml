# SmolLM2 clones an expert on lakes that it reads as text. The prompt is short, as tokens cost time.
environments:
  lakes:
    kind: frozenlake
    scenes: {procedural: 400}
    ice: 0.8
    slip: 0
    instances_per_scene: 8
    actions_per_turn: 1

splits: {train: 0.8, validation: 0.05, test: 0.15}
held_out: {share: 0}
agent:
  kind: expert
  rules:
    system_prompt: Move P to G, and avoid O. Reply with <action>Up</action>, Down, Left or Right.
    turn_prompt: "{observation}"
curriculum: {episodes: 800, horizon: 6}
datasets: [{kind: filtered_bc, per: episode, episodes: 800}]

train:
  kind: huggingface
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  learning_rate: 1e-3
  warmup: 0.05
  decay: cosine
  batch_size: 4
  micro_batch_size: 4
  keep_optimiser: false

engine: {kind: local, workers: 1}

seeds: [11]
cases:
  lakes: {}
baselines: [untrained, shuffled]
columns: {Malformed turns: malformed_turns}
controls:
  untrained: {of: trained, untrained: true}
arms:
  trained: {}
  shuffled: {stages: ["studies.plugins.controls:ShuffleReplies"], train.max_steps: 50}
evaluate:
  horizon: 6
  instances: 100
  agent:
    kind: transformers
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    temperature: 0
    max_tokens: 10
    batch_size: 16

seeds: [11]
cases:
  houses: {}
dataset: spatial_questions
baselines: [untrained, wrong-image]
columns: {Pointing: point, Counting: count, Unreadable: unreadable}
transfer: house.yaml
controls:
  untrained: {of: trained, untrained: true}
  wrong-image: {of: trained, agent: "studies.plugins.controls:TransformersWithWrongImage"}
arms:
  trained: {}
evaluate:
  samples: 120
  agent:
    {kind: transformers, model: HuggingFaceTB/SmolVLM-256M-Instruct, temperature: 0, max_tokens: 12}

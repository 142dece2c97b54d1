# SmolVLM learns to point at objects and to count them, in single views of generated houses.
environments:
  houses:
    kind: views
    scenes: {procedural: 190}
    instances_per_scene: 4
    image: {size: 256, field_of_view: 80}
    start: {tilt: 0}

splits: {train: 0.86, validation: 0.02, test: 0.12}
held_out: {share: 0.1, agent: walkthrough}
agent: walkthrough
curriculum: {episodes: 340, horizon: 10}
datasets:
  - kind: spatial_questions
    questions: [point, count]
    frames: 1
    samples: 2000
    replies: plain
    templates: ["{frames}{question}{options}"]
stages: ["studies.plugins.prompts:DropSystemMessage"]

train:
  kind: huggingface
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor:                      # 16 tokens for an image
    {do_image_splitting: false, image_seq_len: 16, size: {longest_edge: 256},
     max_image_size: {longest_edge: 256}}
  learning_rate: 6e-4
  warmup: 0.05
  decay: cosine
  batch_size: 4
  keep_optimiser: false

engine: {kind: local, workers: 1}
deadlines: {task: 7200}

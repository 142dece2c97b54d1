# SmolVLM learns to count objects in single views of generated houses, at its own resolution.
environments:
  houses:
    kind: views
    scenes: {procedural: 400}
    instances_per_scene: 6
    image: {size: 256, field_of_view: 80}
    start: {tilt: 0}

splits: {train: 0.8, test: 0.2}
held_out: {share: 0.24, agent: walkthrough}
agent: walkthrough
curriculum: {episodes: 1800, horizon: 10}     # few views hold three objects of a category
datasets:
  - kind: spatial_questions
    questions: [count]
    frames: 1
    samples: 400
    replies: plain
    templates: ["{frames}{question}{options}"]
stages: ["studies.plugins.prompts:DropSystemMessage"]

train:
  kind: huggingface
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor: {do_image_splitting: false}      # 64 tokens for an image, at 512 px
  learning_rate: 2e-4
  warmup: 0.05
  decay: cosine
  batch_size: 4
  keep_optimiser: false

engine: {kind: local, workers: 1}
deadlines: {task: 7200}

# Fine-tune a 7B model on spatial questions, and score it on houses and photographs. 8 GPUs.
# Put posed photographs into the folder `photos`; docs/methods/spatial.md has all the commands.
version: 1
name: spatial-7b
seed: 11
output: runs/spatial-7b

environments:
  houses:
    kind: views
    scenes: {procedural: 1000}
    instances_per_scene: 6
    image: {size: 448, field_of_view: 80}
    start: {tilt: 0}
    agent: walkthrough
  photos:
    kind: recording
    scenes: {path: photos}
    image: {size: 448}

splits: {train: 0.95, validation: 0.05, test: [photos]}   # other houses, and all the photographs
held_out: {share: 0.05}
curriculum: {episodes: 5000, horizon: 18}

datasets:
  - kind: spatial_questions
    questions: [distance, direction, order, nearest, count, size, viewpoint, point, box]
    frames: {min: 8, max: 16}
    samples: 25000
    replies: plain
  - {kind: camera_motion, samples: 10000, replies: plain}

train:
  kind: huggingface
  model: Qwen/Qwen2.5-VL-7B-Instruct
  lora: {rank: 64}
  learning_rate: 1e-4
  warmup: 0.03
  decay: cosine
  batch_size: 64
  max_length: 8192
  gradient_checkpointing: true
  keep_optimiser: false
  gpus: 8
  image: lab/worldloom:0.1-gpu

evaluate:
  datasets: [spatial_questions, camera_motion]
  instances: 0
  agent:
    kind: openai
    model: Qwen/Qwen2.5-VL-7B-Instruct
    serve: {replicas: 8, arguments: [--max-model-len=8192]}
    temperature: 0
    max_tokens: 32

cluster:
  image: lab/worldloom:0.1
  head: {cpus: 16}

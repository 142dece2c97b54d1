# Walk through generated houses, and ask every type of question about their objects.
version: 1
name: spatial
seed: 11
output: runs/spatial

environments:
  houses:
    kind: views
    scenes: {procedural: 40}      # or {path: house.glb, labels: labels.yaml}
    instances_per_scene: 6        # the places where walks start
    image: {size: 256, field_of_view: 80}
    start: {tilt: 0}

splits: {train: 0.8, validation: 0.1, test: 0.1}

agent: {kind: walkthrough}

curriculum: {rounds: 1, episodes: 200, horizon: 18}

datasets:
  - kind: spatial_questions
    questions: [distance, direction, order, nearest, count, size, viewpoint, point, box]
    frames: {min: 8, max: 16}
    samples: 1800
    replies: plain
  - {kind: camera_motion, samples: 400, replies: plain}

# A head on frozen DINOv2 features learns the direction of camera motion from rendered pairs.
environments:
  houses:
    kind: views
    scenes: {procedural: 20, rooms: {min: 1, max: 3}}
    instances_per_scene: 6
    image: {size: 140, field_of_view: 60}

splits: {train: 0.75, validation: 0.1, test: 0.15}
held_out: {share: 0.25, agent: walkthrough}
agent: walkthrough
curriculum: {episodes: 60, horizon: 6}
datasets: [{kind: camera_motion, questions: [direction], samples: 400, replies: plain}]
train: {kind: "studies.plugins.probe:ProbeTrainer", encoder: facebook/dinov2-small}
engine: {kind: local, workers: 1}

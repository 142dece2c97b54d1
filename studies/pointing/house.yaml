# A modelled house that the model does not train in. Its questions are those of recipe.yaml.
environments:
  houses:
    kind: views
    scenes: {path: ../../../shared/data/scenes/small_house.glb, labels: labels.yaml}
    instances_per_scene: 20
    image: {size: 256, field_of_view: 80}
    start: {tilt: 0}

agent: walkthrough
curriculum: {episodes: 20, horizon: 10}
datasets:
  - kind: spatial_questions
    questions: [point, count]
    frames: 1
    samples: 80
    replies: plain
    templates: ["{frames}{question}{options}"]
stages: ["studies.plugins.prompts:DropSystemMessage"]
engine: {kind: local, workers: 1}

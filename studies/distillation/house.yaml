# A modelled house that no arm trains in. Its keys for playing are those of recipe.yaml.
environments:
  rooms:
    kind: views
    scenes: {path: ../../../shared/data/scenes/small_house.glb}
    instances_per_scene: 300
    image: {size: 32, format: png, field_of_view: 90}
    ending: arrive
    roll: false
    actions_per_turn: 1

agent: random
engine: {kind: local, workers: 1}

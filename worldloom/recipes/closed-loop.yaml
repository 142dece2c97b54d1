# Teach a small policy to find target views in procedural rooms, with no expert, in CPU minutes.
# docs/methods/small-policy.md has its results, and the commands that score its controls.
version: 1
name: closed-loop
seed: 8
output: runs/closed-loop

environments:
  rooms:
    kind: views
    scenes: {procedural: 400, rooms: {min: 1, max: 2}}
    instances_per_scene: 10       # half short, half long
    image: {size: 32, format: png, field_of_view: 90}   # a wide view overlaps more with its target
    ending: arrive
    roll: false
    actions_per_turn: 1

splits: {train: 0.8, validation: 0.1, test: 0.1}
held_out: {share: 0}              # held-out rooms are only evaluated

agent: {kind: small, revisits: false}

curriculum:
  episodes: 1600
  horizon: 10
  stages:
    - {name: survey, rounds: 1, agent: frontier, datasets: [view_planning]}
    - {name: practice, rounds: 2}   # with the newest weights

datasets:
  - {kind: view_planning, samples: 4000, length: {min: 2, max: 7}}
  - {kind: hindsight, samples: 1500, length: {min: 2, max: 7}}

train:
  kind: small
  supervised: {steps: 1600}

evaluate:
  horizon: 10
  instances: null                 # all 400
  agent: {kind: small, temperature: 0, revisits: false}

# Finding target views in procedural rooms. Each case gives the steps, and each arm the data.
environments:
  rooms:
    kind: views
    scenes: {procedural: 160, rooms: {min: 1, max: 2}}
    instances_per_scene: 16       # half short, half long
    image: {size: 32, format: png, field_of_view: 90}
    ending: arrive
    roll: false
    actions_per_turn: 1

splits: {train: 0.625, validation: 0.125, test: 0.25}
held_out: {share: 0}
agent: {kind: small, revisits: false}
curriculum: {rounds: 4, horizon: 10}

train:                            # with the pose loss in every arm
  kind: small
  supervised: {steps: 400, epochs: 1000}
  policy_gradient: {steps: 200}

evaluate:
  {every: 2, horizon: 10, instances: 400, agent: {kind: small, temperature: 0, revisits: false}}
engine: {kind: local, workers: 1}

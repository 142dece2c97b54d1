# Finding target views in procedural rooms. Each case gives the steps, and each arm the data.
environments:
  rooms:
    kind: views
    scenes: {procedural: 400, rooms: {min: 1, max: 2}}
    instances_per_scene: 10       # half short, half long
    image: {size: 32, format: png, field_of_view: 90}
    ending: arrive
    roll: false
    actions_per_turn: 1

splits: {train: 0.8, validation: 0.1, test: 0.1}
held_out: {share: 0}
agent: {kind: small, revisits: false}
curriculum: {rounds: 4, horizon: 10}

train:                            # with the pose loss in every arm
  kind: small
  supervised: {steps: 1000, epochs: 1000}
  policy_gradient: {steps: 1000, epochs: 16, batch_size: 12}

evaluate: {horizon: 10, instances: null, agent: {kind: small, temperature: 0, revisits: false}}
engine: {kind: local, workers: 1}

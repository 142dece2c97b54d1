seeds: [11, 12, 13]
cases:                            # over four rounds
  5000-steps: {curriculum.steps: 1250}
  100000-steps: {curriculum.steps: 25000}
baseline: random-graph
transfer: house.yaml
arms:
  random: {agent: random, train: null, evaluate.agent: random}
  direct-rl: {agent: small, curriculum.group: 4, datasets: [rl_groups]}
  success-only: {datasets: [{kind: filtered_bc, per: episode, episodes: 4000}]}
  random-graph:
    agent: random
    datasets: &distilled [{kind: view_planning, samples: 600, length: {min: 3, max: 8}}]
  self-exploration: {datasets: *distilled}

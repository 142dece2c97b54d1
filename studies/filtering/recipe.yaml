# Policy gradients on boards as text. Each case gives the environment.
splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: small
curriculum: {rounds: 12, steps: 1500, group: 8, horizon: 6}
datasets: [{kind: rl_groups, credit: episode}]
train: {kind: small}
evaluate: {every: 4, horizon: 9, instances: null, agent: {kind: small, temperature: 0}}
engine: {kind: local, workers: 1}

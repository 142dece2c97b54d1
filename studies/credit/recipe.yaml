# Policy gradients in groups of 8. Each case gives the environment, and each arm the credit.
splits: {train: 0.7, validation: 0.1, test: 0.2}
held_out: {share: 0}
agent: small
curriculum: {rounds: 8, steps: 1500, group: 8, horizon: 6}
datasets: [{kind: rl_groups}]
train: {kind: small}
evaluate: {every: 2, horizon: 9, instances: 200, agent: {kind: small, temperature: 0}}
engine: {kind: local, workers: 1}

# The environment and the agent of guessing.py. Each successful episode becomes a dialogue.
environments:
  numbers: {kind: "guessing:Guessing", scenes: {procedural: 20}, actions_per_turn: 1}
agent: {kind: "guessing:Bisector"}
curriculum: {rounds: 3, episodes: 50, horizon: 8}
datasets: [{kind: filtered_bc, per: episode}]

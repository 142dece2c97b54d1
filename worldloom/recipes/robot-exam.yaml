# Agents write Python that drives a simulated arm. Needs the `robots` extra, and bubblewrap.
version: 1
name: robot-exam
seed: 9
output: runs/robot-exam

environments:
  exam:
    kind: robot_code
    mode: standard                # sensors only; `privileged` adds true state, resets and snapshots
    scenes: {procedural: 100}     # each is one of six tasks
    instances_per_scene: 1

splits: {train: 0.54, validation: 0.36, test: 0.1}

agent: {kind: expert, noise: 0.2} # the reference solutions, some after a stray move
held_out: {agent: expert}

curriculum:
  rounds: 1
  episodes: 50
  horizon: 3

datasets:
  - {kind: filtered_bc}

evaluate:                         # every combination of the switches, on the same instances
  agent: novice                   # it sees poorly and guesses, so true state and resets help it
  horizon: 3

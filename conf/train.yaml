# PPO from random weights, then the checkpoint on 100 seeds that training never draws.
#   rollout train conf/train.yaml tasks=miniwob.login-user
tasks: [miniwob.click-button]
seeds: 100
max_steps: 8
observation: [axtree]
train:
  algorithm: PPO
  iterations: 40
  target_success: 0.97

# Two policies under two step limits, on one warm pool.
#   rollout sweep conf/sweep.yaml
tasks: [miniwob.login-user, miniwob.click-checkboxes]
seeds: 10
observation: [axtree]
sweep:
  policy.type: [heuristic, random]
  max_steps: [2, 8]

max_steps: 30
observation:
- axtree
- screenshot
terminate_on_infeasible: true
reward_function:
  reward_components:
  - type: task
    weight: 1.0
    name: null
    options: {}
browser:
  actors: auto
  cpus_per_actor: 0.66
  clock: real
  clock_step_ms: 1000
  network: live
  har_dir: recordings
  executable: null
  headless: true
  allowed_hosts: null
  action_subsets: null
  dialogs: dismiss
  settle_s: 3.0
  reuse_pages: true
  recycle_episodes: 500
  viewport: null
  slow_mo: null
  timeout: null
  locale: null
  timezone_id: null
  tags_to_mark: standard_html
  pre_observation_delay: 0.0
  record_video_dir: null
  record_trace_dir: null
  pw_chromium_kwargs: {}
  pw_context_kwargs: {}
android:
  actors: auto
  cpus_per_actor: 2.0
  devices: []
  adb_keys: []
  sdk: null
  avd: null
  emulator_args: []
  boot_s: 300.0
  reset: steps
  settle_s: 1.0
  away_steps: 3
  action_subsets: null
limits:
  step_s: 30.0
  reset_s: null
  episode_s: 600.0
  retries: 2
  commit_s: 10.0
format_version: 1
imports: []
tasks:
- id: miniwob.enter-text
  kwargs: {}
seeds: 2
group_size: 1
policy:
  type: heuristic
  target: null
  options: {}
  checkpoint: null
  explore: false
  model: null
  base_url: null
  api_key_env: OPENAI_API_KEY
  timeout_s: 120.0
  max_concurrent: 64
  inputs:
  - axtree
  history: 5
  template: null
numeric:
  form: elements
  max_elements: 32
  max_texts: 4
  image_size: 84
  grid: 16
train:
  algorithm: PPO
  iterations: 20
  target_success: null
  checkpoint_every: 1
  envs: 4
  seed: 0
  data: null
  evaluate: true
  rllib: {}
ray:
  address: null
  resources: {}
  autoscaling: auto
output: runs/format-1
retry_failed: false
sweep: {}

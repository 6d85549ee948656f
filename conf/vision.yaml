# Groups of 8 for GRPO, from screenshots alone. It needs the `llm` extra and a server, such as:
#   vllm serve Qwen/Qwen3-VL-8B-Instruct
tasks: [miniwob.click-*]
group_size: 8
observation: [screenshot]
browser:
  episodes_per_actor: auto
policy:
  model: Qwen/Qwen3-VL-8B-Instruct
  base_url: http://localhost:8000/v1
  format: qwen3-vl
  context: window
  screenshots: 3
  options: {max_tokens: 512}

# A model behind an OpenAI-compatible server, such as:
#   transformers serve HuggingFaceTB/SmolLM2-135M-Instruct
tasks: [miniwob.click-button, miniwob.click-test, miniwob.enter-text]
seeds: 5
max_steps: 3
browser:
  action_subsets: [bid]
  episodes_per_actor: auto
policy:
  type: openai
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  base_url: http://localhost:8000/v1
  max_concurrent: 2
  options: {max_tokens: 64}

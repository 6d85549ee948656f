"""Writes a Qwen3-VL of two random layers, since Qwen's own files cannot be downloaded in CI."""

from transformers import (
    AutoTokenizer,
    Qwen2VLImageProcessor,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    Qwen3VLProcessor,
    Qwen3VLVideoProcessor,
)

MARKS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
)


def write_small_qwen(folder):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens(list(MARKS.values()), special_tokens=True)
    tokenizer.chat_template = TEMPLATE
    small = {"hidden_size": 32, "intermediate_size": 32}
    rope = {"rope_type": "default", "rope_theta": 10_000, "mrope_section": [2, 3, 3]}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    text = {"num_hidden_layers": 2, "vocab_size": len(tokenizer), "rope_parameters": rope}
    vision = {"depth": 1, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    config = Qwen3VLConfig(
        text_config=small | heads | text | {"initializer_range": 0.3},
        vision_config=small | vision,
        **{name: tokenizer.convert_tokens_to_ids(mark) for name, mark in MARKS.items()},
    )
    pictures = Qwen2VLImageProcessor(patch_size=16)
    processor = Qwen3VLProcessor(pictures, tokenizer, Qwen3VLVideoProcessor(), TEMPLATE)
    processor.save_pretrained(folder)
    (model := Qwen3VLForConditionalGeneration(config)).save_pretrained(folder)
    return model.eval(), processor

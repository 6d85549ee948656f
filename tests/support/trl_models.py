"""Small models for TRL, and its trainer on a CPU."""

import os

os.environ.update(HF_HUB_OFFLINE="1", TRL_EXPERIMENTAL_SILENCE="1")

import torch
from datasets import Dataset
from transformers import AutoConfig, AutoModelForCausalLM, AutoProcessor
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import add_response_schema, qwen3_vl_chat_template

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
}


def small_text_model():
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(TEXT_MODEL, **SMALL, num_key_value_heads=2, dtype="float32")
    return AutoModelForCausalLM.from_config(config)


def tool_calling_processor():
    """SmolVLM's own template has no tools, so it gets Qwen3-VL's with its own picture token."""
    processor = AutoProcessor.from_pretrained(VISION_MODEL, do_image_splitting=False)
    processor.tokenizer.eos_token = "<|im_end|>"
    processor.chat_template = qwen3_vl_chat_template
    add_response_schema(processor)
    theirs = "<|vision_start|><|image_pad|><|vision_end|>"
    processor.chat_template = qwen3_vl_chat_template.replace(theirs, "<image>")

    class OnePictureEach(type(processor.image_processor)):
        """TRL passes a batch's pictures as one list, which SmolVLM would take for one prompt's."""

        def __call__(self, images, **options):
            if isinstance(images[0], list):
                return super().__call__(images, **options)
            return {
                "pixel_values": super().__call__([[x] for x in images], **options)["pixel_values"]
            }

    processor.image_processor.__class__ = OnePictureEach
    return processor


def train(model, processor, rows, folder, trainer_class=GRPOTrainer, size=4, length=12, **hooks):
    """Two steps, each on one group. Gives the trainer."""
    config = GRPOConfig(
        str(folder),
        max_steps=2,
        num_generations=size,
        per_device_train_batch_size=size,
        max_completion_length=length,
        learning_rate=1e-4,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
        logging_steps=1,
        disable_tqdm=True,
    )
    data = Dataset.from_list(rows)
    trainer = trainer_class(
        model, args=config, train_dataset=data, processing_class=processor, **hooks
    )
    trainer.train()
    return trainer

"""The `openai` policy on real servers: llama.cpp's token ids and logprobs, and a vision model.

It needs `llama-server` on the path, and both models in Hugging Face's cache:

    hf download HuggingFaceTB/SmolLM2-135M-Instruct
    hf download HuggingFaceTB/SmolVLM-256M-Instruct
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rollout
from rollout.cli.stored.export import export_command
from tests.support import eventually, free_port

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TOLERANCE = 0.05


def write_gguf(model, tokenizer, path):
    """conda-forge's llama.cpp comes without the converter."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    special = set(tokenizer.added_tokens_decoder)
    kinds = (gguf.TokenType.NORMAL, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    writer.add_token_types([kinds[each in special] for each in range(config.vocab_size)])
    writer.add_token_merges([" ".join(each) for each in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, weight in model.named_parameters():
        values = weight.detach().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary halves
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def serving(*command):
    port = free_port()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryFile("w+") as log:
        arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
        server = subprocess.Popen(arguments, stdout=log, stderr=log)
        try:
            if not eventually(lambda: server.poll() is not None or listens(), 180) or not listens():
                log.seek(0)
                sys.exit(log.read()[-3000:])
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
            server.wait()


def tokens_on_llama_cpp(folder):
    tokenizer = AutoTokenizer.from_pretrained(TEXT_MODEL)
    model = AutoModelForCausalLM.from_pretrained(TEXT_MODEL, dtype=torch.float32)
    write_gguf(model, tokenizer, folder / "model.gguf")
    with serving("llama-server", "--model", folder / "model.gguf", "--parallel", "1") as url:
        config = {
            "tasks": ["miniwob.enter-text", "miniwob.login-user"],
            "seeds": 2,
            "max_steps": 3,
            "browser": {"action_subsets": ["bid"], "actors": 1},
            "policy": {"model": "m", "base_url": url, "context": "append"},
            "output": folder / "run",
        }
        episodes = list(rollout.run(config, "policy.options={max_tokens: 32, temperature: 1}"))
    calls = [call for each in episodes for step in each.steps for call in step.model_calls]
    whole = [call for call in calls if call.prompt_token_ids and call.response_token_ids]
    for call in whole:
        prompt = tokenizer.apply_chat_template(call.messages, add_generation_prompt=True)
        assert call.prompt_token_ids == prompt["input_ids"]
        assert (
            tokenizer.decode(call.response_token_ids, skip_special_tokens=True).strip()
            == call.response.strip()
        )
    export_command(str(folder / "run"), "trajectories", folder / "export", False, [])
    lines = list(map(json.loads, (folder / "export/trajectories.jsonl").read_text().splitlines()))
    gaps = []
    for line in lines:
        ids, mask = torch.tensor(line["input_ids"]), torch.tensor(line["loss_mask"][1:]).bool()
        with torch.no_grad():
            logits = model(ids[None]).logits[0, :-1][mask]
        expected = logits.log_softmax(-1).gather(1, ids[1:][mask, None])[:, 0]
        gaps += (expected - torch.tensor(line["logprobs"][1:])[mask]).abs().tolist()
    assert len(gaps) == sum(len(call.response_token_ids) for call in whole) > 0
    print(f"llama.cpp: {len(whole)} of {len(calls)} calls have ids, in {len(lines)} lines")
    print(
        f"{len(gaps)} logprobs differ by {sum(gaps) / len(gaps):.4f}, and {max(gaps):.4f} at most"
    )
    assert max(gaps) < TOLERANCE


def pictures_on_transformers():
    with serving(Path(sys.executable).with_name("transformers"), "serve", VISION_MODEL) as url:
        policy = {"model": VISION_MODEL, "base_url": url, "format": "ui-tars", "timeout_s": 600}
        config = {"tasks": "miniwob.click-test", "seeds": 1, "max_steps": 2, "output": None}
        (episode,) = rollout.run(config, {"policy": policy}, "policy.options.max_tokens=24")
    assert episode.total_reward is not None, episode.failure
    print(f"SmolVLM: {episode.stop_reason}, with a reward of {episode.total_reward}")
    for step in episode.steps:
        print(f"  {step.model_calls[0].usage} {step.response!r} -> {step.action}")


if __name__ == "__main__":
    if "vision" not in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            tokens_on_llama_cpp(Path(scratch))
    if "text" not in sys.argv:
        pictures_on_transformers()

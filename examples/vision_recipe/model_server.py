"""Serves a Hugging Face vision model on the CPU, with the token ids that vLLM would give.

With a GPU, `vllm serve --logprobs-mode processed_logprobs` takes the place of this file.
"""

import base64
import contextlib
import io
import itertools
import json
import queue
import threading
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from PIL import Image


class Sampler:
    """Answers the requests that are waiting as one batch, with the weights that `model` has now."""

    def __init__(self, model, processor, precision):
        self.model, self.processor, self.precision = model, processor, precision
        #: Shows the model white pictures, to check that it depends on the real ones.
        self.is_blind = False
        self.requests = queue.SimpleQueue()

    def prompts(self, conversations):
        """Returns the model's inputs for lists of chat messages, padded on the left."""
        chats = [[self._message(each) for each in messages] for messages in conversations]
        return self.processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": True, "padding_side": "left"},
        )

    def answer_requests(self):
        while first := self.requests.get():
            waiting = [first]
            with contextlib.suppress(queue.Empty):
                while following := self.requests.get(timeout=0.15):
                    waiting.append(following)
            waiting.sort(key=_settings)
            for settings, alike in itertools.groupby(waiting, _settings):
                bodies, futures = zip(*alike, strict=True)
                try:
                    replies = self._complete([body["messages"] for body in bodies], *settings)
                except Exception as error:
                    replies = [{"error": {"message": repr(error)}}] * len(futures)
                for future, reply in zip(futures, replies, strict=True):
                    future.set_result(reply)

    def _complete(self, conversations, temperature, max_tokens):
        inputs = self.prompts(conversations)
        sampling = {"do_sample": True, "temperature": temperature, "top_k": 0}
        with self.precision():
            output = self.model.generate(
                **inputs,
                **(sampling if temperature else {}),
                max_new_tokens=max_tokens,
                return_dict_in_generate=True,
                output_scores=True,
            )
        sampled = output.sequences[:, inputs["input_ids"].shape[1] :]
        logprobs = torch.stack(output.scores, 1).log_softmax(-1).gather(-1, sampled[..., None])
        prompts = zip(inputs["input_ids"], inputs["attention_mask"].bool(), strict=True)
        return [
            self._reply(prompt[mask].tolist(), ids.tolist(), values.tolist())
            for (prompt, mask), ids, values in zip(prompts, sampled, logprobs[..., 0], strict=True)
        ]

    def _reply(self, prompt_ids, ids, logprobs):
        end = self.model.generation_config.eos_token_id
        length = ids.index(end) + 1 if end in ids else len(ids)
        choice = {
            "message": {"content": self.processor.decode(ids[:length], skip_special_tokens=True)},
            "token_ids": ids[:length],
            "logprobs": {"content": [{"logprob": each} for each in logprobs[:length]]},
            "finish_reason": "stop" if end in ids else "length",
        }
        return {"choices": [choice], "prompt_token_ids": prompt_ids}

    def _message(self, message):
        content = message["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {**message, "content": [self._part(part) for part in parts]}

    def _part(self, part):
        if part["type"] != "image_url":
            return part
        content = base64.b64decode(part["image_url"]["url"].partition(",")[2])
        image = Image.open(io.BytesIO(content)).convert("RGB")
        blank = Image.new("RGB", image.size, "white")
        return {"type": "image", "image": blank if self.is_blind else image}


def _settings(request):
    body, _ = request
    return body.get("temperature", 1), body["max_tokens"]


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving(sampler):
    """Yields the sampler's `base_url`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            sampler.requests.put((body, answered := Future()))
            self.send_response(500 if "error" in answered.result() else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answered.result()).encode())

        def log_message(self, *details):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        for job in (server.serve_forever, sampler.answer_requests):
            threading.Thread(target=job, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            sampler.requests.put(None)

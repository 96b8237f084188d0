"""Tiny drafters, what their authors' code proposes, and what the engine does through draft_tool.

A reference maps a sequence, some positions in it and a depth to the proposal at each position. It
reads only the tokens before that position, and keeps nothing from one proposal to the next.
"""

import json
import shutil
import subprocess
from dataclasses import dataclass, field

import torch
import transformers
from dflash.model import DFlash2DraftModel, DFlashDraftModel, extract_context_feature
from safetensors.torch import load_file, save_file
from transformers.cache_utils import MtpCache
from transformers.modeling_layers import MtpModel

from support.case import FULL
from support.checkpoints import load_model, randomise


@dataclass
class Request:
    prompt: list
    max_tokens: int
    script: dict = field(default_factory=dict)  # overwrites the start of proposals, by position
    images: list = field(default_factory=list)  # paths, for the prompt's runs of placeholders


@dataclass
class Result:
    tokens: list
    cached_tokens: int
    drafted_tokens: int
    accepted_tokens: int
    proposals: list  # of [position, tokens], as the drafter made them


def run_requests(build, model, requests, draft="none", depth=None, chunk_tokens=512, device="cpu"):
    """Runs them one after another on one engine."""
    job = {"model": str(model), "draft": str(draft), "depth": depth, "chunk_tokens": chunk_tokens}
    job |= {"device": device, "requests": [vars(request) for request in requests]}
    done = subprocess.run(
        [build / "draft_tool"], input=json.dumps(job), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return [Result(**result) for result in json.loads(done.stdout)]


def copy_checkpoint(source, folder, change):
    """`change` maps the tensors of `source`, by name, to those of the copy."""
    folder.mkdir(exist_ok=True)
    shutil.copy(source / "config.json", folder)
    tensors = change(load_file(source / "model.safetensors"))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def head_of(tensors):
    return {name: tensor for name, tensor in tensors.items() if name.startswith("mtp.")}


def trunk_of(tensors):
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("mtp.")}


class MtpReference:
    cache_kind = MtpCache

    def __init__(self, folder, layer_type=FULL):
        self.target = load_model(folder)
        self.target.config.update({"num_mtp_layers": 1, "mtp_layer_types": [layer_type]})
        self.head = MtpModel.from_pretrained(self.target).eval()

    @torch.inference_mode()
    def __call__(self, sequence, positions, depth, branch=None):
        """The entry of the token at `branch` gets zeros for its hidden state."""
        tokens = torch.tensor([sequence])
        hidden = self.passed_on(self.target.model(tokens, use_cache=False).last_hidden_state)
        if branch is not None:
            hidden[:, branch - 1] = 0
        return [self.propose(tokens[:, 1:end], hidden[:, : end - 1], depth) for end in positions]

    def passed_on(self, hidden):
        return hidden

    def rotary_ids(self, count):
        """Those of so many tokens, from the sequence's second."""
        return torch.arange(1, count + 1)[None]

    def propose(self, tokens, hidden, depth):
        cache, proposal = self.cache_kind(config=self.head.config), []
        positions = self.rotary_ids(tokens.shape[1])
        for _ in range(depth):
            output = self.head.forward_layer(0, hidden, positions, cache, input_ids=tokens)
            tokens, hidden = (
                self.head.shared_head(output[:, -1:]).argmax(-1),
                self.passed_on(output),
            )
            hidden, positions = hidden[:, -1:], positions[..., -1:] + 1
            proposal.append(tokens.item())
        return proposal


class StreamedMtpReference(MtpReference):
    """For qwen4, whose head takes and passes on all the streams from before the final mix."""

    # MtpCache would count the indexer's blocks from a position that has no entry.
    cache_kind = transformers.DynamicCache

    def __init__(self, folder):
        super().__init__(folder, "indexed_attention")
        for owner in (self.target.model, self.head.layers[0]):
            owner.hyper_connection_mixer.register_forward_pre_hook(self.keep_streams)

    def keep_streams(self, _, inputs):
        self.streams = inputs[0]

    def passed_on(self, _):
        return self.streams


class ModelReference:
    def __init__(self, folder):
        self.model = load_model(folder)

    @torch.inference_mode()
    def __call__(self, sequence, positions, depth):
        """Each row of a batch continues from one position, over tokens that it cannot see."""
        tokens = torch.tensor([sequence + [0] * depth] * len(positions))
        rows, starts = torch.arange(len(positions)), torch.tensor(positions)
        for step in range(depth):
            logits = self.model(tokens, use_cache=False).logits
            tokens[rows, starts + step] = logits[rows, starts + step - 1].argmax(-1)
        return [tokens[row, start : start + depth].tolist() for row, start in enumerate(positions)]


def save_dflash(folder, target, options, **settings):
    """A drafter that fits `target`. `options` are its `dflash_config`; a selector means DFlash2."""
    outer = json.loads((target / "config.json").read_text())
    shape = {
        "vocab_size": outer["vocab_size"],
        "hidden_size": outer["hidden_size"],
        "num_target_layers": outer["num_hidden_layers"],
        "num_hidden_layers": 2,
        "intermediate_size": 29,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 14,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 0.02,
        "rope_parameters": {"rope_type": "default", "rope_theta": 90.0},
        "use_sliding_window": "sliding_window" in settings,
        "dflash_config": {"mask_token_id": 5} | options,
    }
    kind = DFlash2DraftModel if "selector_rank" in options else DFlashDraftModel
    model = randomise(kind(transformers.Qwen3Config(**shape | settings)))
    for name, weight in model.named_parameters():
        # Masked rows differ only in what they attend to, so that must be sharp and weigh much.
        if name.endswith(("q_norm.weight", "o_proj.weight")):
            weight.data *= 2
        elif name.endswith("base_kernel"):
            weight.data *= model.config.hidden_size**0.5
    model.save_pretrained(folder)
    return folder


class DFlashReference:
    def __init__(self, folder, target):
        self.target = load_model(target)
        self.has_selector = "DFlash2DraftModel" in (folder / "config.json").read_text()
        kind = DFlash2DraftModel if self.has_selector else DFlashDraftModel
        self.model, loading = kind.from_pretrained(folder, output_loading_info=True)
        assert not loading["missing_keys"]
        assert not loading["unexpected_keys"]

    @torch.inference_mode()
    def __call__(self, sequence, positions, depth):
        tokens = torch.tensor([sequence])
        states = self.target(tokens, use_cache=False, output_hidden_states=True).hidden_states
        taps = extract_context_feature(states, self.model.target_layer_ids)
        return [self.propose(taps[:, : end - 1], sequence[end - 1])[:depth] for end in positions]

    def propose(self, context, anchor):
        model, head = self.model, self.target.lm_head
        block = torch.tensor([[anchor] + [model.mask_token_id] * (model.block_size - 1)])
        scale = model.config.dflash_config.get("input_embedding_scale", 1.0)
        hidden = model(
            position_ids=torch.arange(context.shape[1] + model.block_size)[None],
            noise_embedding=self.target.get_input_embeddings().weight[block] * scale,
            target_hidden=context,
        )[:, 1:]
        if self.has_selector:
            return model.propose(hidden, block[:, 0], head, temperature=0)[0][0].tolist()
        return model.compute_logits(hidden, head).argmax(-1)[0].tolist()

"""The checkpoints that nanoGPT and llama2.c save as they train."""

from pathlib import Path

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.importers import hub, llama2c, torch_files
from esptgpt.trainer.importers.assembly import Tensors, assemble, checked_shape, matched
from esptgpt.trainer.importers.hugging_face import GPT2_NAMES
from esptgpt.trainer.importers.refusals import Settings, damaged
from esptgpt.trainer.importers.tokenizer_files import find_tokenizer, read_tokenizer

_GPT2 = "openai-community/gpt2"
_GPT2_VOCABS = (50257, 50304)


def read(path: Path, tokenizer_path: Path | None) -> Checkpoint:
    file = torch_files.load(path)
    if "model_args" not in file.values:
        raise EsptgptError(
            f"{path} has no model_args, so it is no checkpoint of nanoGPT or llama2.c.",
            "If it holds a Hugging Face model's weights, import its folder, with config.json in it.",
        )
    settings, tensors = file.section("model_args"), torch_files.as_arrays(path, file.section("model").values)
    if "dim" in settings.values:
        return _read_llama2c(settings, tensors, tokenizer_path)
    width = settings.count("n_embd")
    shape = checked_shape(
        path,
        vocab=settings.count("vocab_size"),
        context=settings.count("block_size"),
        layers=settings.count("n_layer"),
        width=width,
        heads=settings.count("n_head"),
        hidden=4 * width,
        positions="learned",
        norm="layer",
        activation="gelu",
    )
    return assemble(path, shape, _nanogpt_tokenizer(file, shape.vocab, tokenizer_path), tensors, GPT2_NAMES)


def _nanogpt_tokenizer(file: Settings, vocab: int, given: Path | None) -> Tokenizer:
    path = file.origin
    dataset = Path(file.section("config").get("dataset", str, "")).name
    usual = [path.with_name("meta.pkl"), path.absolute().parent.parent / "data" / dataset / "meta.pkl"]
    if not given and vocab in _GPT2_VOCABS:
        given = hub.download(_GPT2, ["tokenizer.json"])
    found = find_tokenizer(path, given, usual)
    return matched(path, vocab, read_tokenizer(found), found)


def _read_llama2c(settings: Settings, tensors: Tensors, tokenizer_path: Path | None) -> Checkpoint:
    path, heads, gate = settings.origin, settings.count("n_heads"), "layers.0.feed_forward.w1.weight"
    if gate not in tensors or not tensors[gate].ndim:
        raise damaged(path, f"it has no tensor {gate}")
    shape = checked_shape(
        path,
        vocab=settings.count("vocab_size"),
        context=settings.count("max_seq_len"),
        layers=settings.count("n_layers"),
        width=settings.count("dim"),
        heads=heads,
        kv_heads=settings.count("n_kv_heads", heads),
        hidden=len(tensors[gate]),
        activation="swiglu",
        norm_epsilon=settings.positive("norm_eps", 1e-5),
    )
    return assemble(path, shape, llama2c.own_tokenizer(path, shape.vocab, tokenizer_path), tensors, llama2c.NAMES)

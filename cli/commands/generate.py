from esptgpt import options
from esptgpt.core.sampling import Sampling
from esptgpt.output import say, stream


def run(
    model: options.Model = None,
    prompt: options.Prompt = None,
    bits: options.AnyBits = None,
    context: options.Context = None,
    tokens: options.Tokens = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    repeat_penalty: options.RepeatPenalty = None,
    repeat_window: options.RepeatWindow = None,
    seed: options.Seed = None,
) -> None:
    """Continue a prompt, or answer a question, on the PC. A board gives the same text."""
    from esptgpt.conversation import answer, say_next_towards_a_board
    from esptgpt.quantize.generation import open_engine

    sampling = Sampling(tokens, temperature, top_k, top_p, repeat_penalty, repeat_window, seed)
    engine = open_engine(model, bits, context)
    stream(answer(engine, prompt or "", sampling, bool(engine.info.answers_questions)))
    if engine.info.answers_questions:
        say(f"Confidence: {engine.info.confidence / 1000:.0%}", style="dim")
    say_next_towards_a_board(model)

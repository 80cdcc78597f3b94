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
    """Talk with the model on the PC, as `monitor` does with a board. --prompt is the first thing said."""
    from esptgpt.conversation import answer, converse, say_next_towards_a_board
    from esptgpt.quantize.generation import open_engine

    sampling = Sampling(tokens, temperature, top_k, top_p, repeat_penalty, repeat_window, seed)
    engine = open_engine(model, bits, context)
    questions = bool(engine.info.answers_questions)

    def summary() -> str:
        return f"Confidence: {engine.info.confidence / 1000:.0%}" if questions else f"{engine.info.generated} tokens"

    if prompt is not None:
        stream(answer(engine, prompt, sampling, questions))
        say(summary(), style="dim")
    converse(engine, sampling, questions=questions, summary=summary)
    say_next_towards_a_board(model)

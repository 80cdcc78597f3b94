from contextlib import closing
from typing import Annotated

from typer import Option

from esptgpt import options
from esptgpt.output import say, stream


def run(
    port: Annotated[
        str | None, Option("--port", help="A serial port, virtual or qemu. Default: what was last flashed.")
    ] = None,
    prompt: options.Prompt = None,
    tokens: options.Tokens = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    repeat_penalty: options.RepeatPenalty = None,
    repeat_window: options.RepeatWindow = None,
    seed: options.Seed = None,
    baud: Annotated[int, Option("--baud", min=1, help="For firmware that you built for another rate.")] = 115200,
    model: Annotated[str | None, Option("--model", hidden=True)] = None,
) -> None:
    """Talk to the model on the board. With --prompt, one answer and exit."""
    from esptgpt.conversation import answer, converse
    from esptgpt.core.sampling import Sampling
    from esptgpt.device.monitor import connect
    from esptgpt.device.summaries import describe_board
    from esptgpt.device_display import Notes

    del model  # Accepted so that one --model can go on all four steps; the board holds its own.
    sampling = Sampling(tokens, temperature, top_k, top_p, repeat_penalty, repeat_window, seed)
    with connect(port, baud=baud, observer=Notes()) as board:
        if prompt is None:
            say(f"Connected to {describe_board(board.identity)}.")
            converse(board, sampling, questions=board.answers_questions, summary=board.summary)
        else:
            with closing(answer(board, prompt, sampling, board.answers_questions)) as pieces:
                stream(pieces)
            say(board.summary(), style="dim")

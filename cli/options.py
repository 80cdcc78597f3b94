"""Options that several commands take."""

from typing import Annotated

from typer import Option

Model = Annotated[
    str | None,
    Option("--model", metavar="DIR", help="Model folder, or a ready-made model. Default: $GPT_MODEL_PATH or ./model."),
]
Json = Annotated[bool, Option("--json", help="Print the figures as one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there, once the new one is whole.")]
Bits = Annotated[int | None, Option("--bits", help="Which quantized file: 4 or 8. Default: the latest.")]
AnyBits = Annotated[int | None, Option("--bits", help="4, 8 or 32. Default: the latest quantized file, else float.")]
Context = Annotated[int | None, Option("--context", help="Shorten the window to this many tokens.")]
Encoding = Annotated[str, Option("--encoding", help="Encoding of the text files.")]

Board = Annotated[str | None, Option("--board", help="esp32, esp32s3 or esp32c3. Default: the model's, else esp32.")]
FlashMb = Annotated[int | None, Option("--flash-mb", help="The board's flash, in MB.")]
PsramMb = Annotated[int | None, Option("--psram-mb", help="The board's PSRAM, in MB.")]
ReserveKb = Annotated[int | None, Option("--reserve-kb", help="RAM to leave for your own code, in KB.")]

Prompt = Annotated[str | None, Option("--prompt", help="Text to continue, or a question.")]
Tokens = Annotated[int | None, Option("--tokens", help="Most tokens to generate. Default: 256.")]
Temperature = Annotated[float | None, Option("--temperature", help="0 takes the likeliest token. Default: 0.8.")]
TopK = Annotated[int | None, Option("--top-k", help="Choose among this many tokens; 0 for all. Default: 40.")]
TopP = Annotated[float | None, Option("--top-p", help="Choose within this much probability. Default: 0.95.")]
RepeatPenalty = Annotated[
    float | None, Option("--repeat-penalty", help="Divide the odds of recent tokens by this. Default: 1.")
]
RepeatWindow = Annotated[int | None, Option("--repeat-window", help="How many tokens are recent. Default: 64.")]
Seed = Annotated[int | None, Option("--seed", help="Makes the run repeatable.")]

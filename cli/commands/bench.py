from dataclasses import asdict
from itertools import count
from typing import TYPE_CHECKING, Annotated

from typer import Option

from esptgpt import options
from esptgpt.output import say, say_next, show_figures, show_json

if TYPE_CHECKING:
    from esptgpt.core.model_file import ModelFile
    from esptgpt.core.plan import Plan
    from esptgpt.core.speed import Speed
    from esptgpt.device.bench_board import Measurement
    from esptgpt.device.trace import Profile

SMALLEST_SHARE_SHOWN = 0.003


def run(
    model: options.Model = None,
    bits: options.Bits = None,
    tokens: Annotated[int, Option("--tokens", help="How many to generate.")] = 256,
    context: options.Context = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    port: Annotated[str | None, Option("--port", help="Time the board on this serial port instead.")] = None,
    profile: Annotated[bool, Option("--profile", help="Also show each function's share of the work.")] = False,
    as_json: options.Json = False,
) -> None:
    """Count a model's instructions in the emulator and estimate its speed; or, with --port, time a board."""
    from esptgpt.core.boards import BoardChoice
    from esptgpt.core.folder import ModelFolder
    from esptgpt.core.plan import plan_file
    from esptgpt.device.bench import require_token_count

    require_token_count(tokens)
    folder, choice = ModelFolder.find(model), BoardChoice(board, flash_mb, psram_mb, reserve_kb)
    if port not in (None, "qemu"):
        from esptgpt.device.bench_board import bench_board
        from esptgpt.device_display import DeviceDisplay

        with DeviceDisplay() as display:
            measured = bench_board(port, tokens, folder, choice, observer=display)
        show_board(measured, as_json)
        return
    file = folder.quantized(bits)
    emulate(file, plan_file(file, choice.resolve(folder.board()), context), tokens, profile, as_json)
    say_next("flash", model)


def emulate(file: "ModelFile", plan: "Plan", tokens: int, profile: bool, as_json: bool) -> None:
    from esptgpt.device.bench import bench
    from esptgpt.device_display import DeviceDisplay

    plan.require_fit()
    with DeviceDisplay() as display:
        task, made = f"Running {tokens:,} tokens on an emulated {plan.board.name}", count(1)
        display.progress(task)
        result = bench(file, plan, tokens, on_token=lambda: display.progress(task, next(made) / tokens))
    assert result.profile
    speed, modelled = result.speed, result.kernels == "pie"
    if as_json:
        figures: dict[str, object] = {
            "board": plan.board.name,
            "bits": plan.bits,
            "context": plan.context,
            "tokens": tokens,
        }
        figures |= {"kernels": result.kernels, "modelled": modelled, **estimate_fields(speed)}
        if profile:
            figures["profile"] = {function: asdict(cost) for function, cost in result.profile.by_function().items()}
        show_json(figures)
        return
    rows = {
        "Board": f"{plan.board}, emulated, with the {result.kernels} kernels",
        "Model": f"{plan.shape.parameters:,} parameters at {plan.bits} bits, context {plan.context}",
        "Instructions": f"{speed.instructions_per_token:,.0f} a token{', vector ones modelled' if modelled else ''}",
        "Pipeline": f"{speed.cycles_per_instruction:.2f} cycles an instruction, estimated",
        "Two cores": f"{speed.two_core_gain:.2f} times as fast as one, estimated" if plan.two_cores else None,
        "Flash": f"{speed.flash_bytes_per_token:,.0f} bytes a token",
        "PSRAM": f"{speed.psram_bytes_per_token:,.0f} bytes a token" if plan.board.psram_mb else None,
        "Estimated speed": f"{speed.estimated_tokens_per_second:,.1f} tokens a second",
    }
    show_figures({label: value for label, value in rows.items() if value})
    if profile:
        show_profile(result.profile, speed)


def estimate_fields(speed: "Speed") -> dict[str, float]:
    return {
        "instructions_per_token": round(speed.instructions_per_token),
        "cycles_per_instruction": round(speed.cycles_per_instruction, 3),
        "two_core_gain": round(speed.two_core_gain, 3),
        "flash_bytes_per_token": round(speed.flash_bytes_per_token),
        "psram_bytes_per_token": round(speed.psram_bytes_per_token),
        "estimated_tokens_per_second": round(speed.estimated_tokens_per_second, 2),
    }


def show_profile(profile: "Profile", speed: "Speed") -> None:
    print(f"\n{'In the traced tokens':<32} {'Share':>6} {'Instructions':>13} {'Stalls':>10}")
    per_token = speed.instructions_per_token / profile.total.instructions
    for function, cost in profile.by_function().items():
        if (share := cost.instructions / profile.total.instructions) >= SMALLEST_SHARE_SHOWN:
            print(
                f"{function:<32} {share:6.1%} {cost.instructions * per_token:13,.0f} {cost.stalls * per_token:10,.0f}"
            )


def show_board(measured: "Measurement", as_json: bool) -> None:
    from esptgpt.core.speed import FLASH_BYTES_PER_SECOND
    from esptgpt.device.summaries import describe_board

    about, estimate, bandwidth = measured.identity, measured.estimate, measured.flash_bytes_per_second
    if as_json:
        show_json({**asdict(measured), "estimate": estimate and estimate_fields(estimate)})
        return
    print(
        f"esptgpt {about['version']} on {describe_board(about)}; {measured.tokens:,} tokens,"
        f" {about['kernels']} kernels, {'one core' if about['cores'] == '1' else 'two cores'}\n"
    )
    rows = (
        ("Tokens a second", measured.tokens_per_second, estimate and estimate.estimated_tokens_per_second, ",.1f"),
        ("Flash bytes a token", measured.flash_bytes_per_token, estimate and estimate.flash_bytes_per_token, ",.0f"),
        ("Flash, MB a second", bandwidth and bandwidth / 1e6, bandwidth and FLASH_BYTES_PER_SECOND / 1e6, ".1f"),
    )
    print(f"| {'':<19} | {'Measured':>10} | {'Estimated':>10} |\n|{'-' * 21}|{'-' * 11}:|{'-' * 11}:|")
    for label, *values, form in rows:
        cells = (f"{'' if value is None else format(value, form):>10}" for value in values)
        print(f"| {label:<19} | {' | '.join(cells)} |")
    if about["port"] == "pc":
        say("That is this PC's speed. For a chip's, estimated, leave out --port.")
    elif not estimate:
        say("For the estimates, give --model as you did to `flash`.")

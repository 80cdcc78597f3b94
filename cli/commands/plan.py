from esptgpt import options
from esptgpt.core.boards import BoardChoice
from esptgpt.output import say_next, show_json


def run(
    model: options.Model = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    bits: options.Bits = None,
    context: options.Context = None,
    as_json: options.Json = False,
) -> None:
    """Show where every byte goes on a board, what does not fit and what would, and the estimated speed."""
    from esptgpt.core.planning import plan_figures, plan_folder
    from esptgpt.plan_display import show_plan

    plan, quantized = plan_folder(model, BoardChoice(board, flash_mb, psram_mb, reserve_kb), bits, context)
    (show_json if as_json else show_plan)(plan_figures(plan))
    plan.require_fit()
    say_next("flash" if quantized else f"quantize --bits {plan.bits}", model)

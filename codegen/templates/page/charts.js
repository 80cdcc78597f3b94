// The loss curve, and the error that rounding leaves in each layer.

const CHART = { height: 260, left: 42, right: 14, top: 10, bottom: 42 };

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Round numbers from zero to at least `most`. */
function ticks(most, leastStep) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(most / 5, leastStep)));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((each) => most / each <= 6);
  const length = Math.max(Math.ceil(most / step), 1) + 1;
  return Array.from({ length }, (_, at) => Number((at * step).toPrecision(6)));
}

/** Drawn at the width that it will have, so that its text keeps its size on a phone. */
function lossChart(history, baseline, width) {
  const curves = { faint: "training", float: "validation" };
  const pointsOf = (name) => history.filter((entry) => Number.isFinite(entry[name]));
  const losses = Object.values(curves).flatMap((name) => pointsOf(name).map((entry) => entry[name]));
  const lastStep = Math.max(history.at(-1).step, 1);
  const levels = ticks(1.05 * Math.max(baseline, ...losses), 0.01);
  const floor = CHART.height - CHART.bottom;
  const x = (step) => CHART.left + ((width - CHART.left - CHART.right) * step) / lastStep;
  const y = (loss) => floor - ((floor - CHART.top) * loss) / levels.at(-1);
  const level = (loss, kind) => svg("line", { class: kind, x1: x(0), x2: x(lastStep), y1: y(loss), y2: y(loss) });
  const label = (text, across, down, anchor) => svg("text", { x: across, y: down, "text-anchor": anchor }, text);

  const curve = ([colour, name]) => svg(
    "g", { style: `color: var(--${colour})` },
    svg("polyline", { points: pointsOf(name).map((entry) => `${x(entry.step)},${y(entry[name])}`).join(" ") }),
    pointsOf(name).map((entry) => svg(
      "circle", { cx: x(entry.step), cy: y(entry[name]), r: 3 },
      svg("title", {}, `Step ${number(entry.step)}: ${name} ${entry[name].toFixed(3)}`),
    )),
  );
  return svg(
    "svg", { viewBox: `0 0 ${width} ${CHART.height}`, role: "img", "aria-label": "Loss against steps of training" },
    levels.map((loss) => [level(loss, "grid"), label(String(loss), CHART.left - 8, y(loss) + 4, "end")]),
    ticks(lastStep, 1).filter((at) => at <= lastStep).map((at) => label(number(at), x(at), floor + 18, "middle")),
    label("steps", x(lastStep / 2), floor + 38, "middle"),
    level(baseline, "baseline"),
    Object.entries(curves).map(curve),
  );
}

function drawTraining() {
  if (!page.training?.history.length) {
    const reason = page.training ? "Its training ended before any was measured" : "It was imported";
    show("loss", absence(`This model has no loss curve. ${reason}.`));
    return;
  }
  const { history, bigram_nats_per_byte: baseline } = page.training;
  const best = Math.min(...history.map((entry) => entry.validation).filter(Number.isFinite));
  const frame = html("div");
  show(
    "loss",
    html("h3", {}, "Loss, in nats a byte"),
    frame,
    html("p", { class: "legend" },
      swatch("float", "Validation"), swatch("faint", "Training"), swatch("negative", "Bigram baseline")),
    html(
      "figcaption", {},
      `The best validation loss was ${best.toFixed(3)}; the bigram's is ${baseline.toFixed(3)}.`,
      page.answers_questions && " Validation here means the very pairs that the model was taught.",
    ),
  );
  const redraw = () => frame.replaceChildren(lossChart(history, baseline, frame.clientWidth));
  addEventListener("resize", redraw);
  redraw();
}

function drawQuantization() {
  if (!page.quantization) {
    show("errors", absence(NOT_QUANTIZED));
    return;
  }
  const { bits, bytes, kl, top1, layer_errors: errors, on_prompt: onPrompt } = page.quantization;
  const worst = Math.max(...errors, 1e-4);
  const layerBar = (error, layer) =>
    [html("span", {}, `Layer ${layer + 1}`), bar(error / worst, percent(error), "quantized")];
  show(
    "errors",
    html("dl", { class: "facts" }, facts([
      ["Float", size(4 * page.shape.parameters)],
      [`At ${bits} bits`, size(bytes)],
      ...(kl === null ? [] : [["KL, nats a token", kl.toFixed(4)], ["Same first choice", percent(top1)]]),
    ])),
    errors.length ? [
      html("h3", {}, "Error in the stream after each layer, as a share of its length"),
      html("div", { class: "bars" }, errors.map(layerBar)),
      html("figcaption", {}, onPrompt ? "Measured on this prompt." : "Measured when the model was quantized."),
    ] : absence("This model has no layers; only its tables are rounded."),
  );
}

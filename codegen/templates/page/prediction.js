// The chances of the next token, and the text that they lead to.

const MODELS = page.quantization
  ? { float: "Float", quantized: `${page.quantization.bits} bits, in the chip's C engine` }
  : { float: "Float" };

const NOT_QUANTIZED = "This model is not quantized yet. Run `esptgpt quantize` and make the page again.";

function drawCandidates() {
  show("candidate-legend", Object.entries(MODELS).map(([model, name]) => swatch(model, name)));
  followers.push(() => {
    const { candidates, kl } = page.predictions[followed];
    const models = Object.keys(MODELS);
    const most = Math.max(...candidates.flatMap((candidate) => models.map((model) => candidate[model])), 1e-4);
    show("candidate-title", "The likeliest after ", followedChip());
    show("candidates", candidates.map((candidate) => [
      chip(candidate.label, candidate.follows ? "next" : ""),
      html("div", {}, models.map((model) => bar(candidate[model] / most, percent(candidate[model]), model))),
    ]));
    const follows = candidates.find((candidate) => candidate.follows);
    show(
      "candidate-note",
      follows && ["The prompt goes on with ", chip(follows.label, "next"), ". "],
      page.answers_questions && follows && "It was trained on answers alone, so its guesses here mean little. ",
      page.quantization ? `The two differ here by a KL divergence of ${kl.toFixed(4)} nats.` : withCode(NOT_QUANTIZED),
    );
  });
}

function drawContinuations() {
  show("continuations", Object.entries(MODELS).map(([model, name]) => {
    const { text, confidence } = page.continuations[model];
    const prompt = page.answers_questions ? `${page.prompt}\n` : page.prompt;
    const note = page.answers_questions
      ? `Its confidence in an answer, the product of the tokens' chances, is ${percent(confidence)}.`
      : "Taking the likeliest token every time.";
    return html(
      "figure", {},
      html("h3", { class: "legend" }, swatch(model, name)),
      html("p", { class: "written" }, html("span", {}, prompt), text),
      html("figcaption", {}, note),
    );
  }));
}

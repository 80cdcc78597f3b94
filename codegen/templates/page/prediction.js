// The chances of the next token, and the text that they lead to.

const MODELS = page.quantization
  ? { float: "Float", quantized: `${page.quantization.bits} bits, in the chip's C engine` }
  : { float: "Float" };

const notQuantized = () =>
  ["This model is not quantized yet. Run ", html("code", {}, "esptgpt quantize"), " and make the page again."];

function drawCandidates() {
  show("candidate-legend", Object.entries(MODELS).map(([model, name]) => swatch(model, name)));
  followers.push(() => {
    const { candidates, kl } = page.predictions[followed];
    show("candidate-title", "What comes after ", followedChip(), "?");
    show("candidates", candidates.map((candidate) => [
      chip(candidate.label, candidate.follows ? "next" : ""),
      html("div", {}, Object.keys(MODELS).map((model) => bar(candidate[model], percent(candidate[model]), model))),
    ]));
    const follows = candidates.find((candidate) => candidate.follows);
    show(
      "candidate-note",
      follows && ["The prompt goes on with ", chip(follows.label, "next"), ". "],
      page.quantization ? `The two differ here by a KL divergence of ${kl.toFixed(4)} nats.` : notQuantized(),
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

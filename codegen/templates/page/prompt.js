// The model's facts, and the prompt's way from text to tokens.

const MERGE_MILLISECONDS = 550;

function drawHeader() {
  const { shape, quantization } = page;
  document.title = `Inside ${page.name}`;
  show("name", page.name);
  show("prompt", page.prompt || html("span", { class: "note" }, "An empty prompt"));
  if (page.own_prompt) {
    const source = page.answers_questions ? "This is the default question." : "The model wrote this prompt itself.";
    show("prompt-note", source, withCode(" Give your own with `--prompt`."));
  }
  show("facts", facts([
    ["Parameters", number(shape.parameters)],
    ["Layers", shape.layers ? `${shape.layers} × ${counted(shape.heads, "head")}` : "none"],
    ["Width", number(shape.width)],
    ["Vocabulary", number(shape.vocab)],
    ["Context", number(shape.context)],
    ["Weights", quantization ? `${quantization.bits} bits` : "float"],
  ]));
}

function drawMerges() {
  const { atoms, merges } = page.merging;
  const slider = $("merge-count");
  let player = null;

  function go(count) {
    slider.value = count;
    const done = slider.valueAsNumber;
    const parts = new Map(atoms);
    for (const { left, right, label } of merges.slice(0, done)) {
      parts.set(left, label);
      parts.delete(right);
    }
    const [latest, next] = [merges[done - 1], merges[done]];
    const kind = (at) => (at === next?.left || at === next?.right ? "next" : at === latest?.left ? "fresh" : "");
    show("parts", [...parts].map(([at, label]) => chip(label, kind(at))));
    const coming = next
      ? ["Next, ", chip(parts.get(next.left), "next"), " + ", chip(parts.get(next.right), "next"), " make ",
        chip(next.label), "."]
      : "No neighbours spell a token now.";
    show("merge-note", `${done} of ${counted(merges.length, "merge")}, ${counted(parts.size, "piece")}. `, coming);
    if (!next) pause();
  }

  function pause() {
    clearInterval(player);
    player = null;
    show("play", "Play");
  }

  function play() {
    go(slider.valueAsNumber < merges.length ? slider.valueAsNumber : 0);
    player = setInterval(() => go(slider.valueAsNumber + 1), MERGE_MILLISECONDS);
    show("play", "Pause");
  }

  function step(change) {
    pause();
    go(slider.valueAsNumber + change);
  }

  slider.max = merges.length;
  slider.addEventListener("input", () => step(0));
  $("merge-back").addEventListener("click", () => step(-1));
  $("merge-on").addEventListener("click", () => step(1));
  $("play").addEventListener("click", () => (player ? pause() : play()));
  go(0);
  if (!merges.length) {
    $("merge-controls").hidden = true;
    show("merge-note", atoms.length ? "Nothing merges here: each piece is a token already." : "There is no text.");
  }
}

function drawTokens() {
  show("numbers", page.tokens.map(({ id, label }) => captioned(chip(label), String(id))));
  const count = `${counted([...page.prompt].length, "character")} became ${counted(page.tokens.length, "token")}, ` +
    (page.answers_questions ? "counting the marks around the question." : "counting the one that starts every text.");
  const reason = page.answers_questions
    ? " Case and punctuation are dropped from a question, so it was read as "
    : " The vocabulary lacks some of the characters, so the text was read as ";
  const read = page.read_as.trim();
  show("token-note", count, read !== page.prompt.trim() && [reason, html("q", {}, read), "."]);
}

function drawPicker() {
  const choices = page.tokens.map(({ label }, at) => choice("token", label, () => follow(at), chip(label)));
  show("picker", choices);
  followers.push(() => {
    const chosen = choices[followed];
    chosen.control.checked = true;
    $("picker").scrollLeft = chosen.offsetLeft + (chosen.offsetWidth - $("picker").clientWidth) / 2;
  });
}

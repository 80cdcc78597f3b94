// Embeddings and the residual stream: vectors, drawn as strips of colour.

function strip(base64) {
  const values = new Int8Array(bytesOf(base64).buffer);
  return heatMap(values.length, 1, (_, channel) => values[channel] / 127);
}

function drawEmbeddings() {
  const { width, positions, layers } = page.shape;
  const shown = bytesOf(page.embeddings[0].vector).length;
  for (const legend of document.querySelectorAll(".channels")) {
    legend.append(`${shown < width ? `the first ${shown} of ` : ""}${width} channels, each row on its own scale`);
  }
  if (positions === "learned") show("position-note", "A second learnt vector is added, for the token's position.");
  else if (layers) show("position-note", "Its position comes in later, as a rotation inside attention.");

  const rows = page.embeddings.map(({ vector }, at) => {
    const row = html("div", {}, chip(page.tokens[at].label, "bare"), strip(vector));
    row.addEventListener("click", () => follow(at));
    return row;
  });
  show("embedding-rows", rows);
  followers.push(() => {
    rows.forEach((row, at) => row.classList.toggle("followed", at === followed));
    $("embedding-rows").scrollTop = rows[followed].offsetTop - $("embedding-rows").clientHeight / 2;
    show("neighbour-title", "Nearest to ", followedChip(), " by cosine");
    const { neighbours } = page.embeddings[followed];
    show("neighbours", neighbours.map(({ label, cosine }) => [chip(label), bar(cosine, cosine.toFixed(2))]));
  });
}

function stageName(stage) {
  if (!stage) return [html("b", {}, "Embedding")];
  return [html("b", {}, `Layer ${Math.ceil(stage / 2)}`), stage % 2 ? " attention" : " feed-forward"];
}

function drawStream() {
  followers.push(() => {
    const stages = page.stream.map((tokens) => tokens[followed]);
    const longest = Math.max(...stages.map((stage) => stage.length));
    const titles = ["After", ["The vector of ", followedChip()], "Its length", "Its guess so far"];
    show(
      "stages",
      html("div", { class: "titles" }, titles.map((title) => html("h3", {}, title))),
      stages.map(({ vector, length, guess, chance }, stage) => html(
        "div", {},
        html("span", {}, stageName(stage)),
        strip(vector),
        bar(length / longest, length.toFixed(1), "faint"),
        html("span", { class: "guess" }, chip(guess, guess === stages.at(-1).guess ? "fresh" : ""), percent(chance)),
      )),
    );
  });
}

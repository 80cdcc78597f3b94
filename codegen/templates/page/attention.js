// Every head in small, and the chosen one in full.

const MOST_LABELLED_TOKENS = 32;
const MOST_HEADS_A_ROW = 6;

/** A head is the lower triangle of its matrix, a byte for the square root of each weight. */
function weightsOf(head) {
  const bytes = bytesOf(head);
  return (reader, read) => (bytes[(reader * (reader + 1)) / 2 + read] / 255) ** 2;
}

function isMasked(layer, reader, read) {
  const reach = page.shape.windows[layer] || Infinity;
  return read > reader || reader - read >= reach;
}

function headPicture(layer, head) {
  const weight = weightsOf(page.attention[layer][head]);
  const tint = (reader, read) => (isMasked(layer, reader, read) ? 0 : 0.09 + 0.91 * weight(reader, read) ** 0.7);
  return heatMap(page.tokens.length, page.tokens.length, tint);
}

function drawMatrix(layer, head) {
  const count = page.tokens.length;
  const picture = headPicture(layer, head);
  picture.addEventListener("click", (event) => {
    follow(Math.min(Math.floor((count * event.offsetY) / picture.clientHeight), count - 1));
  });
  const labels = (side) => count <= MOST_LABELLED_TOKENS &&
    html("div", { class: side, "aria-hidden": true }, page.tokens.map(({ label }) => html("bdi", {}, label)));
  const mask = count > 2 && html("p", { class: "mask" }, "Masked: no token sees its future");
  $("matrix").style.setProperty("--count", count);
  show("matrix", labels("readers"), html("div", { class: "cells" }, picture, mask, html("i")), labels("read"));
}

function drawAttended(layer, head) {
  const weight = weightsOf(page.attention[layer][head]);
  $("matrix").style.setProperty("--followed", followed);
  show("attended-title", `In layer ${layer + 1}, head ${head + 1}, `, followedChip(), " attends to");
  show("attended", page.tokens.map(({ label }, read) => {
    const masked = isMasked(layer, followed, read);
    const share = masked ? 0 : weight(followed, read);
    const tinted = fill(chip(label, masked ? "masked" : "tinted"), { style: `--share: ${share ** 0.7}` }, []);
    return captioned(tinted, masked ? "–" : `${Math.round(100 * share)}%`);
  }));
}

function drawAttention() {
  if (!page.attention.length) {
    show("attention-figure", absence("This model has no layers, and so no attention: it guesses from one token."));
    return;
  }
  let chosen = [0, 0];
  function choose(layer, head) {
    chosen = [layer, head];
    drawMatrix(layer, head);
    drawAttended(layer, head);
  }
  show("heads", page.attention.map((heads, layer) => html(
    "div", {},
    html("h3", {}, `Layer ${layer + 1}`),
    heads.map((_, head) =>
      choice("head", `Layer ${layer + 1}, head ${head + 1}`, () => choose(layer, head), headPicture(layer, head))),
  )));
  const rows = Math.ceil(page.shape.heads / MOST_HEADS_A_ROW);
  $("heads").style.setProperty("--columns", Math.ceil(page.shape.heads / rows));
  $("heads").querySelector("input").checked = true;
  choose(...chosen);
  followers.push(() => drawAttended(...chosen));
}

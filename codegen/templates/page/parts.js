// What all the figures are made from.

const $ = (id) => document.getElementById(id);

/** Strings among the children become text nodes, which is what keeps a user's text from being read as markup. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const show = (id, ...children) => $(id).replaceChildren(...children.flat(2).filter(Boolean));

const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const [amount, unit] = bytes < 2 ** 20 ? [bytes / 2 ** 10, "KB"] : [bytes / 2 ** 20, "MB"];
  return `${Number(amount.toFixed(amount < 10 ? 2 : amount < 100 ? 1 : 0))} ${unit}`;
}

const chip = (label, kind = "") => html("bdi", { class: `chip ${kind}`, title: label }, label);
const captioned = (node, caption) => html("span", { class: "captioned" }, node, html("small", {}, caption));
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));
const absence = (text) => html("p", { class: "absence" }, withCode(text));
const swatch = (colour, ...words) => html("span", {}, html("i", { style: `background: var(--${colour})` }), words);
const facts = (pairs) => pairs.map(([term, value]) => html("div", {}, html("dt", {}, term), html("dd", {}, value)));

function bar(share, text, colour = "float") {
  const length = html("i", { style: `--share: ${Math.max(share, 0)}; background: var(--${colour})` });
  return html("div", { class: "bar" }, length, html("span", {}, text));
}

/** A native radio button, for its arrow keys, that looks like its children. */
function choice(group, name, onChoose, ...children) {
  const input = html("input", { type: "radio", name: group, "aria-label": name });
  input.addEventListener("change", onChoose);
  return html("label", { class: "choice" }, input, children);
}

const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

// Pixels are tints over the background, so that one picture serves the light theme and the dark.
const POSITIVE = [16, 158, 150];
const NEGATIVE = [226, 88, 120];

function heatMap(width, height, valueAt) {
  const canvas = html("canvas", { width, height, "aria-hidden": true });
  const image = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) {
    const value = valueAt(Math.floor(at / width), at % width);
    image.data.set([...(value < 0 ? NEGATIVE : POSITIVE), 255 * Math.abs(value)], 4 * at);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** The token that the figures follow, and how each of them redraws when it changes. */
let followed = page.tokens.length - 1;
const followers = [];
const followedChip = () => chip(page.tokens[followed].label, "chosen");

function follow(position) {
  followed = position;
  for (const redraw of followers) redraw();
}

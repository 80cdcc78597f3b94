// Where the engine's allocator puts each byte on the board.

const KINDS = { matrices: "float", scales: "scales", cache: "quantized", buffers: "buffers" };
const kindOf = (name) => (name in KINDS ? name : "buffers");

function memoryRow(name, capacity, blocks) {
  const used = blocks.reduce((sum, block) => sum + block.bytes, 0);
  const stretch = ({ title, bytes, colour }) =>
    html("i", { title: `${title}: ${number(bytes)} bytes`, style: `flex: ${bytes}; background: var(--${colour})` });
  const free = html("i", { style: `flex: ${Math.max(capacity - used, 0)}` });
  return html(
    "div", { class: used > capacity ? "region overfull" : "region" },
    html("h3", {}, name, html("span", {}, `${size(used)} of ${size(capacity)}`)),
    html("div", { class: "blocks" }, blocks.map(stretch), free),
    html("p", { class: "legend" }, blocks.map(({ title, bytes, colour }) => swatch(colour, `${title} ${size(bytes)}`))),
  );
}

function regionRow({ name, size: capacity, holds }) {
  const bytesOfKind = (kind) =>
    Object.entries(holds).reduce((sum, [held, bytes]) => sum + (kindOf(held) === kind ? bytes : 0), 0);
  const blocks = Object.entries(KINDS).map(([title, colour]) => ({ title, colour, bytes: bytesOfKind(title) }));
  return memoryRow(name, capacity, blocks.filter((block) => block.bytes));
}

function flashRow({ partitions, file_bytes: fileBytes, flash_capacity: capacity, read_from_flash: streamed }) {
  const firmware = partitions.find((partition) => partition.name === "model").offset;
  const inPlace = Object.values(streamed).reduce((sum, bytes) => sum + bytes, 0);
  const blocks = [
    { title: "kept for firmware", bytes: firmware, colour: "faint" },
    { title: "weights read in place", bytes: inPlace, colour: "float" },
    { title: inPlace ? "rest of the model file" : "model file", bytes: fileBytes - inPlace, colour: "scales" },
  ];
  return memoryRow("flash", firmware + capacity, blocks.filter((block) => block.bytes > 0));
}

function drawMemory() {
  const { memory } = page;
  const verdict = !memory.fits ? "too large" : memory.in_sram ? "all in SRAM" : "partly outside SRAM";
  const homeless = memory.unplaced_bytes ? ` ${size(memory.unplaced_bytes)} of buffers and cache find no room.` : "";
  show(
    "map",
    html("dl", { class: "facts" }, facts([
      ["Board", memory.board],
      ["Context", number(memory.context)],
      ["The model is", verdict],
      ...(memory.fits ? [["Estimated speed", `${number(memory.estimated_tokens_per_second)} tokens/s`]] : []),
    ])),
    !memory.fits && html("p", { class: "warning" }, `It does not fit.${homeless} `, withCode(memory.what_would_fit)),
    memory.regions.map(regionRow),
    flashRow(memory),
    html(
      "figcaption", {},
      "ESP-IDF's own share of the RAM is set aside already.",
      !page.quantization && ` The sizes are those that the model will have at ${memory.bits} bits.`,
    ),
  );
}

// Draws the page, and keeps the list of steps in time with the scrolling.

function drawSteps() {
  const sections = [...document.querySelectorAll("section")];
  const links = sections.map((section) => html("a", { href: `#${section.id}` }, section.firstElementChild.textContent));
  show("steps", links.map((link) => html("li", {}, link)));
  function markCurrent() {
    const current = sections.findLastIndex((section) => section.getBoundingClientRect().top < innerHeight / 2);
    links.forEach((link, at) => link.setAttribute("aria-current", at === current));
  }
  addEventListener("scroll", markCurrent, { passive: true });
  markCurrent();
}

drawHeader();
drawMerges();
drawTokens();
drawPicker();
drawEmbeddings();
drawAttention();
drawStream();
drawCandidates();
drawContinuations();
drawTraining();
drawQuantization();
drawMemory();
follow(followed);
drawSteps();

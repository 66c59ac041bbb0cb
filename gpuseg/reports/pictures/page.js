// The page is complete without this script, which adds the search box and a closer look.
const MOST_SHOWN = 240;
const filter = document.getElementById("filter");
const found = document.getElementById("found");
const main = document.querySelector("main");
let index;

filter.hidden = false;
filter.addEventListener("input", () => {
  const wanted = filter.value.trim().toLowerCase();
  main.hidden = Boolean(wanted);
  found.hidden = !wanted;
  if (!wanted) return;
  index ??= Array.from(main.querySelectorAll("article"), (card) => ({
    card,
    text: Array.from(card.querySelectorAll("h3, .note"), (part) => part.textContent)
      .join("\n")
      .toLowerCase(),
  }));
  const matches = index.filter(({ text }) => text.includes(wanted));
  const shown = matches.slice(0, MOST_SHOWN).map(({ card }) => card.cloneNode(true));
  const cut = matches.length > MOST_SHOWN ? `, the first ${MOST_SHOWN} shown` : "";
  found.firstChild.textContent = `${matches.length.toLocaleString("en")} found${cut}`;
  found.lastChild.replaceChildren(...shown);
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("article img")) target.parentNode.classList.toggle("large");
});

// The server draws every page. This sends decisions, and redraws the page in place.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const cards = () => all("article.card");
const selected = () => (one(".bulk") ? cards().filter((card) => one(".head input", card).checked) : []);
const [reviewer, toast, editor] = ["#reviewer", "#toast", "#editor"].map((own) => one(own));
const counted = (rows) => `${rows.toLocaleString("en")} row${rows === 1 ? "" : "s"}`;

const KEYS = {
  j: "next", k: "previous", x: "select", a: "keep", d: "drop", l: "relabel", e: "correct",
  n: "note", u: "undo", f: "fine", w: "wrong", p: "personal", b: "both", "/": "search", "?": "help",
};
let current = 0;
let isBusy = false;

function point(number, moves = true) {
  const own = cards();
  current = Math.max(0, Math.min(number, own.length - 1));
  own.forEach((card, at) => card.classList.toggle("current", at === current));
  if (moves) own[current]?.scrollIntoView({ block: "nearest" });
}

function say(message, { isProblem = false, canUndo = false } = {}) {
  if (isProblem && editor.open) return void (one(".problem", editor).textContent = message);
  one("span", toast).textContent = message;
  one("button", toast).hidden = !canUndo;
  toast.classList.toggle("problem", isProblem);
  toast.hidden = false;
}

async function ask(path, body) {
  const json = { method: "POST", headers: { "Content-Type": "application/json" } };
  const options = body && { ...json, body: JSON.stringify({ reviewer: reviewer.value, ...body }) };
  const response = await fetch(document.body.dataset.home + path, options).catch(() => {
    throw new Error("The app does not answer. Is `lakesieve review` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function redraw() {
  const html = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const part of all("[data-live]", fresh)) one(`#${part.id}`).replaceWith(part);
  point(current);
}

// One at a time: a second key must not act on a row that has not been seen yet.
async function change(path, body, told, canUndo = true) {
  if (isBusy) return;
  isBusy = true;
  try {
    const { rows, removed } = await ask(path, body);
    editor.close();
    await redraw();
    say(told(counted(rows), removed), { canUndo });
  } catch (error) {
    say(error.message, { isProblem: true });
    if (!reviewer.value.trim() && !editor.open) reviewer.focus();
  } finally {
    isBusy = false;
  }
}

// A card's button means that card. A key means the selection, if there is one.
function target(card) {
  const own = card ? [card] : selected().length ? selected() : cards().slice(current, current + 1);
  const isBulk = !card && selected().length > 0;
  const note = one(".note", isBulk ? one(".bulk") : own[0]);
  const query = Object.fromEntries(new URLSearchParams(location.search));
  const rows = Object.fromEntries(own.map(({ dataset }) => [dataset.id, dataset.content || null]));
  const which = isBulk && one("#every")?.checked ? { query, run_id: one("main").dataset.run } : { rows };
  return { first: own[0], note, body: { ...which, note: note.value } };
}

function decide(card, action, done, more = {}) {
  return change("decide", { ...target(card).body, action, ...more }, (rows) => `${done} ${rows}.`);
}

function edit(title, boxes, note, save) {
  const areas = boxes.map(({ text }) => Object.assign(document.createElement("textarea"), { value: text }));
  const labels = boxes.map((box, at) => {
    const label = document.createElement("label");
    const isSeveral = boxes.some((other) => other.field === box.field && other.number);
    label.append(isSeveral ? `${box.field}, turn ${box.number + 1}` : box.field, areas[at]);
    return label;
  });
  const form = one("form", editor);
  one("#boxes").replaceChildren(...labels);
  one("h2", editor).textContent = title;
  one(".problem", editor).textContent = "";
  form.note.value = note;
  form.onsubmit = (event) => {
    event.preventDefault();
    save(areas.map((area) => area.value), form.note.value);
  };
  editor.showModal();
  return areas;
}

const check = (...faults) => (card) => decide(card, "check", "Checked", { faults });
const ACTIONS = {
  next: () => point(current + 1),
  previous: () => point(current - 1),
  select: () => one(".head input", cards()[current]).click(),
  note: () => target().note.focus(),
  search: () => one("input[type=search]")?.focus(),
  help: () => one("#help").showModal(),
  close: () => one("dialog[open]").close(),
  keep: (card) => decide(card, "keep", "Keeping"),
  drop: (card) => decide(card, "drop", "Leaving out"),
  fine: check(),
  wrong: check("wrong"),
  personal: check("personal"),
  both: check("wrong", "personal"),
  undo: (_, batch) => change("undo", { batch }, (rows) => `Undone for ${rows}.`, false),
  relabel(card) {
    const { first, note } = target(card);
    const [area] = edit("Relabel", [{ field: "Label", text: first.dataset.label }], note.value, ([label], note) =>
      decide(card, "relabel", "Relabelled", { label: label.trim(), note }),
    );
    area.select();
    area.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      area.form.requestSubmit();
    };
  },
  async correct(card = cards()[current]) {
    const { boxes } = await ask(`fields?${new URLSearchParams({ id: card.dataset.id })}`);
    edit("Correct this row", boxes, target(card).note.value, (texts, note) => {
      const typed = boxes.map(({ field, number }, at) => [field, number, texts[at]]);
      decide(card, "correct", "Corrected", { boxes: typed, note });
    });
  },
  async publish() {
    if (isBusy) return;
    one("#publishing button").disabled = true;
    say("Publishing…");
    await change("publish", {}, (rows, removed) => `Published ${rows}, and set aside ${removed}.`, false);
    await redraw();
  },
};

async function act(name, ...more) {
  try {
    await ACTIONS[name](...more);
  } catch (error) {
    say(error.message, { isProblem: true });
  }
}

document.addEventListener("click", ({ target: clicked }) => {
  const card = clicked.closest("article.card") ?? undefined;
  const button = clicked.closest("[data-do]");
  if (card) point(cards().indexOf(card), false);
  if (button) act(button.dataset.do, card, button.dataset.batch);
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, input:not([type=checkbox])");
  const isCommand = event.ctrlKey || event.metaKey;
  if (editor.open && isCommand && event.key === "Enter") one("form", editor).requestSubmit();
  if (one("dialog[open]") || event.isComposing) return;
  const isDone = event.key === "Escape" || (event.key === "Enter" && !event.target.form);
  if (isTyping && isDone) event.target.blur();
  const name = KEYS[event.key];
  if (isTyping || isCommand || event.altKey || !name) return;
  const isMove = ["next", "previous"].includes(name);
  const isGeneral = isMove || ["undo", "search", "help"].includes(name);
  const scope = selected().length && name !== "correct" ? one(".bulk") : cards()[current];
  const isOffered = scope && (["select", "note"].includes(name) || one(`[data-do=${name}]`, scope));
  if (!(isGeneral || isOffered) || (event.repeat && !isMove)) return;
  event.preventDefault();
  act(name);
});

document.addEventListener("change", ({ target: box }) => {
  if (box.id === "page") for (const own of all(".head input")) own.checked = box.checked;
  if (box.type !== "checkbox" || !one(".bulk")) return;
  one(".bulk").hidden = !selected().length;
  one("#chosen").textContent = `${selected().length} selected`;
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "draw") return;
  event.preventDefault();
  const { size, seed } = event.target.elements;
  change("sample", { size: size.valueAsNumber, seed: seed.valueAsNumber }, (rows) => `Drew ${rows}.`);
});

reviewer.value = localStorage.getItem("reviewer") ?? "";
reviewer.addEventListener("input", () => localStorage.setItem("reviewer", reviewer.value));
point(0, false);

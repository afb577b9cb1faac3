// The dialog: one item with its explanation and its neighbours, or a new picture with its neighbours.

import { described, get, post } from "./api.js";
import { card, nameOf, picture, scoreText, shown, tags } from "./cards.js";
import { $, fill, h } from "./dom.js";

const REASONS = 6;
const NEIGHBOURS = 6;
const MAX_FILE = 47e6; // in base64, the server's limit on a request

$("close").onclick = () => $("detail").close();
$("detail").addEventListener("click", (event) => event.target === $("detail") && $("detail").close());

function show(...parts) {
  fill($("detail-body"), parts);
  if (!$("detail").open) $("detail").showModal();
  $("close").focus();
  $("detail").scrollTop = 0;
}

/** A place that is filled when `loading` is done, or says why it could not be. */
function later(loading) {
  const place = h("div", { "aria-live": "polite" }, h("p.empty.busy", {}, "Working…"));
  loading.then((parts) => fill(place, parts), (error) => fill(place, h("p.empty", {}, error.message)));
  return place;
}

/** `view` has the model's facts, and `who()`: the user and the liked items that lists are now made for. */
export function openItem(item, view) {
  const score = h("p.score");
  show(
    h("div.detail", {},
      h("div.subject", {},
        picture(item),
        h("div", {},
          h("h2", { id: "detail-title", dir: "auto" }, nameOf(item)),
          h("ul.tags", {}, tags({ ...(item.title != null && { id: item.item }), ...item.fields })))),
      h("div", {}, score, later(reasons(item, view, score)))),
    h("h3", {}, "Neighbours"),
    later(neighbours({ item: item.item }, view)));
}

async function reasons(item, view, score) {
  const who = view.who();
  const why = await post("explain", { ...who, item: item.item });
  const [past, fields] = [await described(why.history.slice(0, REASONS)), why.fields.slice(0, REASONS)];
  const meaning = view.model.relative ? "relative score for" : "chance of a click or like by";
  fill(score, h("strong", {}, scoreText(why.score, view.model)), ` ${meaning} ${who.user === null ? "this visitor" : `user ${who.user}`}`);

  return [
    h("h3", {}, "Past items"),
    effects(past, (each) => [picture(each), nameOf(each), each.label ? "liked" : "passed over"]),
    h("h3", {}, "Fields"),
    effects(fields, ({ name, value, side }) => [null, value === null ? name : `${name}: ${shown(value)}`, side]),
    h("p.quiet.foot", {}, "How far each one moved the score, in log odds. Each list has its own scale."),
  ];
}

/** `label` gives an entry's picture, name and note. */
function effects(entries, label) {
  if (!entries.length) return h("p.quiet", {}, "None moved this score.");
  const largest = Math.max(0.1, ...entries.map(({ effect }) => Math.abs(effect)));
  return h("ul.effects", {}, entries.map((entry) => {
    const [[lead, name, note], size] = [label(entry), Math.abs(entry.effect)];
    return h(entry.effect < 0 ? "li.down" : "li.up", { "--share": size / largest },
      lead,
      h("span.what", { title: name }, h("span.name", { dir: "auto" }, name), h("span.id", {}, note)),
      h("span.bar"),
      h("span.figure", {}, `${entry.effect < 0 ? "−" : "+"}${size.toFixed(2)}`));
  }));
}

async function neighbours(query, view) {
  const items = await described((await post("similar", { ...query, k: NEIGHBOURS })).items);
  if (!items.length) return h("p.empty", {}, "There are no other items.");
  return h("ul.cards.neighbours", {}, items.map((item) => card(item, () => openItem(item, view), { figure: item.similarity.toFixed(2) })));
}

export async function openPicture(file, view) {
  if (file.size > MAX_FILE) throw new Error(`${file.name} is larger than the limit of ${MAX_FILE / 1e6} MB.`);
  const reader = new FileReader();
  await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(file));
  const image = reader.result.split(",")[1] ?? "";

  const id = h("input", { required: "", value: file.name.replace(/\.[^.]*$/, "") });
  const title = view.model.title && h("input");
  const [button, note] = [h("button.button.main", {}, "Add to the catalogue"), h("p.problem", { role: "alert" })];
  const add = async (event) => {
    event.preventDefault();
    const item = id.value.trim();
    button.disabled = true;
    try {
      if ((await get("items", { item })).total) throw new Error(`There is already an item ${item}. Choose another id.`);
      await post("items", { items: [{ item, ...(title?.value && { [view.model.title]: title.value }) }], images: { [item]: image } });
      openItem((await described([{ item }]))[0], view);
      view.refresh();
    } catch (error) {
      fill(note, error.message);
      button.disabled = false;
    }
  };
  const preview = h("img", { src: URL.createObjectURL(file), alt: "", onload: () => URL.revokeObjectURL(preview.src) });
  show(
    h("div.detail", {},
      h("span.picture", {}, preview),
      h("form.adding", { onsubmit: add },
        h("h2", { id: "detail-title" }, "A new picture"),
        h("p.quiet", {}, "Below are the items that look most like it. Once added, it can be recommended with no training."),
        h("label", {}, "id", id),
        title && h("label", {}, view.model.title, title),
        button,
        note)),
    h("h3", {}, "Looks like"),
    later(neighbours({ image }, view)));
}

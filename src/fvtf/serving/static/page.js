// The page: who the list is for, the list, and the catalogue. All of it follows the address.

import { choose, chosen, toggle, who } from "./address.js";
import { described, get, post } from "./api.js";
import { card, inStock, scoreText, tags, tile } from "./cards.js";
import { openItem, openPicture, showDialog } from "./detail.js";
import { $, count, debounced, fill, h, latest } from "./dom.js";
import { offerColumns, rules, showRules } from "./rules.js";

const [LIST, PAST, PICKS, PAGE, DAYS, RETRY_MS] = [12, 12, 20, 24, 30, 2000];
const view = { model: null, refresh };
const opening = (item) => () => openItem(item);
const below = (limit) => Math.floor(Math.random() * Math.max(limit, 1));
const goal = () => chosen().get("goal") ?? view.model.goals[0];
let lastUser = null;

/** The chosen list: its heading, what its figures mean, the call that makes it, and an entry's figure. */
function listing() {
  const [{ user, liked }, by, text] = [who(), chosen().get("by") ?? "relevance", chosen().get("text")];
  if (text) {
    const meaning = `The best match has 1.${user ? " The order leans to this user's taste." : ""}`;
    return [["Found for ", text], meaning, "similar", { text, user }, ({ similarity }) => ({ figure: similarity.toFixed(2) })];
  }
  if (by === "popular") {
    const days = view.model.timed ? DAYS : null;
    const meaning = `The figure counts clicks or likes${days ? ` in the log's last ${days} days` : ""}.`;
    return [["", "Popular"], meaning, "popular", { days }, ({ score }) => ({ figure: score.toLocaleString("en") })];
  }
  if (by === "trending") {
    const meaning = "The figure is how far the last week exceeds the month before, in standard deviations.";
    return [["", "Trending"], meaning, "popular", { trending: true }, ({ score }) => ({ figure: `+${score.toFixed(1)}` })];
  }
  const whom = user ?? (liked.length ? `someone who likes ${count(liked.length, "item")}` : "a new visitor");
  const meaning = view.model.relative ? "The model learned from clicks alone, so scores only compare items." : `The figure is the chance of ${goal() ? `reaching the goal “${goal()}”` : "a click or like"}.`;
  const figure = ({ score }) => ({ figure: scoreText(score, view.model), share: score });
  return [[`Recommended for ${user ? "user " : ""}`, whom], `${meaning} Open an item to see why.`, "recommend", { user, liked, by, goal: goal() }, figure];
}

function fillList(note, cards) {
  $("list").ariaBusy = false;
  fill($("list-note"), note);
  fill($("list"), cards);
}

const showList = latest(
  async () => {
    const [[lead, subject], meaning, path, body, figure] = listing();
    fill($("list-title"), h("span", {}, lead), h("bdi", {}, subject));
    $("list").ariaBusy = true;
    const { items, notes = [] } = await post(path, { ...body, ...rules(), k: LIST });
    const cards = (await described(items)).map((item, n) => card(item, opening(item), { ...figure(item), rank: n + 1 }));
    return [[cards.length ? meaning : "There is nothing to show.", ...notes].join(" "), cards];
  },
  (shown) => fillList(...shown),
  (error) => fillList(error.message));

const showUser = latest(
  async (limit = PAST) => {
    const { user } = who();
    if (limit === PAST) [$("user-fields"), $("history")].forEach((part) => fill(part));
    return [limit, ...(await Promise.all([get("users", { user }), get("history", { user, limit })]))];
  },
  ([limit, { users: [user] }, past]) => {
    fill($("user-fields"), user && tags({ ...(user.title != null && { name: user.title }), ...user.fields }));
    const more = (items, total) => h("button.link", { onclick: () => showUser(Math.min(4 * limit, 1000)) }, `${items.length} of ${total.toLocaleString("en")}: more`);
    const part = (title, { total, items }) => total > 0 && [
      h("h3", {}, title, total > items.length ? more(items, total) : h("span", {}, total)),
      h("ul.tiles", {}, items.map((item) => tile(item, opening(item)))),
    ];
    const none = user ? "This user has no events yet." : "The model does not know this user, so the list is a new user's.";
    fill($("history"),
      part(view.model.relative ? "Clicked" : "Liked", past.liked),
      part("Passed over", past.passed),
      past.liked.total + past.passed.total === 0 && h("p.empty", {}, none));
  });

const suggestUsers = latest(
  () => get("users", { q: $("user").value, limit: 20 }),
  ({ users }) => fill($("user-list"), users.map(({ user, title }) => h("option", { value: user }, title))));

const isLiked = (item) => chosen().getAll("liked").includes(item);
const toggling = (item) => tile(item, () => toggle("liked", item.item), isLiked(item.item));

const showPicks = latest(
  async (shuffled) => {
    const q = $("pick-search").value;
    const total = shuffled ? (await get("items", { q, limit: 1 })).total : 0;
    return get("items", { q, limit: PICKS, offset: below(total - PICKS + 1) });
  },
  ({ items }) => fill($("picks"), items.length ? items.map(toggling) : h("li.empty", {}, "Nothing matches.")));

const showChosen = latest(
  () => described(chosen().getAll("liked").map((item) => ({ item }))),
  (items) => {
    const hadFocus = $("chosen").contains(document.activeElement);
    const clear = h("button.link", { onclick: () => choose({ liked: [] }) }, "Clear");
    fill($("chosen"), items.length > 0 && [h("h3", {}, "Liked", clear), h("ul.tiles", {}, items.map(toggling))]);
    for (const pick of $("picks").querySelectorAll("button")) pick.ariaPressed = isLiked(pick.dataset.item);
    if (hadFocus) ($("visitor-side").querySelector(".tile") ?? $("pick-search")).focus();
  });

const showCatalogue = latest(
  async (offset = 0) => ({ offset, ...(await get("items", { q: $("search").value, offset, limit: PAGE })) }),
  ({ offset, total, items }) => {
    const cards = items.map((item) => card(item, opening(item)));
    if (offset) $("catalogue").append(...cards);
    else fill($("catalogue"), cards);
    if (offset) cards[0]?.firstChild.focus();
    fill($("catalogue-note"), total ? count(total, "item") : "Nothing matches.");
    $("more").hidden = offset + items.length >= total;
  });

const drawn = new Map();

/** Draws a part again only if what it shows has changed, so that opening an item leaves the page as it is. */
function redraw(show, ...inputs) {
  if (drawn.get(show) !== JSON.stringify(inputs)) show();
  drawn.set(show, JSON.stringify(inputs));
}

function followAddress() {
  if (!view.model) return;
  const [{ user }, by, text] = [who(), chosen().get("by") ?? "relevance", chosen().get("text")];
  for (const input of $("mode").querySelectorAll("input")) input.checked = (input.value === "user") === Boolean(user);
  for (const input of $("kind").querySelectorAll("input")) input.checked = input.value === by && !text;
  $("user-side").hidden = !user;
  $("visitor-side").hidden = Boolean(user);
  $("goal").value = goal();
  $("goal").hidden = !goal() || Boolean(text) || ["popular", "trending"].includes(by);
  if (user && user !== lastUser) $("user").value = lastUser = user;
  if (document.activeElement !== $("words")) $("words").value = text ?? "";
  if (!user && !$("picks").children.length) showPicks();
  redraw(user ? showUser : showChosen, who());
  redraw(showRules, rules());
  redraw(showList, who(), rules(), by, text, goal());
  showDialog(view);
}

const userAt = async (offset) => (await get("users", { offset, limit: 1 })).users[0]?.user ?? null;

async function refresh() {
  const model = await get("model");
  if (!location.hash) { // a first look: the first user, and only what can be bought
    const [first] = (await get("items", { limit: 1 })).items;
    choose({ user: await userAt(0), where: first && inStock(first) });
  }
  view.model = model;
  fill($("facts"), `${model.model} · ${count(model.items, "item")} · ${count(model.users, "user")}`);
  document.body.classList.toggle("wordy", !model.pictures);
  offerColumns(model.columns);
  fill($("goal"), model.goals.map((name) => h("option", { value: name }, `Goal: ${name}`)));
  $("try").hidden = !model.pictures;
  $("trending").hidden = !model.timed;
  $("main").hidden = false;
  $("trouble").hidden = true;
  drawn.clear();
  showCatalogue();
  followAddress();
}

/** An id that only one user's holds stands for that user. */
const typedUser = latest(
  async (event) => {
    event.preventDefault();
    const typed = $("user").value.trim();
    const { users } = await get("users", { q: typed, limit: 2 }).catch(() => ({ users: [] }));
    return users.length === 1 ? users[0].user : typed;
  },
  (user) => user && who().user && choose({ user: ($("user").value = user) }));

const retry = debounced(refresh, RETRY_MS);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fill($("trouble"), event.reason.message, event.reason.passing && " Trying again…").hidden = false;
  if (event.reason.passing) retry();
});
addEventListener("popstate", followAddress);

$("goal").onchange = ({ target }) => choose({ goal: target.value });
$("mode").onchange = async ({ target }) => {
  const known = target.value === "user";
  choose({ user: known ? (lastUser ?? (await userAt(0))) : null, visitor: known ? null : "" });
};
$("kind").onchange = ({ target }) => choose({ by: target.value, text: null });
$("words-form").onsubmit = $("words").onsearch = (event) => {
  event.preventDefault();
  choose({ text: $("words").value.trim() || null });
};
$("user-form").onsubmit = $("user").onchange = typedUser;
$("user").oninput = $("user").onfocus = debounced(suggestUsers);
$("random").onclick = async () => choose({ user: await userAt(below(view.model.users)) });
$("pick-search").oninput = debounced(showPicks);
$("shuffle").onclick = () => showPicks(true);
$("search").oninput = debounced(showCatalogue);
$("more").onclick = () => showCatalogue($("catalogue").children.length);

function take([file]) {
  if (file && view.model?.pictures) openPicture(file, view);
}

$("try").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  take(target.files);
  target.value = "";
};
addEventListener("paste", (event) => take(event.clipboardData.files));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").hidden = !view.model?.pictures;
});
addEventListener("dragleave", (event) => ($("drop").hidden ||= !event.relatedTarget));
addEventListener("drop", (event) => {
  $("drop").hidden = true;
  if (event.dataTransfer.files.length) event.preventDefault();
  take(event.dataTransfer.files);
});

refresh();

// The page: who the list is for, the list, and the catalogue. The address holds the choice, so it can be shared.

import { described, get, post } from "./api.js";
import { card, scoreText, tags, tile } from "./cards.js";
import { openItem, openPicture } from "./detail.js";
import { $, count, debounced, fill, h, latest } from "./dom.js";

const [LIST, PAST, PICKS, PAGE] = [12, 12, 20, 24];
const state = { user: null, liked: [], by: "relevance" };
const view = { model: null, who: () => ({ user: state.user, liked: state.liked }), refresh };
const opening = (item) => () => openItem(item, view);
const below = (limit) => Math.floor(Math.random() * Math.max(limit, 1));
let lastUser = null;

const showList = latest(
  async () => {
    $("list").ariaBusy = true;
    const listing = post("recommend", { ...state, k: LIST }).then(({ items }) => described(items));
    return listing.catch((error) => error);
  },
  (items) => {
    $("list").ariaBusy = false;
    const whom = state.user ?? (state.liked.length ? `someone who likes ${count(state.liked.length, "item")}` : "a new visitor");
    fill($("list-title"), h("span", {}, `Recommended for ${state.user === null ? "" : "user "}`), h("bdi", {}, whom));
    const meaning = view.model.relative ? "The model learned from clicks alone, so scores only compare items." : "The figure is the chance of a click or like.";
    fill($("list-note"), items.message ?? (items.length ? `${meaning} Open an item to see why.` : "There is nothing left that this user has not seen."));
    const scored = (item, n) => card(item, opening(item), { figure: scoreText(item.score, view.model), share: item.score, rank: n + 1 });
    fill($("list"), items.map?.(scored));
  });

const showUser = latest(
  () => Promise.all([get("users", { user: state.user }), get("history", { user: state.user, limit: PAST })]),
  ([{ users: [user] }, history]) => {
    fill($("user-fields"), user && tags({ ...(user.title != null && { name: user.title }), ...user.fields }));
    const part = (title, { total, items }) => total > 0 && [
      h("h3", {}, title, h("span", {}, total > items.length ? `${items.length} of ${total.toLocaleString("en")}` : total)),
      h("ul.tiles", {}, items.map((item) => tile(item, opening(item)))),
    ];
    const none = user ? "This user has no events yet." : "The model does not know this user, so the list is a stranger's.";
    fill($("history"),
      part(view.model.relative ? "Clicked" : "Liked", history.liked),
      part("Passed over", history.passed),
      history.liked.total + history.passed.total === 0 && h("p.empty", {}, none));
  });

const suggestUsers = latest(
  () => get("users", { q: $("user").value, limit: 20 }),
  ({ users }) => fill($("user-list"), users.map(({ user, title }) => h("option", { value: user }, title))));

const toggling = (item) => tile(item, () => toggle(item.item), state.liked.includes(item.item));

const showPicks = latest(
  async (shuffled) => {
    const q = $("pick-search").value;
    const total = shuffled ? (await get("items", { q, limit: 1 })).total : 0;
    return get("items", { q, limit: PICKS, offset: below(total - PICKS + 1) });
  },
  ({ items }) => fill($("picks"), items.length ? items.map(toggling) : h("li.empty", {}, "Nothing matches.")));

const showChosen = latest(
  () => described(state.liked.map((item) => ({ item }))),
  (items) => {
    const hadFocus = $("chosen").contains(document.activeElement);
    const clear = h("button.link", { onclick: () => choose({ liked: [] }) }, "Clear");
    fill($("chosen"), items.length > 0 && [h("h3", {}, "Liked", clear), h("ul.tiles", {}, items.map(toggling))]);
    for (const pick of $("picks").querySelectorAll("button")) pick.ariaPressed = state.liked.includes(pick.dataset.item);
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

function toggle(item) {
  choose({ liked: state.liked.includes(item) ? state.liked.filter((other) => other !== item) : [...state.liked, item] });
}

function choose(changes) {
  const { user, liked, by } = Object.assign(state, changes);
  const pairs = [user === null ? ["visitor", ""] : ["user", user], ...liked.map((item) => ["liked", item])];
  history.replaceState(null, "", `#${new URLSearchParams(by === "score" ? [...pairs, ["by", by]] : pairs)}`);
  for (const input of $("mode").querySelectorAll("input")) input.checked = (input.value === "user") === (user !== null);
  for (const input of $("order").querySelectorAll("input")) input.checked = input.value === by;
  $("user-side").hidden = user === null;
  $("visitor-side").hidden = user !== null;
  if (user !== null) $("user").value = lastUser = user;
  if (user === null && !$("picks").children.length) showPicks();
  (user === null ? showChosen : showUser)();
  showList();
}

const userAt = async (offset) => (await get("users", { offset, limit: 1 })).users[0]?.user ?? null;

async function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const user = given.get("user") || (given.has("visitor") ? null : await userAt(0));
  choose({ user, liked: user === null ? given.getAll("liked") : [], by: given.get("by") === "score" ? "score" : "relevance" });
}

async function refresh() {
  const model = (view.model = await get("model"));
  fill($("facts"), `${model.model} · ${count(model.items, "item")} · ${count(model.users, "user")}`);
  document.body.classList.toggle("wordy", !model.pictures);
  $("try").hidden = !model.pictures;
  $("main").hidden = false;
  showCatalogue();
  await followAddress();
}

function typedUser(event) {
  event.preventDefault();
  const user = $("user").value.trim();
  if (user && user !== state.user) choose({ user });
}

$("mode").onchange = async ({ target }) => choose({ user: target.value === "user" ? (lastUser ?? (await userAt(0))) : null, liked: [] });
$("order").onchange = ({ target }) => choose({ by: target.value });
$("user-form").onsubmit = $("user").onchange = typedUser;
$("user").oninput = $("user").onfocus = debounced(suggestUsers);
$("random").onclick = async () => choose({ user: await userAt(below(view.model.users)) });
$("pick-search").oninput = debounced(showPicks);
$("shuffle").onclick = () => showPicks(true);
$("search").oninput = debounced(showCatalogue);
$("more").onclick = () => showCatalogue($("catalogue").children.length);
addEventListener("hashchange", followAddress);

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

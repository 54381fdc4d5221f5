// Keeps what the page shows in its URL, and its scroll position in the browser's history, so that a
// link, a reload and Back all come to the same place.

/* exported hashOf, go, amendRoute, cursorsOf, startRouting, settleScroll */

const ROUTE_KEYS = /** @type {const} */ ([
  "queue",
  // The part of a name that filters the queues.
  "filter",
  "group",
  // The part of a name by which groups are searched.
  "like",
  "text",
  "reason",
  "source",
  // The last sequence number of each earlier page of messages, with dots between them.
  "pages",
  "tenant",
  "tenants_after",
  // The ID and the sequence number of the message that is open.
  "message",
  "sequence",
]);
/** Browsers limit how often the history may be written. */
const REMEMBER_AFTER_MS = 150;

/** @typedef {Record<(typeof ROUTE_KEYS)[number], string | null>} Route */

/**
 * Where to scroll once the page has loaded: to an offset, or to the section with this ID.
 *
 * @type {number | string | null}
 */
let scrollTarget = null;
let rememberTimer = 0;
let shownHash = "";

/** @param {string} hash */
function routeOf(hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  const entries = ROUTE_KEYS.map((key) => [key, parameters.get(key) || null]);
  return /** @type {Route} */ (Object.fromEntries(entries));
}

/** @param {Partial<Route>} route */
function hashOf(route) {
  const parameters = new URLSearchParams();
  for (const key of ROUTE_KEYS) if (route[key]) parameters.set(key, route[key]);
  return `#${parameters}`;
}

/** @param {Route} route */
function cursorsOf({ pages }) {
  return pages?.match(/\d+/g) ?? [];
}

/**
 * Going to the page that is shown starts its searches again.
 *
 * @param {Partial<Route>} route
 */
function go(route) {
  rememberPlace();
  if (hashOf(route) === hashOf(state.route)) show(state.route, true);
  else location.hash = hashOf(route);
}

/**
 * Changes the route without a new entry in the history.
 *
 * @param {Partial<Route>} changes
 */
function amendRoute(changes) {
  Object.assign(state.route, changes);
  rememberPlaceSoon();
  draw();
}

function rememberPlace() {
  clearTimeout(rememberTimer);
  const scroll = typeof scrollTarget === "number" ? scrollTarget : scrollY;
  // After a step through the history, the entry is already that of the next page.
  if (location.hash !== shownHash) return;
  const isAmended = hashOf(state.route) !== hashOf(routeOf(location.hash));
  const place = { scroll, unfolded: [...state.unfolded] };
  history.replaceState(place, "", isAmended ? hashOf(state.route) : null);
  shownHash = location.hash;
}

function rememberPlaceSoon() {
  clearTimeout(rememberTimer);
  rememberTimer = setTimeout(rememberPlace, REMEMBER_AFTER_MS);
}

function followUrl() {
  const [from, to] = [state.route, routeOf(location.hash)];
  const isAnotherPage = to.queue !== from.queue || to.message !== from.message;
  shownHash = location.hash;
  scrollTarget = history.state?.scroll ?? sectionOf(from, to) ?? (isAnotherPage ? 0 : null);
  state.unfolded = new Set(history.state?.unfolded ?? (isAnotherPage ? [] : state.unfolded));
  // The page keeps its height while it loads, or the browser would scroll it up.
  pageElement.style.minHeight = `${pageElement.offsetHeight}px`;
  dialog.close();
  show(to, false);
  if (isAnotherPage) document.querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * The section that a step from one route to another is about.
 *
 * @param {Route} from
 * @param {Route} to
 */
function sectionOf(from, to) {
  /** @param {(keyof Route)[]} keys */
  const changes = (...keys) =>
    keys.some((key) => to[key] !== (to.queue === from.queue ? from[key] : null));
  if (to.message !== null) return null;
  if (changes("group", "like")) return "lanes";
  if (changes("text", "reason", "source", "pages")) return "messages";
  return changes("tenant", "tenants_after") ? "tenants" : null;
}

/** Scrolls to where the route should be, which is possible only once the page has its content. */
function settleScroll() {
  pageElement.style.minHeight = "";
  if (typeof scrollTarget === "number") scrollTo(0, scrollTarget);
  const section = typeof scrollTarget === "string" ? document.getElementById(scrollTarget) : null;
  const top = section?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > innerHeight / 2) section?.scrollIntoView();
  scrollTarget = null;
}

function startRouting() {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", followUrl);
  addEventListener("scroll", rememberPlaceSoon);
  // A long search must not end by scrolling the page from where the operator has taken it.
  // "scroll" would not do, since the browser also scrolls when content arrives above the view.
  for (const name of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(name, () => (scrollTarget = null));
  }
  addEventListener("click", rememberPlace);
  addEventListener("beforeunload", rememberPlace);
  followUrl();
}

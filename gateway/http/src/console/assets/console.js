// Signing in, sending forms to the API, and keeping the page current.

import { guarded, isResting } from "./aim.js";
import { compose, streaming } from "./chat.js";
import { complaint, parse, remembered, renew } from "./page.js";

const LOGIN = "/console/_/login";
const csrf = document.querySelector("[data-csrf]")?.getAttribute("data-csrf") ?? "none";

/** @param {string} path @param {unknown} body */
function call(path, body, method = "POST") {
  return fetch(path, { method, headers: { "content-type": "application/json", "x-cadre-csrf": csrf }, body: JSON.stringify(body) });
}

/** @param {Element | null} form @param {string} text */
function tell(form, text) {
  (form?.querySelector(".error") ?? document.getElementById("toast"))?.replaceChildren(text);
}

let turn = 0;

/** @param {() => void} [before] */
async function reload(before) {
  const mine = ++turn;
  const response = await fetch(location.href).catch(() => null);
  if (response?.url.endsWith(LOGIN)) location.assign(LOGIN);
  const page = response?.ok ? await parse(response) : null;
  if (!page || streaming || (mine < turn && !before)) return;
  before?.();
  guarded(() => renew("app", page));
}

/** @param {{token: unknown} | {link: string}} proof */
async function signIn(proof) {
  const response = await call(LOGIN, proof);
  if (response.ok) location.replace("/console");
  else tell(document.getElementById("login"), await complaint(response));
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button @param {string} path */
async function submit(form, button, path) {
  const isJson = (/** @type {string} */ name) => form.querySelector(`[name="${name}"][data-json]`);
  const fields = [...new FormData(form, button)].filter(([, value]) => value !== "");
  const body = Object.fromEntries(fields.map(([name, value]) => [name, isJson(name) ? JSON.parse(String(value)) : value]));
  tell(form, "");
  form.ariaBusy = "true";
  const response = await call(path, body, form.dataset.method).catch(() => null);
  form.ariaBusy = null;
  if (response?.ok) {
    form.reset();
    guarded(() => form.closest("dialog")?.close());
    return reload();
  }
  const why = await failure(response);
  // The form of something that has changed meanwhile is about to go, and the reason must outlast it.
  const isOutdated = response?.status === 409 || !form.isConnected;
  tell(isOutdated ? null : form, why);
}

/** @param {Response | null} response */
async function failure(response) {
  return response ? complaint(response) : "The gateway cannot be reached.";
}

async function signOut() {
  const response = await call("/console/_/logout", {}).catch(() => null);
  if (response?.ok) location.assign(LOGIN);
  else tell(null, `You are still signed in. ${await failure(response)}`);
}

/** Whether an action is on its way, or the page does not show its result yet. */
let isActing = false;

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const path = event.submitter?.dataset.api ?? form.dataset.api;
  if (!path && form.id !== "login") return;
  event.preventDefault();
  if (!path) signIn({ token: new FormData(form).get("token") });
  else if (!isActing && !isResting(event.submitter)) {
    isActing = true;
    submit(form, event.submitter, path).finally(() => (isActing = false));
  }
});

document.addEventListener("click", async ({ target }) => {
  const button = target instanceof Element ? target.closest("button, #toast") : null;
  if (!(button instanceof HTMLElement)) return;
  if (button.id === "toast") button.replaceChildren();
  if (button.dataset.opens) /** @type {HTMLDialogElement} */ (document.getElementById(button.dataset.opens)).showModal();
  if ("closes" in button.dataset) button.closest("dialog")?.close();
  if (button.id === "logout") await signOut();
  if (button.id === "theme") {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = remembered("cadre-theme", isDark ? "light" : "dark") ?? "";
  }
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  const form = target instanceof HTMLTextAreaElement ? target.form : null;
  if (key === "Enter" && (ctrlKey || metaKey) && form?.dataset.api) form.requestSubmit();
});

for (const place of document.querySelectorAll("[data-origin]")) place.append(location.origin);

function followLink() {
  const link = location.hash.slice(1);
  if (location.pathname !== LOGIN || !link) return;
  history.replaceState(null, "", LOGIN);
  signIn({ link });
}
followLink();
addEventListener("hashchange", followLink);

const changes = document.getElementById("app")?.dataset.changes;
if (changes) {
  /** @type {EventSource | undefined} */
  let source;
  let [isBusy, isBehind] = [false, false];
  const catchUp = async () => {
    isBehind = true;
    if (isBusy) return;
    for (isBusy = true; isBehind; ) {
      isBehind = false;
      await reload().catch(() => null);
    }
    isBusy = false;
  };
  // A browser has few connections to one host, so a hidden tab gives its own up.
  const listen = () => {
    if (document.hidden) source?.close();
    else if (!source || source.readyState === EventSource.CLOSED) source = Object.assign(new EventSource(changes), { onmessage: catchUp });
  };
  listen();
  document.addEventListener("visibilitychange", listen);
  addEventListener("pagehide", () => source?.close());
  addEventListener("pageshow", listen);
  // Times move on by themselves, and a stream that was refused does not come back.
  setInterval(() => {
    listen();
    if (!document.hidden) catchUp();
  }, 15_000);
}

/** @param {File} file @returns {Promise<unknown>} */
function asPart(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: () => reject(new Error(`${file.name} cannot be read.`)) });
    reader.onload = () => resolve({ type: "file", file: { filename: file.name, file_data: reader.result } });
    reader.readAsDataURL(file);
  });
}

const { chat, agent, session } = /** @type {HTMLElement | null} */ (document.querySelector("[data-chat]"))?.dataset ?? {};
if (chat && document.getElementById("composer")) {
  compose(async (text, files) => {
    const content = [{ type: "text", text }, ...(await Promise.all(files.map(asPart)))];
    return call(chat, { model: agent, user: session, stream: true, messages: [{ role: "user", content }] });
  }, reload);
}

// A click decides one thing. A button that has just come under the pointer or the focus, or has just changed its
// meaning there, rests for a moment.

const REST_MS = 1000;
/** @type {{x: number, y: number} | undefined} */
let pointer;
/** By button, when its rest ends. @type {Map<Element, number>} */
const resting = new Map();

for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
  document.addEventListener(type, ({ clientX, clientY }) => (pointer = { x: clientX, y: clientY }), true);
}

/** The buttons that a click or a key would press now, of those that call the API. */
function aimedAt() {
  const targets = [pointer && document.elementFromPoint(pointer.x, pointer.y), document.activeElement];
  const buttons = targets.map((target) => target?.closest("button"));
  return buttons.filter((button) => button instanceof HTMLButtonElement).filter((button) => button.dataset.api ?? button.form?.dataset.api);
}

/** @param {HTMLButtonElement} button */
function meaning(button) {
  return JSON.stringify([button.dataset.api, button.form?.dataset.api, button.form?.id, button.closest("[id]")?.id, button.value]);
}

function showRests() {
  for (const [button, until] of resting) {
    const isOver = until <= performance.now();
    button.ariaDisabled = isOver ? null : "true";
    if (isOver) resting.delete(button);
  }
  if (resting.size > 0) setTimeout(showRests, Math.min(...resting.values()) - performance.now());
}

/** Makes a change to the page, and rests what it puts in the line of fire. @param {() => void} change */
export function guarded(change) {
  const before = new Map(aimedAt().map((button) => [button, meaning(button)]));
  change();
  for (const button of aimedAt()) {
    if (before.get(button) !== meaning(button)) resting.set(button, performance.now() + REST_MS);
  }
  showRests();
}

/** @param {Element | null} button */
export function isResting(button) {
  return button !== null && (resting.get(button) ?? 0) > performance.now();
}

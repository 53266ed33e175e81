// Short ways to reach the page's elements, by their ids.

export const $ = (id) => document.getElementById(id);

/** Only if it differs, since a screen reader repeats an alert that is written again. */
export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** Show the elements whose value is true, and hide the others. */
export function show(elements) {
  for (const [id, isShown] of Object.entries(elements)) $(id).hidden = !isShown;
}

/** The second click of a double click is dropped: it may land on a button that has only just appeared. */
export function onClick(actions) {
  for (const [id, action] of Object.entries(actions)) $(id).onclick = (event) => event.detail > 1 || action();
}

/** Gives whether the dialog was closed with its "yes" button. */
export function ask(id) {
  const dialog = $(id);
  dialog.returnValue = "";
  dialog.onclick = (event) => {
    if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
  };
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}

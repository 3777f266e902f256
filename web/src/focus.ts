// Keeps a keyboard user's place when a redraw removes the element that has the focus.

/** From now on, the focus moves from a removed element to its nearest ancestor that remains. */
export function keepFocusWithin(root: HTMLElement): void {
  let path: EventTarget[] = [];
  root.addEventListener("focusin", (event) => {
    path = event.composedPath();
  });
  new MutationObserver(() => {
    const heir = path.find((each) => each instanceof HTMLElement && each.isConnected);
    if (!(heir instanceof HTMLElement) || heir === path[0]) return;
    if (document.activeElement !== document.body) return;
    if (!heir.hasAttribute("tabindex")) heir.tabIndex = -1;
    heir.focus({ preventScroll: true });
  }).observe(root, { childList: true, subtree: true });
}

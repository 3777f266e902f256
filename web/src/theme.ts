// Chooses between the light and the dark theme, and looks up their colours.
const THEME_KEY = "kraken-theme";
const SERIES_COLOURS = 8;
export const systemTheme = matchMedia("(prefers-color-scheme: dark)");

/** Returns the theme that the user chose, or else the system's. */
export function theme(): string {
  return localStorage.getItem(THEME_KEY) ?? (systemTheme.matches ? "dark" : "light");
}

/** Makes the style sheet use the current theme. */
export function applyTheme(): void {
  document.documentElement.dataset.theme = theme();
}

/** Returns the theme that is not in use. */
export function otherTheme(): string {
  return theme() === "dark" ? "light" : "dark";
}

/** Changes to the other theme, and remembers the choice. */
export function switchTheme(): void {
  localStorage.setItem(THEME_KEY, otherTheme());
  applyTheme();
}

/** Returns the value of a CSS colour variable, since a canvas cannot use one by name. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Returns the name of the colour for a chart's nth series. */
export function seriesName(index: number): string {
  return `series-${index % SERIES_COLOURS}`;
}

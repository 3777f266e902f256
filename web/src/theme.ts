const KEY = "kraken-theme";
const SERIES = 8;
export const systemTheme = matchMedia("(prefers-color-scheme: dark)");

export function theme(): string {
  return localStorage.getItem(KEY) ?? (systemTheme.matches ? "dark" : "light");
}

export function applyTheme(): void {
  document.documentElement.dataset.theme = theme();
}

export function otherTheme(): string {
  return theme() === "dark" ? "light" : "dark";
}

export function switchTheme(): void {
  localStorage.setItem(KEY, otherTheme());
  applyTheme();
}

/** For canvases, which cannot use the style sheet's variables by name. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export function seriesName(index: number): string {
  return `series-${index % SERIES}`;
}

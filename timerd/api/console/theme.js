// Light or dark: the system's choice, unless the user has switched it.

import { stats } from "./stats.js";

const THEME = "timerd-theme";

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (localStorage.getItem(THEME) || system) === "dark" ? "light" : "dark";
  // Switching back to the system's theme follows the system again.
  localStorage.setItem(THEME, theme === system ? "" : theme);
  applyTheme();
}

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
  stats.dispatchEvent(new Event("change")); // which redraws the charts
}

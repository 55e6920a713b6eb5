// The page, its namespace and its filters live in the URL's fragment, so any view can be linked to.

export function route() {
  const [page, query] = location.hash.slice(2).split(/\?(.*)/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), page: page || "overview" };
}

/** A link within the current namespace, unless `parameters` names another. */
export function href(page, parameters = {}) {
  const all = Object.entries({ namespace: route().namespace, ...parameters });
  return `#/${page}?${new URLSearchParams(all.filter(([, value]) => value))}`;
}

/** Records `parameters` in the URL without opening the page again. */
export function remember(parameters) {
  const { page, ...current } = route();
  history.replaceState(history.state, "", href(page, { ...current, ...parameters }));
}

// A list's filters and its page, kept in the address, so that Back, a reload and a link all keep them.

const query = () => new URLSearchParams(location.hash.split("?")[1]);

/**
 * Sets the filters from the address.
 * @param {AbortSignal} signal
 * @param {Record<string, HTMLInputElement | HTMLSelectElement>} filters
 */
export function addressed(signal, filters) {
  for (const [name, filter] of Object.entries(filters)) {
    const value = query().get(name) ?? "";
    filter.value = value;
    // A menu may not have had its choices yet.
    if (filter.value !== value && filter instanceof HTMLSelectElement)
      filter.add(new Option(value, value, true, true));
  }
  /** @param {number} page */
  const keep = (page) => {
    const values = Object.entries(filters).map(([name, { value }]) => [name, value]);
    const set = [...values, ["page", page > 1 ? `${page}` : ""]].filter(([, value]) => value);
    const address = `${location.hash.split("?")[0]}?${new URLSearchParams(set)}`;
    if (!signal.aborted) history.replaceState(null, "", address.replace(/\?$/, ""));
  };
  return { page: Number(query().get("page")) || 1, keep };
}

/**
 * The start and the end of a day in the browser's zone.
 * @param {string} day Empty for any.
 */
export const during = (day) =>
  day
    ? {
        from: new Date(`${day}T00:00`).toISOString(),
        to: new Date(`${day}T23:59:59.999`).toISOString(),
      }
    : {};

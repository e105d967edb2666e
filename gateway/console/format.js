/** @param {number} value */
function round(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 2 : value < 100 ? 1 : 0 });
}

/** @param {number} value */
export function milliseconds(value) {
  return `${round(value)} ms`;
}

/** @param {number} bytes */
export function rate(bytes) {
  return bytes < 1e6 ? `${round(bytes / 1e3)} kB/s` : `${round(bytes / 1e6)} MB/s`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 100) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 6000) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} [many]
 */
export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** @param {string} text */
export function cut(text, length = 100_000) {
  return text.length > length ? `${text.slice(0, length)}… (cut)` : text;
}

// The visitor's programs, in the browser's storage. Each has a key of its own, so tabs need no lock.

const PREFIX = "wgpu-tensor-program:";
const VERSION = 1;

/** Gives {id, code, time}, or undefined for what this release cannot read. */
export function readProgram(id) {
  try {
    const { version, code, time } = JSON.parse(localStorage.getItem(PREFIX + id));
    return version === VERSION && typeof code === "string" ? { id, code, time } : undefined;
  } catch {
    return undefined;
  }
}

/** The last one edited comes first. There are none where the browser forbids storage. */
export function listPrograms() {
  try {
    const ids = Object.keys(localStorage).flatMap((key) => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : []));
    return ids.flatMap((id) => readProgram(id) ?? []).sort((a, b) => b.time - a.time);
  } catch {
    return [];
  }
}

/**
 * Stores `code` in place of the program `earlier`, and gives the result. It becomes a new program if there is
 * no earlier one, or another tab has changed that since. Throws if the storage is full or forbidden.
 */
export function saveProgram(code, earlier) {
  const isUnchanged = earlier && readProgram(earlier.id)?.code === earlier.code;
  const id = isUnchanged ? earlier.id : crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  const time = Date.now();
  localStorage.setItem(PREFIX + id, JSON.stringify({ version: VERSION, code, time }));
  return { id, code, time };
}

export const deleteProgram = ({ id }) => localStorage.removeItem(PREFIX + id);

// A link that carries a program, deflated, in its fragment, which no server is sent.

const PREFIX = "#code=";
const VERSION = "1.";
const MOST_BYTES = 1_000_000;
const TOO_LONG = "A link can carry a program of 1 MB at most.";

export const carriesCode = (fragment) => fragment.startsWith(PREFIX);

export async function toFragment(code) {
  const text = new Blob([code]);
  if (text.size > MOST_BYTES) throw new Error(TOO_LONG);
  const packed = await new Response(text.stream().pipeThrough(new CompressionStream("deflate"))).arrayBuffer();
  const base64 = btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""));
  return PREFIX + VERSION + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export async function fromFragment(fragment) {
  if (!fragment.startsWith(PREFIX + VERSION)) throw new Error("This link is damaged, or is for a later release.");
  let size = 0;
  const limit = new TransformStream({
    transform(chunk, controller) {
      if ((size += chunk.length) > MOST_BYTES) throw new Error(TOO_LONG);
      controller.enqueue(chunk);
    },
  });
  try {
    const base64 = fragment.slice(PREFIX.length + VERSION.length).replaceAll("-", "+").replaceAll("_", "/");
    const packed = new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))]);
    return await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")).pipeThrough(limit)).text();
  } catch {
    throw new Error(size > MOST_BYTES ? TOO_LONG : "This link is damaged. It may have been cut short when it was copied.");
  }
}

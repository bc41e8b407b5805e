// What Python worked out: see rfgraph/render/page_data.

import { byId } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);

export function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
}

async function unpack(text) {
  const stream = new Blob([bytesOf(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const values = new Float64Array(await new Response(stream).arrayBuffer());
  for (let at = 1; at < values.length; at++) values[at] += values[at - 1];
  return values;
}

export const numbers = await unpack(data.tables.packed);

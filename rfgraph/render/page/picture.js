// The picture under the box. A new one takes the old one's place only once it has been read to its end.

import { bytesOf, data } from "./data.js";
import { byId, make } from "./dom.js";

export const backdrop = { picture: null };

function urlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

// Some browsers decode what there is of such a JPEG or PNG, and report no error.
function isCutShort(bytes) {
  const text = new TextDecoder("latin1").decode(bytes); // a character for each byte
  if (text.startsWith("PNG", 1)) return !text.includes("IEND");
  if (!text.startsWith("\xff\xd8")) return false;
  // Skip the headers, in which a thumbnail has an end of its own, as far as the start of the scan.
  let at = 2;
  while (at < bytes.length && bytes[at + 1] !== 0xda) at += bytes[at + 1] === 0xff ? 1 : 2 + 256 * bytes[at + 2] + bytes[at + 3];
  return !(at < bytes.length && text.includes("\xff\xd9", at));
}

// A bitmap is stricter than an <img>, but takes no SVG.
async function decoded(file) {
  if (isCutShort(new Uint8Array(await file.arrayBuffer()))) throw new Error("cut short");
  const href = await urlOf(file);
  if (file.type === "image/svg+xml") await make("img", { src: href }).decode();
  else (await createImageBitmap(file)).close();
  return make("image", { id: "picture", href, preserveAspectRatio: "none" });
}

async function load(file, redraw) {
  if (!file) return;
  try {
    backdrop.picture = await decoded(file);
    byId("picture-problem").textContent = "";
  } catch {
    byId("picture-problem").textContent = `Cannot show ${file.name}: it is damaged, or not a PNG, JPEG, GIF, WebP, AVIF or BMP.`;
  }
  redraw();
}

export async function offerPictures(redraw) {
  byId("choose").onclick = () => byId("file").click();
  byId("file").onchange = ({ target }) => {
    load(target.files[0], redraw);
    target.value = ""; // or choosing the same file again would be no change
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    load(event.dataTransfer.files[0], redraw);
  };
  if (data.image) await load(new File([bytesOf(data.image.base64)], data.image.name, { type: data.image.type }), redraw);
}

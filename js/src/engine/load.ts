/** Where the compiled core comes from. This is the only module that differs between runtimes. */

import { base64 } from "../../wasm/inline.js";

/** The bytes are inline so that a bundler cannot leave them behind. */
export function load(): WebAssembly.Module {
  const bytes =
    typeof Buffer === "function"
      ? Buffer.from(base64, "base64")
      : Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new WebAssembly.Module(bytes);
}

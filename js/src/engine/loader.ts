/** Getting a compiled module, in runtimes that need opposite things. */

import { explain, wrongType } from "../base/arguments.js";
import { toUtf8 } from "../base/platform.js";

export class Loader {
  #source: string | object;
  readonly #file: string;

  /**
   * The package's `imports` choose `source`. It is text by default, which a bundler cannot leave behind, and a
   * module that the platform has compiled where compiling from bytes is forbidden.
   */
  constructor(source: string | object, file: string) {
    this.#source = source;
    this.#file = file;
  }

  supply(module: object): void {
    if (Object.prototype.toString.call(module) !== "[object WebAssembly.Module]") {
      throw wrongType("the argument of init", module, `the WebAssembly.Module of ${this.#file}`);
    }
    this.#source = module;
  }

  /** Compiles on first use, so that importing never throws and `init` can come first. */
  load(): WebAssembly.Module {
    if (typeof this.#source !== "string") return this.#source;
    const bytes = decode(this.#source);
    try {
      this.#source = new WebAssembly.Module(bytes);
      return this.#source;
    } catch (cause) {
      throw new Error(
        `this runtime would not compile leasekit's WASM (${explain(cause)}); bundle with the "workerd" or ` +
          `"edge-light" condition, or import "${this.#file}" as a module and pass it to init()`,
        { cause },
      );
    }
  }
}

/** Undoes `encode` in `bindings/pack`, in place: a byte never takes more room than its letters. */
function decode(text: string): Uint8Array<ArrayBuffer> {
  const bytes = toUtf8(text);
  const commonest: number[] = [];
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const letter = bytes[at] as number;
    const number = letter > 122 ? 88 * (letter - 122) + (bytes[++at] as number) - 35 : letter - 35;
    if (commonest.length < 256) commonest.push(number);
    else bytes[length++] = commonest[number] as number;
  }
  return bytes.subarray(0, length);
}

/** Checks of what callers pass in. Only JavaScript's types are judged here; the core judges the values. */

const LONE_SURROGATE = /\p{Surrogate}/u;

/** A short description of any value, for an error message. */
export function show(value: unknown): string {
  if (typeof value === "string") return `the string ${JSON.stringify(value.slice(0, 40))}`;
  if (typeof value === "bigint") return `the bigint ${value}n`;
  if (typeof value === "function") return "a function";
  if (Array.isArray(value)) return "an array";
  if (value instanceof Promise) return "a promise";
  return isObject(value) ? "an object" : String(value);
}

/** The words of anything that was thrown. It never throws itself. */
export function explain(thrown: unknown): string {
  try {
    if (thrown instanceof AggregateError && !thrown.message) return thrown.errors.map(explain).join(", ");
    return isObject(thrown) && typeof thrown.message === "string" && thrown.message ? thrown.message : String(thrown);
  } catch {
    return "a value that cannot be shown";
  }
}

/** The type and code of anything that was thrown, such as `Error ECONNRESET`. Unlike its words, they quote no data. */
export function kindOf(thrown: unknown): string {
  try {
    if (!isObject(thrown)) return `a thrown ${typeof thrown}`;
    const name = thrown.name && thrown.name !== "Error" ? thrown.name : thrown.constructor?.name;
    const code = thrown.code ?? (isObject(thrown.cause) ? thrown.cause.code : undefined);
    const isWord = (part: unknown): boolean => typeof part !== "object" && /^[\w.-]{1,40}$/.test(String(part ?? ""));
    return [name, code].filter(isWord).join(" ");
  } catch {
    return "";
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

/** Unlike `instanceof`, this knows bytes from another realm, such as a test runner's sandbox. */
export function isBytes(value: unknown): value is Uint8Array {
  return ArrayBuffer.isView(value) && Object.prototype.toString.call(value) === "[object Uint8Array]";
}

export function wrongType(name: string, value: unknown, wanted: string): TypeError {
  return new TypeError(`${name} is ${show(value)}; give ${wanted}`);
}

/** An object with no members but the `known` ones, since a misspelt option would silently do nothing. */
export function checkOptions(name: string, value: unknown, known: readonly string[]): Record<string, unknown> {
  if (!isObject(value) || Symbol.iterator in value || value instanceof Promise) {
    throw wrongType(name, value, `an object with any of ${known.join(", ")}`);
  }
  const unknown = Object.keys(value).find((option) => !known.includes(option));
  if (unknown !== undefined) {
    throw new TypeError(`${JSON.stringify(unknown)} is not known in ${name}; choose from ${known.join(", ")}`);
  }
  return value;
}

/** A string that survives UTF-8, which would silently replace half a surrogate pair. */
export function checkText(name: string, value: unknown): string {
  if (typeof value !== "string") throw wrongType(name, value, "a string");
  const at = value.search(LONE_SURROGATE);
  if (at >= 0) {
    throw new TypeError(
      `${name} has a lone surrogate at index ${at}, which cannot be stored; cut text between characters, or encode it`,
    );
  }
  return value;
}

export function checkWholeNumber(name: string, value: unknown, wanted: string): number {
  if (typeof value !== "number") throw wrongType(name, value, wanted);
  if (!Number.isSafeInteger(value) || value < 0) throw new RangeError(`${name} is ${value}; give ${wanted}`);
  return value;
}

/** A limit that is too large for the core is as good as none. */
export function checkLimit(
  name: string,
  value: unknown,
  wanted = "a whole number, or leave it out for no limit",
): number {
  return Math.min(checkWholeNumber(name, value, wanted), 2 ** 32 - 1);
}

/** Unlike `instanceof`, this knows a date from another realm, or from before the clock was faked. */
export function isDate(value: unknown): value is Date {
  return Object.prototype.toString.call(value) === "[object Date]";
}

export function checkFlag(name: string, value: unknown, byDefault: boolean): boolean {
  if (value !== undefined && typeof value !== "boolean") throw wrongType(name, value, "true or false");
  return value ?? byDefault;
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw wrongType(name, value, "a function");
}

export function checkLogger(value: unknown): void {
  if (value !== undefined && !(isObject(value) && typeof value.warn === "function")) {
    throw wrongType("logger", value, "an object with a warn method, such as console");
  }
}

export function checkSignal(value: unknown, name = "signal"): AbortSignal | undefined {
  const isSignal = isObject(value) && "aborted" in value && typeof value.addEventListener === "function";
  if (value !== undefined && !isSignal) throw wrongType(name, value, "an AbortSignal, such as controller.signal");
  return value as AbortSignal | undefined;
}

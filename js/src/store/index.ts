export type { StoreErrorKind } from "../errors.js";
export { StoreError } from "../errors.js";
export { apply } from "./apply.js";
export { checkConformance, Nonconformance } from "./conformance.js";
export type { CallOptions, Change, Condition, OpenOptions, Outcome, Page, Row, Store, Value, Write } from "./types.js";

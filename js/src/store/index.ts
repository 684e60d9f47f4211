export type { StoreErrorKind } from "../base/errors.js";
export { StoreError } from "../base/errors.js";
export { apply } from "./apply.js";
export { checkConformance, Nonconformance } from "./conformance.js";
export type {
  CallOptions,
  Change,
  Condition,
  Listed,
  Listing,
  OpenOptions,
  Outcome,
  Page,
  Row,
  Store,
  Value,
  Write,
} from "./types.js";

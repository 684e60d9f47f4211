/** For the tests of your handlers. This folder may use `stream` and the layers below that. */

export type { TestBatch, TestBatchOptions, TestControls, TestHold, TestHoldOptions, TestRecord } from "./hold.js";
export { testBatch, testHold } from "./hold.js";
export type { TestRun, TestRunOptions } from "./run.js";
export { testRun } from "./run.js";
export type { MemoryStream } from "./stream.js";
export { memoryStream } from "./stream.js";
export { advance } from "./time.js";

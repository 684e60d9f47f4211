import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import { root } from "./paths.js";

export const schema = JSON.parse(readFileSync(join(root, "bindings/machines.schema.json"), "utf8"));
const ajv = new Ajv({ validateFormats: false, strict: false }).addSchema(schema, "machines");

export const validatorOf = (name) => ajv.getSchema(`machines#/$defs/${name}`);

export function assertFits(name, message) {
  const validate = validatorOf(name);
  if (!validate(message)) assert.fail(`${JSON.stringify(message)} is no ${name}: ${ajv.errorsText(validate.errors)}`);
}

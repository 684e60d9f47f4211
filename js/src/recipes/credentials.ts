import { checkText } from "../base/arguments.js";

/** Checks a user and a password. No error shows the password. */
export function readCredentials(user: unknown, password: unknown): { user: string; password: string } | undefined {
  if (user === undefined && password === undefined) return undefined;
  if (user === undefined || password === undefined) throw new TypeError("give both user and password, or neither");
  if (typeof password !== "string") throw new TypeError("password is not a string; give one");
  return { user: checkText("user", user), password: checkText("password", password) };
}

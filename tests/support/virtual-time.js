import { advance } from "leasekit/testing";

/** Returns how to pass time, and the options of a worker that stops with the test. */
export function inVirtualTime(t) {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"], now: new Date("2027-01-04T08:00Z") });
  t.mock.method(performance, "now", () => Date.now() - Date.parse("2027-01-04"));
  const [pass, stop] = [(ms) => advance(ms, (step) => t.mock.timers.tick(step)), new AbortController()];
  const end = () => Promise.all([stop.abort(), pass(5000)]);
  return { pass, end, options: { hurrySignal: stop.signal, logger: { warn() {} } } };
}

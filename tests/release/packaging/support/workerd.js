import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { start } from "../../../support/processes.js";
import { until } from "../../../support/wait.js";
import { binary, quietEnv } from "./tools.js";

export const WORKERD = { conditions: ["workerd", "worker", "browser"], external: ["cloudflare:workers"] };

/**
 * Serves `files` of `folder`, the first being the Worker, with no Node compatibility.
 * The Worker can reach `upstream`, a loopback address, and nothing else.
 */
export async function startWorkerd(t, folder, files, { vars = {}, durable, upstream } = {}) {
  const module = (name) => `(name = "${name}", ${name.endsWith(".wasm") ? "wasm" : "esModule"} = embed "${name}")`;
  const bindings = Object.entries(vars).map(([name, text]) => `(name = "${name}", text = ${JSON.stringify(text)})`);
  if (durable) bindings.push(`(name = "${durable.binding}", durableObjectNamespace = "${durable.className}")`);
  const namespaces = durable ? `(className = "${durable.className}", uniqueKey = "test", enableSql = true)` : "";
  const outbound = upstream ? `external = (address = "${upstream}", http = ())` : "network = (allow = [])";
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
     const config :Workerd.Config = (
       services = [
         (name = "main", worker = (
           modules = [${files.map(module)}], bindings = [${bindings}], compatibilityDate = "2025-09-01",
           durableObjectNamespaces = [${namespaces}], durableObjectStorage = (inMemory = void),
           globalOutbound = "outbound")),
         (name = "outbound", ${outbound})],
       sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`,
  );
  const server = start(binary("workerd"), ["serve", "config.capnp", "--control-fd=1"], { cwd: folder, env: quietEnv });
  t.after(server.kill);
  const port = await until("workerd to listen", () => {
    if (!server.running) throw new Error(`workerd did not start:\n${server.output}`);
    return server.output.match(/"port":(\d+)/)?.[1];
  });
  return { url: `http://127.0.0.1:${port}`, server };
}

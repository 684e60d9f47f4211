import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const JSON_TYPE = { "content-type": "application/x-amz-json-1.0" };

/** What DynamoDB answers when it refuses a call. */
export function dynamoError(code, message, status = 400) {
  return { status, body: JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${code}`, message }) };
}

/**
 * A loopback server in front of a DynamoDB endpoint, closed after the test `t`.
 *
 * Set `proxy.intercept = ({ operation, forward }) => …` to decide each call. Return `forward()` or any other
 * `{ status, body }`, or "drop" to cut the connection, or "hang" never to answer.
 */
export async function startProxy(t, target) {
  const proxy = { operations: [], intercept: ({ forward }) => forward() };
  const server = createServer(async (request, response) => {
    try {
      const body = await buffer(request);
      const { host, connection, "content-length": length, ...headers } = request.headers;
      const operation = headers["x-amz-target"].split(".")[1];
      const forwardAs = async (sent) => {
        const answer = await fetch(target, { method: "POST", headers, body: sent });
        return { status: answer.status, body: Buffer.from(await answer.arrayBuffer()) };
      };
      proxy.operations.push(operation);
      const answer = await proxy.intercept({ operation, headers, body, forward: () => forwardAs(body), forwardAs });
      if (answer === "drop") response.destroy();
      else if (answer !== "hang") response.writeHead(answer.status, JSON_TYPE).end(answer.body);
    } catch {
      response.destroy();
    }
  });
  // The default of five seconds races with clients that reuse a connection.
  server.keepAliveTimeout = 600_000;
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  return Object.assign(proxy, { endpoint: `http://127.0.0.1:${server.address().port}` });
}

import { createServer } from "node:http";

/**
 * The one address that an edge function can reach. `/sql` runs one command, as a driver over HTTP does, `/` is DynamoDB,
 * and every other path is one of `routes`.
 */
export async function startGateway(t, { pool, dynamo, routes }) {
  async function answer(request, body) {
    if (request.url === "/") {
      const { host: _, connection: __, "content-length": ___, ...headers } = request.headers;
      const response = await fetch(dynamo.endpoint, { method: "POST", headers, body });
      return [response.status, await response.text()];
    }
    const given = JSON.parse(body);
    const work = request.url === "/sql" ? pool.query({ ...given, queryMode: "extended" }) : routes[request.url](given);
    return [200, JSON.stringify((await work) ?? null)];
  }
  const server = createServer(async (request, response) => {
    const [status, body] = await request
      .toArray()
      .then((parts) => answer(request, Buffer.concat(parts)))
      .catch(({ code, message }) => [500, JSON.stringify({ code, message })]);
    response.writeHead(status).end(body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

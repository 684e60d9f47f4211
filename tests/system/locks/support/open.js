/** The back end that a `--store` flag names. Only its own driver is loaded, so that a process starts quickly. */
export async function open(store, dynamodbEndpoint) {
  const [, scheme, place] = store.match(/^(\w+):(?:\/\/)?(.*)$/);
  if (scheme === "etcd") {
    return (await import("leasekit/etcd")).etcd({ endpoints: place.split(",").map((server) => `http://${server}`) });
  }
  if (scheme === "zk") return (await import("leasekit/zookeeper")).zookeeper(place);
  if (scheme === "sqlite") return (await import("leasekit/sqlite")).sqlite(place);
  const client = (await import("../../../support/dynoxide.js")).clientFor(dynamodbEndpoint);
  return (await import("leasekit/dynamodb")).dynamodb({ client, table: place });
}

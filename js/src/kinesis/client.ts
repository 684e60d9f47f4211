/** Sending the core's calls through the user's Kinesis client. */

import type * as Sdk from "@aws-sdk/client-kinesis";
import { checkClient } from "../base/aws.js";
import { missingDriver } from "../base/peer.js";
import type { KinesisResponse } from "../engine/messages.js";
import { readInput, respond, type Transport, unanswered } from "../stream/transport.js";

function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-kinesis");
  } catch (cause) {
    throw missingDriver("leasekit/kinesis", "@aws-sdk/client-kinesis", "@aws-sdk/client-kinesis", cause);
  }
}

export function connect(client: unknown): Transport {
  const sdk = loadSdk();
  checkClient(client, "Kinesis", "a KinesisClient from @aws-sdk/client-kinesis");
  const isForeign = !(client instanceof sdk.KinesisClient);
  return async function* ({ operation, body }, signal) {
    const input = readInput(body);
    if (operation !== "SubscribeToShard")
      return yield await respond(client, sdk, operation, input, { isForeign, signal });
    try {
      const command = new sdk.SubscribeToShardCommand(input);
      const { EventStream = [] } = await (client as Sdk.KinesisClient).send(command, { abortSignal: signal });
      for await (const { SubscribeToShardEvent: event } of EventStream) if (event) yield encode(event);
    } catch (error) {
      yield unanswered(error);
    }
  };
}

/** The SDK gives an event only decoded, and the core takes it as Kinesis sent it. */
function encode(event: Sdk.SubscribeToShardEvent): KinesisResponse {
  const Records = event.Records?.map(({ Data, ApproximateArrivalTimestamp: time, ...record }) => ({
    ...record,
    ApproximateArrivalTimestamp: time && time.getTime() / 1000,
    Data: Data && Buffer.from(Data.buffer, Data.byteOffset, Data.length).toString("base64"),
  }));
  return { http: { status: 200, body: Buffer.from(JSON.stringify({ ...event, Records })), date: null } };
}

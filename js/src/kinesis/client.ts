/** Sending the core's calls through the user's Kinesis client. */

import type * as Sdk from "@aws-sdk/client-kinesis";
import { isObject, wrongType } from "../arguments.js";
import { exchange, type Response } from "../aws.js";
import { missingDriver } from "../driver.js";
import type { Call } from "./machine.js";

export type Send = (call: Call, signal: AbortSignal) => Promise<Response>;

function loadSdk(): typeof Sdk {
  try {
    return require("@aws-sdk/client-kinesis");
  } catch (cause) {
    throw missingDriver("leasekit/kinesis", "@aws-sdk/client-kinesis", "@aws-sdk/client-kinesis", cause);
  }
}

export function connect(client: unknown): Send {
  const sdk = loadSdk();
  const config = isObject(client) && typeof client.send === "function" ? client.config : undefined;
  if (!isObject(config) || config.serviceId !== "Kinesis") {
    throw wrongType("client", client, "a KinesisClient from @aws-sdk/client-kinesis, version 3");
  }
  return async ({ operation, body }, signal) => {
    const input = JSON.parse(body);
    if ("Timestamp" in input) input.Timestamp = new Date(Math.round(input.Timestamp * 1000));
    // The commands differ only in their input and output types, neither of which is looked at here.
    const command = new (sdk[`${operation}Command`] as typeof Sdk.GetRecordsCommand)(input);
    return exchange(client as Sdk.KinesisClient, command, true, signal);
  };
}

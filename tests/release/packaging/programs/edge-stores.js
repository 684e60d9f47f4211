// The start of each edge function. SETTINGS is the test's. The stores outlive a request, as most people would write it.
import { AwsClient } from "aws4fetch";
import { dynamodb } from "leasekit/dynamodb";
import { postgres } from "leasekit/postgres";

export async function post(path, given) {
  const response = await fetch(`http://${SETTINGS.gateway}${path}`, { method: "POST", body: JSON.stringify(given) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), answer);
  return answer;
}

const aws = new AwsClient({ accessKeyId: "fake", secretAccessKey: "fake", service: "dynamodb", region: "us-east-1" });
const { kind, name, gateway } = SETTINGS;

export const store =
  kind === "DynamoDB"
    ? dynamodb({
        fetch: (url, init) => aws.fetch(url, init),
        region: "us-east-1",
        endpoint: `http://${gateway}/`,
        table: name,
      })
    : postgres({ query: (text, values) => post("/sql", { text, values }), schema: name, scope: "job" });

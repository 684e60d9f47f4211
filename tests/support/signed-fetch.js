/** A `fetch` with a signature of the right form, which is all that the local server asks for. */
export function signedFetch(url, init) {
  const authorization =
    "AWS4-HMAC-SHA256 Credential=fake/20260101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0";
  return fetch(url, { ...init, headers: { ...init.headers, authorization, "x-amz-date": "20260101T000000Z" } });
}

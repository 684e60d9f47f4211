/** Time zones, from `Intl`. The core asks for a zone's offsets, and decides everything else. */

const DAY_MS = 86_400_000;

/** The zone of this process, or UTC if that has no name which other hosts know. */
export function localZone(): string {
  const name: string | undefined = new Intl.DateTimeFormat().resolvedOptions().timeZone;
  return name && /^[a-z]/i.test(name) && name !== "Etc/Unknown" ? name : "UTC";
}

/** How to read the zone's offset at any time. It throws a `RangeError` if there is no such zone. */
export function openZone(timeZone: string): (time: number) => number {
  let format: Intl.DateTimeFormat;
  try {
    format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    throw new RangeError(`the time zone ${JSON.stringify(timeZone)} is not known here; give one such as Europe/London`);
  }
  return (time) => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      format.format(time).match(/GMT([+-])(\d+):(\d+)(?::(\d+))?/) ?? [];
    return (sign === "-" ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  };
}

/** The offset at the start of a stretch of time, and then at each change. No zone changes twice in a day. */
export function zoneOffsets(query: { name: string; fromMs: number; untilMs: number }): [number, number][] {
  const offsetAt = openZone(query.name);
  let offset = offsetAt(query.fromMs);
  const offsets: [number, number][] = [[query.fromMs, offset]];
  for (let day = query.fromMs; day < query.untilMs; day += DAY_MS) {
    let [before, after] = [day, day + DAY_MS];
    if (offsetAt(after) === offset) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (offsetAt(middle) === offset) before = middle;
      else after = middle;
    }
    offset = offsetAt(after);
    offsets.push([after, offset]);
  }
  return offsets;
}

/** The time ran out while someone else had the turn. */
export class WaitTimedOut extends Error {
  override readonly name = "WaitTimedOut";
  /** Whether the holder looks dead, and the wait was too short to prove it. */
  readonly undecided: boolean;

  constructor(undecided: boolean, message: string) {
    super(message);
    this.undecided = undecided;
  }
}

/** The time of a call of `once` ran out behind a turn that is not for its period. */
export class Busy extends WaitTimedOut {}

/** The reason of a turn's signal when contact with the back end is in doubt. The turn may yet come back. */
export class Suspended extends Error {
  override readonly name = "Suspended";
}

/** The election was closed. */
export class ElectionClosed extends Error {
  override readonly name = "ElectionClosed";
}

/** A leader's value or address cannot be stored as it is, such as one that is too long. Leadership goes on. */
export class PublishRefused extends Error {
  override readonly name = "PublishRefused";
}

/** Why a player could not join, or was sent away. The message is fit to show them. */
export class OutriggerError extends Error {
  override readonly name = "OutriggerError";

  /** `code` is a failed join's gRPC code, such as `UNAUTHENTICATED`, or a goodbye's reason, such as `KICKED`. */
  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

// Apart from connection.ts, which loads the SDK.

/** The connection had ended before the request, so nothing was done. */
export class NotSent extends Error {}

/** The server refused the request, and turned out not to know its session any more. */
export class SessionLost extends Error {}

/** The server is well, and answered this request with an error. */
export class ErrorAnswer extends Error {}

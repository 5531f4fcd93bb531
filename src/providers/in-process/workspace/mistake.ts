/** A call cannot be done as the model asked for it, and the message says what to do. Any other error is a fault of ours. */
export class Mistake extends Error {}

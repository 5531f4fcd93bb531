// These do nothing when they run. They make the type checker fail where something new is not yet handled.

/** For the `default` of a switch that must name every case. */
export function noCaseLeft(_value: never): void {}

/** For the `...rest` of arguments that must each be taken by name. */
export function allHandled(_rest: Record<string, never>): void {}

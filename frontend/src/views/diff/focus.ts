/** The URL keys that narrow the drawing to one change or one node. */
export const NO_FOCUS = { change: undefined, around: undefined };
